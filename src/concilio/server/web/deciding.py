"""A run's page, the inbox, and what a person does to a run from them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from math import ceil
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from concilio.audit.approval import blinded
from concilio.audit.pages import record_context
from concilio.errors import ConcilioError, UsageError
from concilio.journal.record import Record
from concilio.prompts.stances import POSITION_LABEL
from concilio.server.bodies import AnswerBody
from concilio.server.callers import Caller
from concilio.server.problems import Details, details_of
from concilio.server.site import Approver, Here, Reader, RunId, Runner, Site
from concilio.server.web.forms import Form, SubmittedForm
from concilio.server.web.frame import link, render, see

router = APIRouter()
INBOX_PAGE = 10
Id = Annotated[str | None, Query(pattern=r"^[0-9a-f]{32}$")]
Seen = Annotated[tuple[str, ...], Query(max_length=200)]
"""The keys of the questions that the reader has had before them."""


async def _run_page(
    request: Request,
    site: Site,
    run: str,
    template: str = "run.html",
    refusal: Details | None = None,
    typed: dict[str, str] | None = None,
    seen: Sequence[str] = (),
    decided: bool = False,
) -> Response:
    caller: Caller = request.state.caller
    whole = await site.engine.record(run)
    record = blinded(whole, caller.person) if caller.may("approve") else whole

    def context() -> dict[str, Any]:
        again = _again(site, record)
        return record_context(record, prompts=record.status != "running") | {"again": again}

    return await render(
        request,
        template,
        refusal,
        typed=typed or {},
        admission=site.admission,
        blind=record is not whole,
        overtaken=[it for it in record.questions if it.key in seen and it.decision],
        decided=decided,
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
async def run_page(
    request: Request, _: Reader, site: Here, run: RunId, decided: Id = None
) -> Response:
    return await _run_page(request, site, run, decided=decided == run)


@router.get("/runs/{id}/live")
async def run_fragment(
    request: Request, _: Reader, site: Here, run: RunId, seen: Seen = ()
) -> Response:
    """The part of the page that is drawn again as events arrive."""
    return await _run_page(request, site, run, "live.html", seen=seen)


@router.get("/inbox")
async def inbox(
    request: Request,
    caller: Reader,
    site: Here,
    page: Annotated[int, Query(ge=1)] = 1,
    decided: Id = None,
) -> Response:
    waiting = await site.inbox.of(caller)
    pages = max(1, ceil(len(waiting) / INBOX_PAGE))
    page = min(page, pages)  # Deciding the last card of the last page leaves one page fewer.
    listed = waiting[(page - 1) * INBOX_PAGE : page * INBOX_PAGE]
    records = await asyncio.gather(*(site.inbox.record(run.id) for _, run in listed))
    return await render(
        request,
        "inbox.html",
        items=[
            (whose, run, record)
            for (whose, run), record in zip(listed, records, strict=True)
            if record is None or record.status == "waiting"
        ],
        page=page,
        pages=pages,
        decided=decided,
        typed={},
        overtaken=[],
        admission=site.admission,
    )


async def _act(
    request: Request,
    site: Site,
    run: str,
    form: SubmittedForm,
    act: Callable[[], Awaitable[object]],
    is_done: Callable[[Record], bool],
) -> Response:
    """Do what a form asks, once. `is_done` tells one that was sent twice, as by a double click."""
    try:
        if not is_done(await site.engine.record(run)):
            await act()
    except (ConcilioError, ValidationError) as error:
        if not is_done(await site.engine.record(run)):
            seen = form.items("subject", "\n")
            refusal = details_of(error)
            return await _run_page(request, site, run, refusal=refusal, typed=form.typed, seen=seen)
    if page := form.text("inbox"):
        return see("/inbox", decided=run, page=page if page != "1" else None)
    return see(f"/runs/{run}", decided=run)


@router.post("/runs/{id}/decide")
async def decide(
    request: Request, _: Reader, caller: Approver, site: Here, run: RunId, form: Form
) -> Response:
    async def act() -> None:
        await site.admission.carry_on(await _decision(site, caller, run, form))

    def is_done(record: Record) -> bool:
        name = caller.person.name if caller.person.authenticated else form.text("by")
        sent = name or caller.person.name, form.text("act") != "reject", _text(form)
        return any(
            (made.by.name, made.approved, made.text) == sent
            and (not made.approved or made.choice == (form.text("choose") or made.choice))
            for it in record.questions
            if it.key == form.text("subject") and (made := it.decision)
        )

    return await _act(request, site, run, form, act, is_done)


def _text(form: SubmittedForm) -> str:
    """A reason; or a proposal, closed by its position as a model's is."""
    text, position = form.text("text") or "", form.text("position")
    closes = text and position and form.text("act") == "answer"
    return f"{text}\n\n{POSITION_LABEL} {position}" if closes else text


async def _decision(site: Site, caller: Caller, run: str, form: SubmittedForm) -> Record:
    text = _text(form)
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

    def is_done(record: Record) -> bool:
        return record.status == "cancelled" and record.stops[-1].by == who

    return await _act(
        request, site, run, form, lambda: site.engine.cancel(run, why, by=who), is_done
    )


@router.post("/runs/{id}/resume")
async def resume(
    request: Request, _: Reader, caller: Runner, site: Here, run: RunId, form: Form
) -> Response:
    def act() -> Awaitable[None]:
        return site.admission.resume(run, form.choices(), caller.person)

    def is_done(record: Record) -> bool:
        """The form says how often the run had been resumed when it was drawn."""
        drawn = form.text("resumptions") or ""
        since = record.resumptions[int(drawn) :] if drawn.isdecimal() else []
        return any(it.by == caller.person for it in since)

    return await _act(request, site, run, form, act, is_done)
