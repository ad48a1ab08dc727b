"""A worker's HTTP endpoints: liveness, readiness and metrics. None exposes a run's content."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from concilio.cluster.connection import NatsConnection
from concilio.errors import StoreError, UsageError
from concilio.hosting.gauges import PATIENCE, exposition
from concilio.ports import Store
from concilio.telemetry.metrics import Metrics


@asynccontextmanager
async def probes(
    store: Store, connection: NatsConnection, metrics: Metrics, host: str, port: int
) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readiness(_: web.Request) -> web.Response:
        parts = {"store": False, "nats": connection.up}
        with suppress(StoreError, TimeoutError):
            await asyncio.wait_for(store.count(""), PATIENCE)
            parts["store"] = True
        return web.json_response(parts, status=200 if all(parts.values()) else 503)

    async def scrape(_: web.Request) -> web.Response:
        headers = {"Content-Type": metrics.content_type}
        return web.Response(body=await exposition(store, metrics), headers=headers)

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", scrape)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            fix = "Choose another --host or --port."
            raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}", fix) from None
        yield
    finally:
        await runner.cleanup()
