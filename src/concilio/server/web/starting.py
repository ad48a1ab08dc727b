"""The forms that start a run: a question, a ceremony, a run again, a follow-up and a revisit."""

import asyncio
import secrets
from hashlib import sha256
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError
from pydantic_core import to_json

from concilio.api import lineage
from concilio.ceremony.steps import MAX_ROUNDS, MAX_SEATS
from concilio.errors import BadCeremony, ConcilioError
from concilio.hosting.admission import ModelNotGranted
from concilio.hosting.ceremony_registry import RegisteredCeremony
from concilio.hosting.listing import Ceremonies, Described
from concilio.hosting.requests import (
    DeliberationRequest,
    ReadAlready,
    Revisiting,
    RevisitRequest,
    RunRequest,
)
from concilio.journal.record import Record
from concilio.journal.summary import summary_of
from concilio.server.problems import Details, details_of
from concilio.server.site import Here, Reader, RunId, Runner, Site, find
from concilio.server.web.drafts import Draft, Typed
from concilio.server.web.forms import MODEL_FIELDS, BadField, Form, SubmittedForm
from concilio.server.web.frame import render, see

router = APIRouter()


@router.get("/new")
@router.get("/new/{name}")
async def start_page(
    request: Request,
    _: Reader,
    __: Runner,
    site: Here,
    like: str | None = None,
    follow: str | None = None,
) -> Response:
    entry = await _entry(site, request)
    draft = await _draft(site, entry, like, follow)
    if draft.follows:
        lineage.briefing(draft.follows)  # It raises if there is no decision to follow up.
    return await _start_page(request, site, entry, draft)


@router.post("/new")
@router.post("/new/{name}")
async def start(request: Request, _: Reader, caller: Runner, site: Here, form: Form) -> Response:
    entry, draft = await _entry(site, request), Draft()
    try:
        try:
            draft = await _draft(site, entry, form.text("like"), form.text("follow"))
        finally:  # The files are kept even if the earlier run cannot be read.
            limit = site.admission.policy.max_body_bytes
            await draft.fill_in(form, _input_names(entry, draft), limit)
        run = await _new_run(site, entry, draft, form)
        started = await site.admission.submit(run, caller.person, key=_key(form, run))
    except (ConcilioError, ValidationError) as error:
        return await _start_page(request, site, entry, draft, _refuse(draft, form, error))
    return see(f"/runs/{started.id}")


@router.get("/runs/{id}/revisit")
async def revisit_page(request: Request, _: Reader, __: Runner, site: Here, run: RunId) -> Response:
    record = await site.engine.trusted_record(run)
    lineage.check_revisit(record, (await site.engine.store.read(run)).later)
    return await _revisit_page(request, site, record, Draft.revisiting(record))


@router.post("/runs/{id}/revisit")
async def revisit(
    request: Request, _: Reader, caller: Runner, site: Here, run: RunId, form: Form
) -> Response:
    draft = Draft.revisiting(record := await site.engine.trusted_record(run))
    try:
        await draft.fill_in(form, record.inputs, site.admission.policy.max_body_bytes)
        inputs = {name: await draft.input(name) for name in record.inputs}
        changes = RevisitRequest(
            inputs={name: text for name, text in inputs.items() if text != record.inputs[name]},
            without=_left_out(record, draft),
            **vars(form.choices()),
        )
        again = Revisiting(run, changes, await draft.attachments.sources(record.sources, ()))
        started = await site.admission.submit(again, caller.person, key=_key(form, again))
    except (ConcilioError, ValidationError) as error:
        return await _revisit_page(request, site, record, draft, _refuse(draft, form, error))
    return see(f"/runs/{started.id}")


async def _entry(site: Site, request: Request) -> RegisteredCeremony | None:
    name = request.path_params.get("name")
    return await asyncio.to_thread(site.admission.registry.named, name) if name else None


async def _draft(
    site: Site, entry: RegisteredCeremony | None, like: str | None, follow: str | None
) -> Draft:
    async def record_of(run: str) -> Record:
        return await site.engine.trusted_record(await find(site, run))

    if like == "example" and entry:
        return Draft.example(entry)
    if like:
        draft = Draft.again(record := await record_of(like), entry, site.admission)
        draft.follows = await record_of(record.follows) if record.follows else None
        return draft
    return Draft.after(await record_of(follow), entry, site.admission) if follow else Draft()


