"""Working time, as the record, logs, metrics and traces all give it."""

from collections.abc import Sequence
from itertools import pairwise

from concilio.journal import events as e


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
        began = self._began.get(last.key, 0) if isinstance(last, e.StepEnded) else 0
        return max(0.0, round(self._worked - began, 4))  # Two machines' clocks may disagree.
