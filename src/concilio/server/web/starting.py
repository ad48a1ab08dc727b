"""Starting a run from a form that is made from the ceremony's inputs."""

import asyncio
import secrets
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from concilio.ceremony.steps import DeliberateConfig
from concilio.errors import ConcilioError, UsageError
from concilio.hosting.ceremony_registry import RegisteredCeremony
from concilio.hosting.listing import Ceremonies, Described
from concilio.hosting.requests import (
    DeliberationRequest,
    Material,
    Revisiting,
    RevisitRequest,
    RunRequest,
    UploadedFile,
)
from concilio.journal.summary import summary_of
from concilio.server.callers import Caller
from concilio.server.problems import Details, details_of
from concilio.server.site import Here, Reader, RunId, Runner, Site, find
from concilio.server.web.forms import Form, SubmittedForm
from concilio.server.web.frame import render, see
from concilio.sources.files import text_of

router = APIRouter()


@dataclass(frozen=True)
class Prefill:
    """What a form starts from: the ceremony's example, or an earlier run."""

    typed: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)


async def _prefill(site: Site, entry: RegisteredCeremony | None, like: str | None) -> Prefill:
    if not like:
        return Prefill()
    typed: dict[str, str] = {}
    if like == "example" and entry:
        declared = entry.ceremony.inputs
        inputs, sources = declared.examples, declared.example_sources
    else:
        record = await site.engine.trusted_record(await find(site, like))
        own = entry.ceremony.sources if entry else {}
        inputs, sources = record.inputs, {s.id: s.text for s in record.sources if s.id not in own}
        asked = record.definition.steps[0].config
        if isinstance(asked, DeliberateConfig):
            typed = {
                "question": asked.prompt or "",
                "seats": str(asked.seats),
                "rounds": str(asked.rounds),
                "options": "\n".join(asked.options),
                "constraints": "\n".join(asked.constraints),
                "criteria": "\n".join(asked.judge.criteria if asked.judge else ()),
            }
    typed |= {"like": like} | {f"input.{name}": text for name, text in inputs.items()}
    return Prefill(typed, sources)


async def _page(
    request: Request,
    site: Site,
    entry: RegisteredCeremony | None,
    prefill: Prefill,
    refusal: Details | None = None,
) -> Response:
    context: dict[str, Any] = {
        "typed": prefill.typed,
        "carried": list(prefill.sources),
        "nonce": secrets.token_hex(16),
        "admission": site.admission,
        "earlier": None,
    }
    with suppress(ConcilioError):
        if run := prefill.typed.get("follow"):
            context["earlier"] = summary_of(await site.engine.record(await find(site, run)))
    if entry:
        described = Described.of(entry)
        return await render(request, "start.html", refusal, it=described, entry=entry, **context)
    registry = await asyncio.to_thread(Ceremonies.on, site.admission.registry)
    return await render(request, "new.html", refusal, ceremonies=registry.ceremonies, **context)


async def _entry(site: Site, name: str | None) -> RegisteredCeremony | None:
    return await asyncio.to_thread(site.admission.registry.named, name) if name else None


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
    entry = await _entry(site, request.path_params.get("name"))
    prefill = (
        Prefill({"follow": await find(site, follow)})
        if follow
        else await _prefill(site, entry, like)
    )
    return await _page(request, site, entry, prefill)


@router.post("/new")
@router.post("/new/{name}")
async def start(request: Request, _: Reader, caller: Runner, site: Here, form: Form) -> Response:
    entry = await _entry(site, request.path_params.get("name"))
    carried = (await _prefill(site, entry, form.text("like"))).sources
    try:
        return see(f"/runs/{await _submit(site, caller, entry, form, carried)}")
    except (ConcilioError, ValidationError) as error:
        return await _page(request, site, entry, Prefill(form.typed, carried), details_of(error))


