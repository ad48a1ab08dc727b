"""NATS JetStream: the work queue, events out and triggers in. It is never the truth."""
