"""Wall-clock limits on a call and on a step. Time queued behind our own calls is not counted."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from concilio.engine.calls.throttle import Throttle
from concilio.journal.values import FailureKind
from concilio.ports import Deployment, ProviderError

STALL_FACTOR = 10
STALL_FLOOR = 30.0
"""A silent call has stalled after ten times its model's slowest reply, and at least this long."""
THINKING_FLOOR = 300.0
"""A model that thinks may answer one prompt in seconds, and be silent for minutes on the next."""
SECOND_CHANCE = 8
"""How many times longer the attempts after a stall wait, since the model may only be slow."""


class Deadline:
    """Like `asyncio.timeout`, but the deadline can move: `left` is polled for the seconds left."""

    __slots__ = ("_interval", "_left", "_timeout", "_timer")

    def __init__(self, left: Callable[[], float], interval: float) -> None:
        self._left, self._interval = left, interval
        self._timeout = asyncio.timeout(None)

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._timer = asyncio.get_running_loop().call_later(self._interval, self._check)

    async def __aexit__(self, *exception: Any) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(*exception)

    def _check(self) -> None:
        loop = asyncio.get_running_loop()
        if (seconds := self._left()) <= 0:
            self._timeout.reschedule(loop.time())
        else:
            self._timer = loop.call_later(max(min(seconds, self._interval), 0.01), self._check)


class StepClock:
    """A step's elapsed time, paused while all of its calls wait in our own queue."""

    def __init__(self, idle_limit: float | None = None) -> None:
        self.idle_limit = idle_limit
        self.progressed = self._updated = time.monotonic()
        self._queued = self._sent = 0
        self._elapsed = 0.0

    def elapsed(self, *, queued: int = 0, sent: int = 0) -> float:
        """The seconds so far. The arguments are added to the counts of queued and sent calls."""
        now = time.monotonic()
        if self._sent or not self._queued:
            self._elapsed += now - self._updated
        self._updated = now
        self._queued += queued
        self._sent += sent
        return self._elapsed


class CallClock:
    """One attempt's three time limits: the call's timeout, the step's idle limit, and a stall."""

    def __init__(
        self, model: Deployment, timeout: float, stalls: int, throttle: Throttle, step: StepClock
    ) -> None:
        self.sent = self._last_data = time.monotonic()
        self._model, self._timeout, self._throttle, self._step = model, timeout, throttle, step
        self._stall_backoff = SECOND_CHANCE if stalls else 1
        self._nearest: tuple[float, FailureKind, float] = (timeout, "timeout", timeout)

    @property
    def first_look(self) -> float:
        return min(self._timeout, self._step.idle_limit or STALL_FLOOR, STALL_FLOOR)

    def heard(self, *, progress: bool = True) -> None:
        """A ping shows that the call has not stalled, but is no progress."""
        self._last_data = time.monotonic()
        if progress:
            self._step.progressed = self._last_data

    def left(self) -> float:
        served = self._throttle.served_from(self.sent)
        limits: list[tuple[float, FailureKind, float]] = [(served, "timeout", self._timeout)]
        if self._step.idle_limit:
            limits.append((max(served, self._step.progressed), "timeout", self._step.idle_limit))
        if (slowest := self._throttle.slowest(self._model.name)) is not None:
            floor = THINKING_FLOOR if self._model.habits.thinks else STALL_FLOOR
            stall = max(floor, STALL_FACTOR * slowest) * self._stall_backoff
            limits.append((max(served, self._last_data), "stalled", stall))
        self._nearest = since, _, seconds = min(limits, key=lambda limit: limit[0] + limit[2])
        return since + seconds - time.monotonic()

    def error(self) -> ProviderError:
        _, kind, seconds = self._nearest
        idle = seconds == self._step.idle_limit
        setting = "`timeouts.step_default`" if idle else "`provider.timeout_secs`"
        return ProviderError(
            kind,
            f"no {'progress' if idle else 'whole reply'} within {seconds:g} s",
            f"Check that the server is healthy. If it is only slow, raise {setting}.",
        )
