"""What every page shares: the templates, the navigation, the assets and the error page."""

import asyncio
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader

from concilio.audit import approval, pages, progress
from concilio.audit.changes import abridged, extent
from concilio.audit.findings import share
from concilio.journal.phrases import step_name
from concilio.journal.record import Proposal, Step
from concilio.rules.versions import is_stuck
from concilio.server.problems import Details
from concilio.server.site import Site

router = APIRouter()


def _own(ending: str) -> str:
    """The files in `static` with that ending, joined in the order of their names."""
    found = (
        it for it in (files("concilio.server") / "static").iterdir() if it.name.endswith(ending)
    )
    return "".join(it.read_text("utf-8") for it in sorted(found, key=lambda it: it.name))


ASSETS = {
    "app.css": ("text/css", pages.STYLE + _own(".css")),
    "app.js": ("text/javascript", pages.SCRIPT + _own(".js")),
    "icon.svg": ("image/svg+xml", _own("icon.svg")),
}


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in ASSETS:
        raise HTTPException(404)
    media_type, text = ASSETS[name]
    return Response(text, headers={"Cache-Control": "max-age=86400"}, media_type=media_type)


def link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def _best_first(step: Step) -> list[Proposal]:
    return sorted(step.proposals, key=lambda p: (p.id != step.winner, -(p.score or 0)))


@cache
def _templates() -> Environment:
    templates = pages.environment(PackageLoader("concilio.server"))
    version = sha256(repr(ASSETS).encode()).hexdigest()[:12]
    templates.globals |= {"link": link, "share": share, "assets": version}
    templates.globals |= {"approval": approval, "progress": progress}
    templates.tests["stuck"] = is_stuck
    templates.filters |= {
        "step_name": step_name,
        "abridged": abridged,
        "extent": extent,
        "best_first": _best_first,
        "spaced": lambda name: name.replace("_", " ").replace("-", " "),
    }
    return templates


def _html(request: Request, template: str, status: int, context: dict[str, Any]) -> HTMLResponse:
    frame = {"caller": getattr(request.state, "caller", None), "waiting": 0, "refusal": None}
    return HTMLResponse(_templates().get_template(template).render(frame | context), status)


async def render(
    request: Request, template: str, refusal: Details | None = None, **context: Any
) -> HTMLResponse:
    """`refusal` is why the form on this page, which was just sent, was turned down."""
    site: Site = request.app.state.site
    waiting = await site.inbox.count(caller) if (caller := request.state.caller) else 0
    context |= {"waiting": waiting, "refusal": refusal}
    status = refusal.status if refusal else 200
    return await asyncio.to_thread(_html, request, template, status, context)


def see(path: str, **query: object) -> RedirectResponse:
    return RedirectResponse(link(path, **query), 303)


def error_page(request: Request, details: Details) -> Response:
    if details.status == 401:
        # A form that was sent leads back to the page that held it.
        sent = request.method != "GET"
        page = urlsplit(request.headers.get("referer", "/") if sent else str(request.url))
        back = page.path + (f"?{page.query}" if page.query else "")
        lost = sent and request.scope["path"] != "/logout"
        return see("/login", next=back if back != "/" else None, unsent=lost and "yes")
    response = _html(request, "error.html", details.status, {"details": details})
    response.headers.update(details.headers)
    return response
