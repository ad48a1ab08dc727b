"""What traces, metrics and logs all work out from a journal."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import pairwise

from concilio.journal import events as e
from concilio.journal.record import Record, Step


def span_id(run: str, opened: int = 0, key: str = "") -> int:
    """From the event that opens a span, so that any process can go on with another's trace."""
    return int.from_bytes(sha256(f"{run} {opened} {key}".encode()).digest()[:8]) or 1


def traceparent(run: str) -> str:
    """The W3C header that puts someone else's work under the run's root span."""
    return f"00-{run}-{span_id(run):016x}-01"


def step_at(record: Record, key: str) -> Step:
    return next(step for step in reversed(record.steps) if step.key == key)


class Clock:
    """The time that one run has been at work, which leaves out the time that it lay stopped."""

    def __init__(self) -> None:
        self._read, self._worked = 0, 0.0
        self._began: dict[str, float] = {}

    def took(self, events: Sequence[e.Event], end: int) -> float:
        """The seconds of the run or the step that `events[end]` ends. Ask in the events' order."""
        for before, event in pairwise(events[self._read : end + 1]):
            if not (
                isinstance(event, (e.RunResumed, e.Adopted))
                or isinstance(before, (e.Sealed, e.Answered))
            ):
                self._worked += event.at - before.at
            if isinstance(event, (e.StepStarted, e.StepReopened)):
                self._began[event.key] = self._worked
        self._read, last = end, events[end]
        began = self._began[last.key] if isinstance(last, e.StepEnded) else 0
        return max(0.0, round(self._worked - began, 4))  # Two machines' clocks may disagree.
