"""Probes and metrics."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from concilio.domain.errors import StoreError
from concilio.server.site import Here, Scraper

router = APIRouter(tags=["operate"])
PATIENCE = 3.0
"""Seconds that the store gets to answer a probe or a scrape."""


class Fine(BaseModel):
    status: str = "ok"


@router.get("/healthz", openapi_extra={"security": []})
async def health() -> Fine:
    """The process answers. Needs no token."""
    return Fine()


@router.get("/readyz", openapi_extra={"security": []})
async def readiness(site: Here) -> Fine:
    """The store answers, and a run that is queued will be driven. Needs no token."""
    try:
        async with asyncio.timeout(PATIENCE):
            await site.engine.store.count("")
    except (StoreError, TimeoutError):
        raise HTTPException(503, "the store does not answer") from None
    if site.closing or not await site.admission.dispatcher.ready():
        raise HTTPException(503, "runs cannot be handed on at the moment")
    return Fine()


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(_: Scraper, site: Here) -> Response:
    """For Prometheus. Needs `metrics` or `read`."""
    store, counted = site.engine.store, site.metrics
    in_use, most = store.connections() or (0, 0)
    counted.pool_in_use.set(in_use)
    counted.pool_size.set(most)
    with suppress(StoreError, TimeoutError):  # The rest matters most when the store is down.
        async with asyncio.timeout(PATIENCE):
            backlog = await store.backlog()
        counted.runs_queued.set(backlog.queued)
        counted.runs_waiting.set(backlog.waiting)
    body = await asyncio.to_thread(counted.exposition)
    return Response(body, headers={"Content-Type": counted.content_type})
