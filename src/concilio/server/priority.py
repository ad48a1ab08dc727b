"""An event loop on which requests go before runs.

Hundreds of runs can want more than the one core that Python gives them. On a plain loop a request
then waits behind all of their work, a second or more, at each of its own steps. Here the runs'
callbacks keep their order but queue apart, and get a short turn between looks at the sockets.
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

TURN = 0.002
"""Seconds of the runs' work before the loop attends to anything else."""
GIVE_WAY = 0.05
"""The longest that runs pause for reads. Then they get `OWED`, so readers cannot starve them."""
OWED = 0.015

_behind = ContextVar("behind", default=False)


def background() -> Context:
    """A task with this context, and every task that it starts, goes behind the others."""
    context = Context()
    context.run(_behind.set, True)
    return context


@contextmanager
def reading() -> Iterator[None]:
    """Runs pause meanwhile. A read's thread needs the interpreter back after every row."""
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
        self._behind: deque[tuple[asyncio.Handle, Callable[..., object], Any, Context]] = deque()
        self._turn_is_due = False

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        if context is None or not context.get(_behind):
            return super().call_soon(callback, *args, context=context)
        handle = asyncio.Handle(callback, args, self, context)
        self._behind.append((handle, callback, args, context))
        if not self._turn_is_due:
            self._turn_is_due = True
            super().call_soon(self._turn, time.perf_counter(), context=Context())
        return handle

    def _turn(self, since: float) -> None:
        now = time.perf_counter()
        if self.reads and now - since < GIVE_WAY:
            self.call_later(0.002, self._turn, since)
            return
        until = now + (OWED if self.reads else TURN)
        try:
            while self._behind and time.perf_counter() < until:
                handle, callback, args, context = self._behind.popleft()
                if not handle.cancelled():
                    context.run(callback, *args)
        finally:
            self._turn_is_due = bool(self._behind)
            if self._turn_is_due:
                super().call_soon(self._turn, time.perf_counter())
