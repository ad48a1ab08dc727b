"""`worker`."""

import asyncio
import logging
import os
import signal
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from concilio.api.engine import Engine
from concilio.errors import needs_extra
from concilio.settings import Settings
from concilio.telemetry import logs

log = logging.getLogger("concilio.worker")
LONGEST_STOP = 20
"""Seconds. Kubernetes allows 30 by default, and a store that is away could take longer."""


def worker(
    *,
    runs: Annotated[
        int | None,
        Parameter(help="The most runs to drive at once: 50.", validator=validators.Number(gte=1)),
    ] = None,
    port: Annotated[
        int | None,
        Parameter(
            help="Answer /healthz, /readyz and /metrics on this port.",
            validator=validators.Number(gte=1, lte=65535),
        ),
    ] = None,
    host: Annotated[str, Parameter(help="The address for --port.")] = "127.0.0.1",
    config: Annotated[Path | None, Parameter(help="A concilio.toml to use.")] = None,
) -> None:
    """Drive the runs on the NATS work queue, and publish their events.

    It needs CONCILIO_NATS_URL, and the servers' CONCILIO_STORE and CONCILIO_SIGNING_KEY. SIGTERM
    or Ctrl-C hands its runs to the other workers.
    """
    settings = Settings.load(config)
    logs.configure(settings.environment, settings.keys)
    asyncio.run(_work(config, runs, host, port))


async def _work(config: Path | None, runs: int | None, host: str, port: int | None) -> None:
    try:
        from concilio.cluster.probes import probes
        from concilio.cluster.settings import ClusterSettings
        from concilio.cluster.worker import Worker
        from concilio.hosting.ceremony_registry import CeremonyRegistry
        from concilio.hosting.policy import Policy
        from concilio.telemetry.metrics import Metrics
    except ImportError as error:
        raise needs_extra("cluster", error) from None

    metrics = Metrics()
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine(config=config, watchers=[metrics]))
        environment = engine.settings.environment
        cluster = ClusterSettings.load(
            {**environment, **({"CONCILIO_WORKER_RUNS": str(runs)} if runs else {})}
        )
        bus = await stack.enter_async_context(cluster.bus(metrics))
        queued = (await engine.store.backlog()).queued
        for entry in CeremonyRegistry(Policy.load(environment)).entries():
            metrics.reserve(entry.ceremony)
        working = Worker(engine, bus, cluster)
        loop = asyncio.get_running_loop()

        def stop() -> None:
            working.stop()
            loop.call_later(LONGEST_STOP, _leave)

        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: loop.call_soon_threadsafe(stop))
        about = {
            "store": engine.store.place,
            "signer": (await engine.load_signer()).public_key,
            "trusted_keys": len(engine.trusted_keys),
            "most_runs": cluster.worker_runs,
            "queued": queued,
        }
        if port:
            await stack.enter_async_context(
                probes(engine.store, bus.connection, metrics, host, port)
            )
        log.info("worker started", extra=about)
        await working.work()


def _leave() -> None:
    log.error("the runs could not be handed back in time, and go on once this worker is missed")
    os._exit(1)
