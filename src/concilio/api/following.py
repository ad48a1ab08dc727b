"""Following a run of this process with `async for`."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Generator, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any

from concilio.journal.events import Event, Keyed
from concilio.journal.narration import told
from concilio.journal.record import Record


@dataclass(frozen=True)
class Update:
    """Something that happened in a run, and has been stored."""

    type: str
    """The event's, such as `proposed` or `step_ended`."""
    step: str | None
    message: str
    record: Record
    """The run as it now stands, which may be further on."""

    def __str__(self) -> str:
        return self.message


_updates: ContextVar[asyncio.Queue[Update | None] | None] = ContextVar("updates", default=None)


class Teller:
    """Passes a run's events to whoever follows the task that drives it."""

    def stored(self, record: Record, events: Sequence[Event], new: range) -> None:
        if (updates := _updates.get()) is None:
            return
        for event in map(events.__getitem__, new):
            if message := told(record, event):
                step = event.key.step if isinstance(event, Keyed) else None
                updates.put_nowait(Update(event.type, step or None, message, record))

    def left(self, record: Record) -> None:
        pass


class Following[R: Record]:
    """A run under way. Leaving the loop does not stop it; `task.cancel()` interrupts it."""

    def __init__(self, run: Coroutine[Any, Any, R]) -> None:
        self._updates, context = asyncio.Queue[Update | None](), copy_context()
        context.run(_updates.set, self._updates)
        self.task = asyncio.create_task(run, context=context)
        self.task.add_done_callback(lambda _: self._updates.put_nowait(None))

    async def __aiter__(self) -> AsyncIterator[Update]:
        """Ends when the run stops, and raises what kept it from starting."""
        while update := await self._updates.get():
            yield update
        self._updates.put_nowait(None)
        await self.task

    def __await__(self) -> Generator[Any, None, R]:
        return self.task.__await__()