async def _submit(
    site: Site,
    caller: Caller,
    entry: RegisteredCeremony | None,
    form: SubmittedForm,
    carried: dict[str, str],
) -> str:
    material: dict[str, Any] = vars(form.choices()) | {
        "sources": carried | await _uploaded(form),
        "fast": bool(form.text("fast")),
    }
    if entry:
        run = RunRequest(ceremony=entry.name, inputs=await _inputs(entry, form), **material)
    elif question := form.text("question"):
        rounds = form.number("rounds", int)
        deliberation = DeliberationRequest(
            question=question,
            seats=form.number("seats", int),
            rounds=1 if rounds is None else rounds,
            options=form.items("options", "\n"),
            constraints=form.items("constraints", "\n"),
            criteria=form.items("criteria", "\n"),
            follow=form.text("follow"),
            **material,
        )
        run = site.admission.deliberation(deliberation)
    else:
        raise UsageError("the question is blank")
    return (await site.admission.submit(run, caller.person, key=_key(form, run))).id


def _key(form: SubmittedForm, request: Material) -> str | None:
    """A double click sends the same form twice, and must pay once."""
    nonce = form.text("nonce")
    return nonce and nonce + sha256(request.model_dump_json().encode()).hexdigest()


@router.get("/runs/{id}/revisit")
async def revisit_page(request: Request, _: Reader, __: Runner, site: Here, run: RunId) -> Response:
    return await _revisit_page(request, site, run)


async def _revisit_page(
    request: Request,
    site: Site,
    run: str,
    typed: dict[str, str] | None = None,
    refusal: Details | None = None,
) -> Response:
    record = await site.engine.trusted_record(run)
    return await render(
        request,
        "revisit.html",
        refusal,
        record=record,
        earlier=summary_of(record),
        typed=typed or {f"input.{name}": text for name, text in record.inputs.items()},
        nonce=secrets.token_hex(16),
        admission=site.admission,
    )


@router.post("/runs/{id}/revisit")
async def revisit(
    request: Request, _: Reader, caller: Runner, site: Here, run: RunId, form: Form
) -> Response:
    try:
        record = await site.engine.trusted_record(run)
        typed = {name: form.text(f"input.{name}") or "" for name in record.inputs}
        changes = RevisitRequest(
            inputs={
                name: it for name, it in typed.items() if it.split() != record.inputs[name].split()
            },
            without=[it.id for n, it in enumerate(record.sources) if form.text(f"without.{n}")],
            sources={**await _uploaded(form)},
            **vars(form.choices()),
        )
        key = _key(form, changes)
        started = await site.admission.submit(Revisiting(run, changes), caller.person, key=key)
    except (ConcilioError, ValidationError) as error:
        return await _revisit_page(request, site, run, form.typed, details_of(error))
    return see(f"/runs/{started.id}")


async def _uploaded(form: SubmittedForm) -> dict[str, UploadedFile]:
    """As on the command line a file's id is its stem, unless another has that too."""
    sources: dict[str, UploadedFile] = {}
    for filename, data in await form.files("sources"):
        name = next((n for n in (PurePath(filename).stem, filename) if n not in sources), None)
        if name is None:
            raise UsageError(f"two files are called {filename}", "Rename one of them.")
        sources[name] = UploadedFile(filename=filename, base64=b64encode(data).decode())
    return sources


async def _inputs(entry: RegisteredCeremony, form: SubmittedForm) -> dict[str, Any]:
    inputs = {}
    for wanted in Described.of(entry).inputs:
        parts = [form.text(f"input.{wanted.name}") or ""]
        for filename, data in await form.files(f"file.{wanted.name}"):
            parts.append(await asyncio.to_thread(text_of, data, filename))
        inputs[wanted.name] = "\n\n".join(filter(None, parts))
        if wanted.required and not inputs[wanted.name]:
            raise UsageError(f"`{wanted.name}` is needed", "Type it in, or choose a file.")
    return inputs
