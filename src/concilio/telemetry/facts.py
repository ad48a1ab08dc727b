"""What traces, metrics and logs all work out from a journal."""

from hashlib import sha256

from concilio.journal.record import Record, Step


def span_id(run: str, opened: int = 0, key: str = "") -> int:
    """From the event that opens a span, so that any process can go on with another's trace."""
    return int.from_bytes(sha256(f"{run} {opened} {key}".encode()).digest()[:8]) or 1


def traceparent(run: str) -> str:
    """The W3C header that puts someone else's work under the run's root span."""
    return f"00-{run}-{span_id(run):016x}-01"


def step_at(record: Record, key: str) -> Step:
    return next(step for step in reversed(record.steps) if step.key == key)
