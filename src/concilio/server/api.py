"""The routes under /v1. Each parses, calls the engine and answers."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from concilio.audit.exports import MEDIA_TYPES, Format, export
from concilio.ceremony.estimate import Estimate
from concilio.hosting.listing import Ceremonies, Checked, Described
from concilio.hosting.requests import (
    Choices,
    DeliberationRequest,
    Revisiting,
    RevisitRequest,
    RunRequest,
)
from concilio.journal.record import Record
from concilio.journal.values import FINISHED
from concilio.server import bodies
from concilio.server.bodies import Accepted, Page, Search, StatusBody
from concilio.server.callers import Caller
from concilio.server.site import Approver, Here, Reader, RunId, Runner, Site
from concilio.server.stream import RETRY, end, events_of

router = APIRouter(prefix="/v1")
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="A retry with the same key gets the same run.",
    ),
]
Trace = Annotated[
    str | None, Header(max_length=512, description="The W3C trace that the run's trace links to.")
]


def _content(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {} for media_type in media_types}}}


@router.post("/runs", status_code=202, tags=["start"])
async def start_run(
    caller: Runner,
    site: Here,
    body: RunRequest,
    response: Response,
    key: Key = None,
    traceparent: Trace = None,
) -> Accepted:
    """Check a ceremony with its inputs, store the run and queue it. Needs `run`."""
    return await _start(site, caller, body, response, key, traceparent)


@router.post("/deliberations", status_code=202, tags=["start"])
async def start_deliberation(
    caller: Runner,
    site: Here,
    body: DeliberationRequest,
    response: Response,
    key: Key = None,
    traceparent: Trace = None,
) -> Accepted:
    """Put one question to a council. The result is a run like any other. Needs `run`."""
    request = site.admission.deliberation(body)
    return await _start(site, caller, request, response, key, traceparent)


@router.post("/runs/{id}/revisit", status_code=202, tags=["start"])
async def revisit_run(
    caller: Runner,
    site: Here,
    run: RunId,
    response: Response,
    body: RevisitRequest | None = None,
    key: Key = None,
    traceparent: Trace = None,
) -> Accepted:
    """Decide anew, on the stored sources and any that are sent. Needs `run` and `read`."""
    request = Revisiting(run, body or RevisitRequest())
    return await _start(site, caller, request, response, key, traceparent)


def _may_build_on(caller: Caller, request: RunRequest | Revisiting) -> None:
    """The new run sends the earlier one's text wherever its caller says."""
    if isinstance(request, Revisiting) or request.follow:
        caller.must("read")


async def _start(
    site: Site,
    caller: Caller,
    request: RunRequest | Revisiting,
    response: Response,
    key: str | None,
    traceparent: str | None,
) -> Accepted:
    _may_build_on(caller, request)
    run = await site.admission.submit(request, caller.person, key=key, traceparent=traceparent)
    response.headers["Location"] = f"/v1/runs/{run.id}"
    if run.replayed:
        response.headers["Idempotent-Replayed"] = "true"
    return Accepted(id=run.id)


@router.post("/estimates", tags=["start"])
async def estimate_run(caller: Runner, site: Here, body: RunRequest) -> Estimate:
    """Check a run and say what it would take. Nothing is stored or called. Needs `run`."""
    _may_build_on(caller, body)
    return (await site.admission.plan(body, caller.person)).estimate


@router.get("/runs", tags=["read"])
async def list_runs(_: Reader, site: Here, search: Annotated[Search, Query()]) -> Page:
    """Runs, newest first, or with `q` the best match first. Needs `read`."""
    return await search.page(site.engine)


@router.get("/runs/{id}", response_model=Record, tags=["read"])
async def get_run(_: Reader, site: Here, run: RunId) -> Response:
    """The record, as far as the run has come. Needs `read`."""
    record = await site.engine.record(run)
    return Response(record.model_dump_json(), media_type="application/json")


