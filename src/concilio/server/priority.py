"""An event loop that gives HTTP requests priority over runs.

Hundreds of runs can saturate the one core that Python uses. On a plain loop a request then waits
behind all of their ready callbacks at each `await`. Here the runs' callbacks go to a second queue,
which is drained in order, in short time slices between polls of the sockets. docs/server.md has
the read latency with and without it.
"""

import asyncio
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any

if sys.platform == "win32":
    from asyncio import ProactorEventLoop as Loop
else:
    from uvloop import Loop

SLICE = 0.002
"""Seconds for which the runs' callbacks are executed before the loop polls again."""
LONGEST_PAUSE = 0.05
"""The most seconds for which reads can pause the runs."""
SLICE_AFTER_PAUSE = 0.015
"""Seconds that the runs get after such a pause, so that reads cannot starve them."""

_is_background = ContextVar("background", default=False)


def background() -> Context:
    """A context that gives low priority to a task, and to every task that it starts."""
    context = Context()
    context.run(_is_background.set, True)
    return context


@contextmanager
def reading() -> Iterator[None]:
    """Pause the runs during a read, whose database thread needs the GIL again for every row."""
    loop = asyncio.get_running_loop()
    assert isinstance(loop, RequestsFirst)
    loop.reads += 1
    try:
        yield
    finally:
        loop.reads -= 1


class RequestsFirst(Loop):
    def __init__(self) -> None:
        super().__init__()
        self.reads = 0
        self._queue: deque[tuple[asyncio.Handle, Callable[..., object], Any, Context]] = deque()
        self._scheduled = False

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        if context is None or not context.get(_is_background):
            return super().call_soon(callback, *args, context=context)
        handle = asyncio.Handle(callback, args, self, context)
        self._queue.append((handle, callback, args, context))
        if not self._scheduled:
            self._scheduled = True
            super().call_soon(self._run_slice, time.perf_counter(), context=Context())
        return handle

    def _run_slice(self, since: float) -> None:
        now = time.perf_counter()
        if self.reads and now - since < LONGEST_PAUSE:
            self.call_later(0.002, self._run_slice, since)
            return
        until = now + (SLICE_AFTER_PAUSE if self.reads else SLICE)
        try:
            while self._queue and time.perf_counter() < until:
                handle, callback, args, context = self._queue.popleft()
                if not handle.cancelled():
                    context.run(callback, *args)
        finally:
            self._scheduled = bool(self._queue)
            if self._scheduled:
                super().call_soon(self._run_slice, time.perf_counter())
