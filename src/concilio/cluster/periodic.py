"""Work that is done over and over, and that outlasts a store or a bus that is away."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from concilio.errors import ConcilioError

log = logging.getLogger("concilio.worker")
AFTER_A_FAULT = 0.5


@dataclass
class PeriodicTask:
    name: str
    work: Callable[[], Awaitable[object]]
    pause: float = 0
    failing: bool = False

    async def once(self) -> None:
        """An outage is logged when it starts and when it ends, and not at each attempt."""
        try:
            await self.work()
        except Exception as error:
            if not self.failing:
                unforeseen = not isinstance(error, ConcilioError)
                log.warning("%s is held up: %s", self.name, error, exc_info=unforeseen)
            self.failing = True
        else:
            if self.failing:
                log.info("%s goes on", self.name)
            self.failing = False
        await asyncio.sleep(max(self.pause, AFTER_A_FAULT * self.failing))

    async def forever(self) -> None:
        task = asyncio.current_task()
        # The NATS client can swallow a cancellation.
        while task and not task.cancelling():
            await self.once()


class PeriodicTasks:
    """They go on in the background from now until the context is left."""

    def __init__(self, *tasks: PeriodicTask) -> None:
        self._tasks = [asyncio.create_task(task.forever()) for task in tasks]

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
