"""The metrics of a process, with those that must be asked of the store."""

import asyncio
from contextlib import suppress

from concilio.errors import StoreError
from concilio.ports import Store
from concilio.telemetry.metrics import Metrics

PATIENCE = 3.0
"""Seconds that the store gets to answer a probe or a scrape."""


async def exposition(store: Store, metrics: Metrics) -> bytes:
    in_use, most = store.connections() or (0, 0)
    metrics.pool_in_use.set(in_use)
    metrics.pool_size.set(most)
    with suppress(StoreError, TimeoutError):  # The rest matters most when the store is down.
        async with asyncio.timeout(PATIENCE):
            backlog = await store.backlog()
        metrics.runs_queued.set(backlog.queued)
        metrics.runs_waiting.set(backlog.waiting)
    return await asyncio.to_thread(metrics.exposition)
