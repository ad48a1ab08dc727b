"""What traces, metrics and logs all work out from a journal."""

from collections.abc import Sequence
from hashlib import sha256

from concilio.domain import events as e
from concilio.domain.record import Record, Step


def span_id(run: str, opened: int = 0, key: str = "") -> int:
    """From the event that opens a span, so that any process can go on with another's trace."""
    return int.from_bytes(sha256(f"{run} {opened} {key}".encode()).digest()[:8]) or 1


def traceparent(run: str) -> str:
    """The W3C header that puts someone else's work under the run's root span."""
    return f"00-{run}-{span_id(run):016x}-01"


def provider_of(model: str) -> str:
    return model.partition(":")[0]


def step_at(record: Record, key: str) -> Step:
    return next(step for step in reversed(record.steps) if step.key == key)


def seconds_at_work(events: Sequence[e.Event], end: int) -> float:
    """How long the run or the step that `events[end]` ends took, less the time it lay stopped."""
    last, seconds = events[end], 0.0
    step = last.key if isinstance(last, e.StepEnded) else None
    for index in range(end, 0, -1):
        before, event = events[index - 1], events[index]
        if isinstance(event, e.StepStarted | e.StepReopened) and event.key == step:
            break
        if not (isinstance(event, e.RunResumed) or isinstance(before, e.Sealed | e.Answered)):
            seconds += event.at - before.at
    return max(0.0, round(seconds, 4))  # Two machines' clocks may disagree.
