"""An adaptive concurrency limit for each endpoint: replies raise it, and 429s lower it."""

import asyncio
import threading
import time
from collections import deque
from concurrent.futures import Future

FIRST_LIMIT = 128
CALM_STREAK = 40
"""After this many replies in a row without a 429, the limit may grow by one a reply."""
PROBE = 1 / 14
"""Growth for each reply before that streak. Against a fixed limit, this share of calls get 429."""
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
        self._paused_until = 0.0
        self._replies: deque[tuple[float, float]] = deque(maxlen=2048)
        self._recent_in_flight: deque[int] = deque(maxlen=64)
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
            if (wait := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(wait)
        except asyncio.CancelledError:
            if turn is None or not turn.cancel():
                self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            self._recent_in_flight.append(self.in_flight)
            self.in_flight -= 1
            while self._queue and self.in_flight < int(self.limit):
                turn = self._queue.popleft()
                if turn.set_running_or_notify_cancel():
                    self.in_flight += 1
                    turn.set_result(None)

    def replied(self, model: str | None, sent: float) -> None:
        """Record a reply. `model` is None for a call too small to be a fair latency sample."""
        now = time.monotonic()
        with self._lock:
            self._streak += 1
            self._replies.append((sent, now))
            self.limit = min(self.most, self.limit + (1 if self._streak > CALM_STREAK else PROBE))
            if model:
                self._slowest[model] = max(now - sent, self._slowest.get(model, 0) * 0.999)

    def rate_limited(self, wait: float | None) -> None:
        """Record a 429, and lower the limit by one, to at most the recent peak of calls in flight.

        A burst of 429s thus ends at what the endpoint accepted, and a stray one costs little.
        """
        with self._lock:
            if self._streak == 0 and self.in_flight == 1 and wait:
                # Refused again with nothing else in flight: a limit on rate, not on concurrency.
                self._paused_until = time.monotonic() + wait
            self._streak = 0
            busiest = max([self.in_flight, *self._recent_in_flight])
            self.limit = max(1.0, min(self.limit, busiest + 1) - 1)

    def slowest(self, model: str) -> float | None:
        return self._slowest.get(model)

    def served_from(self, sent: float) -> float:
        """The latest time at which the server can have started a call, behind our earlier ones."""
        with self._lock:
            ahead = [ended for began, ended in self._replies if began <= sent + SAME_TIME]
        return max([sent, *ahead])


_throttles: dict[tuple[str, int], Throttle] = {}


def throttle_of(endpoint: str, most: int) -> Throttle:
    key = (endpoint, most)
    return _throttles.get(key) or _throttles.setdefault(key, Throttle(most))
