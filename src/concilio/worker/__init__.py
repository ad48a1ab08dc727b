"""Beyond one machine: workers that drive queued runs, and what servers do to feed them."""
