"""The liveness, readiness and metrics endpoints."""

import asyncio

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from concilio.errors import StoreError
from concilio.hosting.gauges import PATIENCE, exposition
from concilio.server.site import Here, Scraper

router = APIRouter(tags=["operate"])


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
    except StoreError, TimeoutError:
        raise HTTPException(503, "the store does not answer") from None
    if site.closing or not await site.admission.dispatcher.ready():
        raise HTTPException(503, "runs cannot be handed on at the moment")
    return Fine()


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(_: Scraper, site: Here) -> Response:
    """For Prometheus. Needs `metrics` or `read`."""
    body = await exposition(site.engine.store, site.metrics)
    return Response(body, headers={"Content-Type": site.metrics.content_type})