@router.get(
    "/runs/{id}/events",
    response_class=StreamingResponse,
    responses=_content("text/event-stream") | {204: {"description": "There will be no more."}},
    tags=["read"],
)
async def follow_run(
    request: Request,
    _: Reader,
    site: Here,
    run: RunId,
    last: Annotated[int | None, Header(alias="Last-Event-ID", ge=0)] = None,
    after: Annotated[int, Query(ge=0, description="For a client that sets no header.")] = 0,
) -> Response:
    """The journal as server-sent events, then `end` once the run stops or waits. Needs `read`."""
    seen, store = after if last is None else last, site.engine.store
    # In this order, so that a run which has stopped has all its events counted.
    driver_status, stored = await store.driver_status(run), await store.count(run)
    if seen >= stored and driver_status.status in FINISHED:
        return Response(status_code=204)  # The one answer that stops a browser from reconnecting.
    if seen >= stored and driver_status.status in ("waiting", "failed"):
        return Response(RETRY + end(driver_status.status), media_type="text/event-stream")
    await site.engine.record(run)  # A damaged run is refused here, while a status can be sent.
    return StreamingResponse(
        events_of(site, request, run, min(seen, stored), stored),
        media_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )


@router.get(
    "/runs/{id}/export",
    response_class=Response,
    responses=_content("application/json", "text/markdown", "text/html"),
    tags=["read"],
)
async def export_run(_: Reader, site: Here, run: RunId, format: Format = "json") -> Response:
    """Minutes, a page that stands alone, or JSON for `concilio verify`. Needs `read`."""
    stored, trusted = await site.engine.store.read(run), site.engine.trusted_keys
    text = await asyncio.to_thread(export, stored, format, trusted)
    name = f"concilio-{run[:8]}.{'md' if format == 'adr' else format}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text, media_type=MEDIA_TYPES[format], headers=headers)


@router.post("/runs/{id}/cancel", tags=["act"])
async def cancel_run(
    caller: Runner, site: Here, run: RunId, body: bodies.Cancellation | None = None
) -> StatusBody:
    """End a run for good. Needs `run`."""
    record = await site.engine.cancel(run, body.reason if body else None, by=caller.person)
    return StatusBody(id=run, status=record.status)


@router.post("/runs/{id}/resume", status_code=202, tags=["act"])
async def resume_run(
    caller: Runner, site: Here, run: RunId, body: Choices | None = None
) -> StatusBody:
    """Go on with a run that failed, was interrupted or reached a limit. Needs `run`."""
    await site.admission.resume(run, body or Choices(), caller.person)
    return StatusBody(id=run, status="running")


@router.post("/runs/{id}/approve", tags=["act"])
async def approve(caller: Approver, site: Here, run: RunId, body: bodies.Approval) -> StatusBody:
    """Open a gate, settle a tie or confirm an execution. Needs `approve`."""
    details = body.details(caller)
    record = await site.engine.approve(run, body.reason, choose=body.choose, **details)
    return await _decided(site, record)


@router.post("/runs/{id}/reject", tags=["act"])
async def reject(caller: Approver, site: Here, run: RunId, body: bodies.Rejection) -> StatusBody:
    """Refuse what the run waits for. Needs `approve`."""
    return await _decided(site, await site.engine.reject(run, body.reason, **body.details(caller)))


@router.post("/runs/{id}/answer", tags=["act"])
async def answer(caller: Approver, site: Here, run: RunId, body: bodies.SeatAnswer) -> StatusBody:
    """Give the proposal of a person's seat. Needs `approve`."""
    return await _decided(site, await site.engine.answer(run, body.text, **body.details(caller)))


async def _decided(site: Site, record: Record) -> StatusBody:
    await site.admission.carry_on(record)
    return StatusBody(id=record.id, status=record.status)


@router.get("/ceremonies", tags=["ceremonies"])
async def list_ceremonies(_: Reader, site: Here) -> Ceremonies:
    """The operator's ceremonies and the catalogue. Needs `read`."""
    return await asyncio.to_thread(Ceremonies.on, site.admission.registry)


@router.get("/ceremonies/{name}", tags=["ceremonies"])
async def get_ceremony(_: Reader, site: Here, name: str) -> bodies.Defined:
    """One of them, with its definition in the long form. Needs `read`."""
    entry = await asyncio.to_thread(site.admission.registry.named, name)
    definition = entry.ceremony.model_dump(mode="json", exclude_none=True)
    return bodies.Defined(**vars(Described.of(entry)), definition=definition)


@router.post("/checks", tags=["ceremonies"])
async def check_ceremony(_: Reader, site: Here, body: bodies.ToCheck) -> Checked:
    """Every mistake in a ceremony, with its place and a fix. Needs `read`."""
    return await asyncio.to_thread(Checked.of, site.admission.registry, body.ceremony)
