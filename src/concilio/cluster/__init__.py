"""Beyond one machine: NATS, the workers that drive queued runs, and how servers feed them."""