def _input_names(entry: RegisteredCeremony | None, draft: Draft) -> list[str]:
    return [it.name for it in Described.of(entry).inputs] if entry else list(draft.inputs)


async def _new_run(
    site: Site, entry: RegisteredCeremony | None, draft: Draft, form: SubmittedForm
) -> ReadAlready:
    given = {name: text for name in _input_names(entry, draft) if (text := await draft.input(name))}
    followed = draft.follows
    common: dict[str, Any] = vars(form.choices()) | {
        "fast": bool(form.text("fast")),
        "follow": followed.id if followed else None,
    }
    if entry:
        for name in (it for it in entry.ceremony.inputs.required if it not in given):
            raise BadField(f"input.{name}", f"`{name}` is needed", "Type it in, or choose a file.")
        run = RunRequest(ceremony=entry.name, inputs={**given}, **common)
    else:
        run = _question(site, form, given, common)
    own = entry.ceremony.sources if entry else {}
    new = await draft.attachments.sources(draft.carried, own)
    sources = {it.id: it for it in (*draft.still_carried, *new)}
    without = [it for it in _left_out(followed, draft) if it not in own] if followed else []
    return ReadAlready(**vars(run), read=list(sources.values()), without=without)


def _question(
    site: Site, form: SubmittedForm, inputs: dict[str, str], common: dict[str, Any]
) -> RunRequest:
    if not (question := form.text("question")):
        raise BadField("question", "the question is blank")
    rounds = form.number("rounds", int)
    asked = DeliberationRequest(
        question=question,
        seats=form.number("seats", int),
        rounds=1 if rounds is None else rounds,
        options=form.items("options", "\n"),
        constraints=form.items("constraints", "\n"),
        criteria=form.items("criteria", "\n"),
        **common,
    )
    if not (asked.models or site.admission.usual_models):
        raise BadField("model", "no model is chosen, and this server has no usual one")
    return site.admission.deliberation(
        asked, inputs, baseline=bool(form.text("baseline")), tools=form.items("tools", ",")
    )


def _left_out(earlier: Record, draft: Draft) -> list[str]:
    wanted = {it.id for it in draft.still_carried}
    return [it.id for it in earlier.sources if it.id not in wanted]


def _key(form: SubmittedForm, request: ReadAlready | Revisiting) -> str | None:
    """A double click sends the same form twice, and must pay once."""
    nonce = form.text("nonce")
    return nonce and nonce + sha256(to_json(request, exclude={"may_read"})).hexdigest()


def _refuse(draft: Draft, form: SubmittedForm, error: ConcilioError | ValidationError) -> Details:
    """Give the draft what was typed, with a mark on the field at fault where that is known."""
    details, suspects = details_of(error), list[object]()
    match error:
        case BadField():
            suspects = [error.field]
        case ModelNotGranted():
            suspects = [it for it in MODEL_FIELDS if error.model in form.items(it, ",")]
        case BadCeremony():
            suspects = [
                part for problem in error.problems for part in problem.at if part in form.typed
            ]
        case ValidationError():
            suspects = [(first := details.problems[0]).at[0]]
            said = first.message.removeprefix("Input ")
            details.detail = f"{first.at[0]}{':' * (said == first.message)} {said}".replace(
                "_", " "
            )
    draft.typed = Typed(form.typed)
    draft.typed.refused = (str(suspects[0]), details) if suspects else None
    return details


async def _start_page(
    request: Request,
    site: Site,
    entry: RegisteredCeremony | None,
    draft: Draft,
    refusal: Details | None = None,
) -> Response:
    context = _context(site, draft, draft.follows)
    if entry:
        described = Described.of(entry)
        return await render(request, "start.html", refusal, it=described, entry=entry, **context)
    registry = await asyncio.to_thread(Ceremonies.on, site.admission.registry)
    most = {"seats": MAX_SEATS, "rounds": MAX_ROUNDS}
    return await render(
        request, "new.html", refusal, ceremonies=registry.ceremonies, most=most, **context
    )


async def _revisit_page(
    request: Request, site: Site, record: Record, draft: Draft, refusal: Details | None = None
) -> Response:
    context = _context(site, draft, record)
    return await render(request, "revisit.html", refusal, record=record, **context)


def _context(site: Site, draft: Draft, earlier: Record | None) -> dict[str, Any]:
    return {
        "draft": draft,
        "typed": draft.typed,
        "earlier": summary_of(earlier) if earlier else None,
        "nonce": secrets.token_hex(16),
        "admission": site.admission,
    }
