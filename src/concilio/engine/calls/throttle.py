"""How many calls an endpoint gets at once. It is learnt from the endpoint's own answers."""

import asyncio
import threading
import time
from collections import deque
from concurrent.futures import Future

FIRST_LIMIT = 128
CALM_STREAK = 40
"""After this many replies in a row without a 429, the limit may grow by one a reply."""
PROBE = 1 / 14
"""Until then it grows by this much, which is also the share of calls that meet a hard limit."""
SAME_TIME = 1.0
"""Calls sent within this many seconds may reach a server's queue in any order."""


class Throttle:
    """Shared by every run in the process, whichever thread's event loop drives it."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.limit = float(min(most, FIRST_LIMIT))
        self.in_flight = 0
        self._lock = threading.Lock()
        self._queue: deque[Future[None]] = deque()
        self._streak = CALM_STREAK
        self._closed_until = 0.0
        self._replies: deque[tuple[float, float]] = deque(maxlen=2048)
        self._levels: deque[int] = deque(maxlen=64)
        self._slowest: dict[str, float] = {}

    async def enter(self) -> None:
        with self._lock:
            turn: Future[None] | None = None
            if self._queue or self.in_flight >= int(self.limit):
                self._queue.append(turn := Future())
            else:
                self.in_flight += 1
        try:
            if turn:
                await asyncio.wrap_future(turn)
            if (wait := self._closed_until - time.monotonic()) > 0:
                await asyncio.sleep(wait)
        except asyncio.CancelledError:
            if turn is None or not turn.cancel():
                self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            self._levels.append(self.in_flight)
            self.in_flight -= 1
            while self._queue and self.in_flight < int(self.limit):
                turn = self._queue.popleft()
                if turn.set_running_or_notify_cancel():
                    self.in_flight += 1
                    turn.set_result(None)

    def replied(self, model: str | None, sent: float) -> None:
        """`model` is None for a call too small to say how long that model's replies take."""
        now = time.monotonic()
        with self._lock:
            self._streak += 1
            self._replies.append((sent, now))
            self.limit = min(self.most, self.limit + (1 if self._streak > CALM_STREAK else PROBE))
            if model:
                self._slowest[model] = max(now - sent, self._slowest.get(model, 0) * 0.999)

    def rate_limited(self, wait: float | None) -> None:
        """Each 429 takes one from the most that were lately in flight.

        So a burst leaves just as many as the endpoint took, and a stray one costs next to nothing.
        """
        with self._lock:
            if self._streak == 0 and self.in_flight == 1 and wait:
                # Refused again with nothing else in flight: a limit on rate, not on concurrency.
                self._closed_until = time.monotonic() + wait
            self._streak = 0
            busiest = max([self.in_flight, *self._levels])
            self.limit = max(1.0, min(self.limit, busiest + 1) - 1)

    def slowest(self, model: str) -> float | None:
        return self._slowest.get(model)

    def served_from(self, sent: float) -> float:
        """When a call's turn came at the latest: a server may have queued it behind our own."""
        with self._lock:
            ahead = [ended for began, ended in self._replies if began <= sent + SAME_TIME]
        return max([sent, *ahead])


_throttles: dict[tuple[str, int], Throttle] = {}


def throttle_of(endpoint: str, most: int) -> Throttle:
    key = (endpoint, most)
    return _throttles.get(key) or _throttles.setdefault(key, Throttle(most))
