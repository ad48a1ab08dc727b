"""Who drives a run once it is queued: this process, or workers elsewhere."""

import asyncio
import logging
from collections.abc import Callable
from contextvars import Context
from typing import Protocol, Self

from concilio.api.engine import Engine
from concilio.errors import ConcilioError, Conflict, NoSuchRun, StoreError

log = logging.getLogger("concilio")
FIRST_PAUSE, LONGEST_PAUSE = 2.0, 120.0
"""Seconds before a run is taken up again after the store failed under it."""


class Dispatcher(Protocol):
    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    async def queued(self, run: str) -> None:
        """The run is stored as queued. Never raises: a sweep finds what this fails to pass on."""

    async def ready(self) -> bool:
        """Whether a run that is queued now will be driven."""


class InProcess:
    """Drives up to `most` runs at once, in the order in which they were queued.

    On leaving it interrupts them, and they go on from their journals at the next `sweep`.
    """

    def __init__(self, engine: Engine, most: int, context: Callable[[], Context] = Context) -> None:
        """`context` makes each run's own, so that it inherits none from whoever queued it."""
        self._engine, self._most, self._context = engine, most, context
        self._waiting: dict[str, None] = {}
        self._driving: set[asyncio.Task[None]] = set()
        self._hopeless: set[str] = set()
        self._pauses: dict[str, float] = {}
        self._sweeping: asyncio.Task[None] | None = None
        self._open = False

    async def __aenter__(self) -> Self:
        self._open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        tasks = [*self._driving, *filter(None, [self._sweeping])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def queued(self, run: str) -> None:
        self._hopeless.discard(run)
        self._waiting[run] = None
        self._fill()

    async def ready(self) -> bool:
        return self._open

    async def sweep(self) -> int:
        """Take up the runs that nobody drives, and say how many there are."""
        runs = [r for r in await self._engine.store.unattended() if r not in self._hopeless]
        self._waiting |= dict.fromkeys(runs)
        self._fill()
        return len(runs)

    def keep_sweeping(self, every: float) -> None:
        """For a shared store, where another process may die while this one lives."""

        async def sweeps() -> None:
            while True:
                await asyncio.sleep(every)
                try:
                    await self.sweep()
                except StoreError as error:
                    log.warning("%s", error)

        self._sweeping = asyncio.create_task(sweeps())

    def _fill(self) -> None:
        while self._open and self._waiting and len(self._driving) < self._most:
            del self._waiting[run := next(iter(self._waiting))]
            task = asyncio.create_task(self._drive(run), context=self._context())
            self._driving.add(task)
            task.add_done_callback(self._done)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._driving.discard(task)
        self._fill()

    async def _drive(self, run: str) -> None:
        try:
            await self._engine.take_up(run)
        except Conflict, NoSuchRun:
            pass  # Another process drives it, or has deleted it.
        except StoreError as error:
            log.warning("run %s will be tried again: %s", run, error.message)
            await asyncio.sleep(pause := self._pauses.get(run, FIRST_PAUSE))
            self._waiting[run], self._pauses[run] = None, min(pause * 2, LONGEST_PAUSE)
            return
        except Exception as error:
            self._hopeless.add(run)
            unforeseen = not isinstance(error, ConcilioError)
            log.error("run %s cannot go on here: %s", run, error, exc_info=unforeseen)
        self._pauses.pop(run, None)
