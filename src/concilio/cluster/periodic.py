"""Background tasks that repeat, and keep retrying through an outage of the store or NATS."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from concilio.errors import ConcilioError

log = logging.getLogger("concilio.worker")
FAILURE_BACKOFF = 0.5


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
                unexpected = not isinstance(error, ConcilioError)
                log.warning("%s is held up: %s", self.name, error, exc_info=unexpected)
            self.failing = True
        else:
            if self.failing:
                log.info("%s goes on", self.name)
            self.failing = False
        await asyncio.sleep(max(self.pause, FAILURE_BACKOFF * self.failing))

    async def forever(self) -> None:
        task = asyncio.current_task()
        # The NATS client can swallow a cancellation.
        while task and not task.cancelling():
            await self.once()


class PeriodicTasks:
    """Starts the tasks at once, and cancels them when the context exits."""

    def __init__(self, *tasks: PeriodicTask) -> None:
        self._tasks = [asyncio.create_task(task.forever()) for task in tasks]

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
