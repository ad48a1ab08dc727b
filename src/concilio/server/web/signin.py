"""Signing in with a token."""

import re

from fastapi import APIRouter, Request, Response

from concilio.errors import ConcilioError
from concilio.server.callers import COOKIE, SESSION_SECONDS
from concilio.server.problems import details_of
from concilio.server.site import Here, Reader
from concilio.server.web.forms import Form
from concilio.server.web.frame import render, see

router = APIRouter()


def _here(path: str | None) -> str:
    """A link that says where to go afterwards must not lead to another site."""
    return path if path and re.fullmatch(r"/(?![/\\])[ -~]*", path) else "/"


@router.get("/login")
async def sign_in_page(request: Request, next: str = "/", unsent: str = "") -> Response:
    if request.state.caller:
        return see(_here(next))
    return await render(request, "login.html", next=_here(next), unsent=unsent)


@router.post("/login")
async def sign_in(request: Request, site: Here, form: Form) -> Response:
    onward = _here(form.text("next"))
    try:
        session = site.callers.sign_in(form.text("token") or "")
    except ConcilioError as error:
        return await render(request, "login.html", details_of(error), next=onward, unsent="")
    # Behind a proxy that we were not told of, only the browser knows that it speaks TLS.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response = see(onward)
    response.set_cookie(COOKIE, session, SESSION_SECONDS, secure=secure, httponly=True)
    return response


@router.get("/session")
async def session(_: Reader) -> Response:
    """A page asks this before it sends a form, so that an ended session loses nothing."""
    return Response(status_code=204)


@router.post("/logout")
async def sign_out(request: Request, _: Reader, site: Here) -> Response:
    await site.callers.sign_out(request)
    response = see("/login")
    response.delete_cookie(COOKIE)
    return response
