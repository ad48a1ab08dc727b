"""A server's side of the bus: it queues runs for workers, and listens for triggers."""

import asyncio
import logging
from contextlib import AsyncExitStack
from typing import Self

from concilio.api.engine import Engine
from concilio.cluster.connection import BusError
from concilio.cluster.periodic import PeriodicTask, PeriodicTasks
from concilio.cluster.settings import ClusterSettings
from concilio.cluster.triggers import Listener
from concilio.hosting.admission import Admission
from concilio.telemetry.metrics import Metrics

log = logging.getLogger("concilio.server")
PUBLISH_TIMEOUT = 1.0
"""Seconds that a caller waits for NATS. The run is stored by then, so nothing depends on it."""


class OverNats:
    def __init__(self, engine: Engine) -> None:
        self._cluster = ClusterSettings.load(engine.settings.environment)
        self._metrics = next((w for w in engine.watchers if isinstance(w, Metrics)), None)
        self._open = AsyncExitStack()

    async def __aenter__(self) -> Self:
        bus = self._cluster.bus(self._metrics or Metrics())
        self._bus = await self._open.enter_async_context(bus)
        return self

    def listen(self, admission: Admission) -> None:
        """Start runs for triggers, until the dispatcher is closed."""
        listener = Listener(admission, self._bus, self._cluster)
        self._open.push_async_exit(PeriodicTasks(PeriodicTask("taking triggers", listener.receive)))

    async def __aexit__(self, *_: object) -> None:
        await self._open.aclose()

    async def queued(self, run: str) -> None:
        try:
            await asyncio.wait_for(self._bus.offer(run), PUBLISH_TIMEOUT)
        except BusError, TimeoutError:
            log.warning("NATS is away, so a worker's sweep will queue this", extra={"run_id": run})

    async def ready(self) -> bool:
        """True even while NATS is down: runs can still be read and stored, and resume later."""
        return True
