"""A run's page, the inbox, and what a person does to a run from them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from concilio.audit.pages import record_context
from concilio.errors import ConcilioError, Untrusted, UsageError
from concilio.journal.record import Record
from concilio.server.bodies import AnswerBody, Search
from concilio.server.callers import Caller
from concilio.server.problems import Details, details_of
from concilio.server.site import Approver, Here, Reader, RunId, Runner, Site
from concilio.server.web.forms import Form, SubmittedForm
from concilio.server.web.frame import link, render, see

router = APIRouter()
INBOX_PAGE = 10


async def _run_page(
    request: Request,
    site: Site,
    run: str,
    template: str = "run.html",
    refusal: Details | None = None,
    typed: dict[str, str] | None = None,
) -> Response:
    record = await site.engine.record(run)

    def context() -> dict[str, Any]:
        again = _again(site, record)
        return record_context(record, prompts=record.status != "running") | {"again": again}

    return await render(
        request,
        template,
        refusal,
        typed=typed or {},
        admission=site.admission,
        **await asyncio.to_thread(context),
    )


def _again(site: Site, record: Record) -> str | None:
    """The form that starts a run like this one, if there is such a form."""
    if record.attribution != "trusted":
        return None
    for entry in site.admission.registry.entries():
        if entry.ceremony.name == record.ceremony:
            return link(f"/new/{entry.name}", like=record.id)
    return link("/new", like=record.id) if record.ceremony == "ask" else None


@router.get("/runs/{id}")
async def run_page(request: Request, _: Reader, site: Here, run: RunId) -> Response:
    return await _run_page(request, site, run)


@router.get("/runs/{id}/live")
async def run_fragment(request: Request, _: Reader, site: Here, run: RunId) -> Response:
    """The part of the page that is drawn again as events arrive."""
    return await _run_page(request, site, run, "live.html")


@router.get("/inbox")
async def inbox(
    request: Request,
    _: Reader,
    site: Here,
    before: str | None = None,
    decided: Annotated[str | None, Query(pattern=r"^[0-9a-f]{32}$")] = None,
) -> Response:
    page = await Search(status="waiting", before=before, limit=INBOX_PAGE).page(site.engine)
    records = await asyncio.gather(*(_unless_damaged(site, run.id) for run in page.runs))
    pairs = list(zip(page.runs, records, strict=True))
    return await render(
        request,
        "inbox.html",
        items=[(run, record) for run, record in pairs if record and record.status == "waiting"],
        damaged=[run for run, record in pairs if record is None],
        older=page.next,
        decided=decided,
        typed={},
        admission=site.admission,
    )


async def _unless_damaged(site: Site, run: str) -> Record | None:
    with suppress(Untrusted):
        return await site.engine.record(run)
    return None


async def _act(
    request: Request,
    site: Site,
    run: str,
    form: SubmittedForm,
    act: Callable[[], Awaitable[object]],
) -> Response:
    try:
        await act()
    except (ConcilioError, ValidationError) as error:
        return await _run_page(request, site, run, refusal=details_of(error), typed=form.typed)
    return see("/inbox", decided=run) if form.text("inbox") else see(f"/runs/{run}")


@router.post("/runs/{id}/decide")
async def decide(
    request: Request, _: Reader, caller: Approver, site: Here, run: RunId, form: Form
) -> Response:
    async def act() -> None:
        await site.admission.carry_on(await _decision(site, caller, run, form))

    return await _act(request, site, run, form, act)


async def _decision(site: Site, caller: Caller, run: str, form: SubmittedForm) -> Record:
    text = form.text("text") or ""
    details = AnswerBody(
        subject=form.text("subject"),
        shown=form.text("shown"),
        by=form.text("by"),
        roles=form.items("role", "\n"),
    ).details(caller)
    match form.text("act"):
        case "approve":
            return await site.engine.approve(run, text, choose=form.text("choose"), **details)
        case "reject":
            return await site.engine.reject(run, text, **details)
        case "answer":
            return await site.engine.answer(run, text, **details)
    raise UsageError("the form says neither to approve, to reject nor to answer")


@router.post("/runs/{id}/cancel")
async def cancel(
    request: Request, _: Reader, caller: Runner, site: Here, run: RunId, form: Form
) -> Response:
    why, who = form.text("reason"), caller.person
    return await _act(request, site, run, form, lambda: site.engine.cancel(run, why, by=who))


@router.post("/runs/{id}/resume")
async def resume(
    request: Request, _: Reader, caller: Runner, site: Here, run: RunId, form: Form
) -> Response:
    def act() -> Awaitable[None]:
        return site.admission.resume(run, form.choices(), caller.person)

    return await _act(request, site, run, form, act)
