"""Checks on every request before its body is read: Host, Origin, authentication and size."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from concilio.server.callers import Unauthenticated
from concilio.server.priority import reading
from concilio.server.problems import ForeignHost, ForeignOrigin
from concilio.server.site import Site
from concilio.text.strings import excerpt

PROBES = ("/healthz", "/readyz")
"""Exempt from the checks, since health probes send no token and any `Host`."""
PUBLIC_PATHS = ("/login", "/static/")
ANONYMOUS_BODY_LIMIT = 4096
FORMS_WITH_FILES = re.compile(r"/new(/[^/]+)?|/runs/[^/]+/revisit")
FORM_ALLOWANCE = 3
"""Those forms apply the size limit themselves, to what they hold, so that one that is too large
can come back. Their bodies may be this many times the limit, as kept files travel in base64."""
HEADERS = {
    b"content-security-policy": b"default-src 'none'; style-src 'self'; "
    b"script-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'; "
    b"base-uri 'none'; frame-ancestors 'none'",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class Middleware:
    """Every path needs a token unless it is listed above, so a new route is closed by default."""

    def __init__(
        self, app: ASGIApp, site: Site, refuse: Callable[[Request, Exception], Response]
    ) -> None:
        self._app, self._site, self._refuse = app, site, refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, started, priority = Request(scope), False, ExitStack()

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                priority.close()  # An event stream may now last for hours.
                given = list(message.get("headers", ()))
                names = {name for name, _ in given}
                message["headers"] = given + [h for h in HEADERS.items() if h[0] not in names]
            await send(message)

        try:
            limit = ANONYMOUS_BODY_LIMIT if scope["path"] in PROBES else await self._admit(request)
            most = limit * (FORM_ALLOWANCE if FORMS_WITH_FILES.fullmatch(scope["path"]) else 1)
            length = request.headers.get("content-length", "")
            if length.isdecimal() and int(length) > most:
                raise _too_large(limit)
            with priority:
                if request.method == "GET":
                    priority.enter_context(reading())
                await self._app(scope, _limited(receive, most, limit), send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if started:
                raise
            await self._refuse(request, error)(scope, receive, send_with_headers)

    async def _admit(self, request: Request) -> int:
        """Check and authenticate the request, and return the caller's body size limit."""
        site, headers = self._site, request.headers
        if not site.address.answers_to(host := headers.get("host", "")):
            raise ForeignHost(
                f"this server does not answer to the name `{excerpt(host, 100)}`",
                "The operator can add it to CONCILIO_ALLOWED_HOSTS.",
            )
        if _is_cross_site(request, host):
            raise ForeignOrigin("another site's page sent this request")
        request.state.caller = caller = await site.callers.of(request)
        if caller is None and not request.scope["path"].startswith(PUBLIC_PATHS):
            fix = "Send `Authorization: Bearer TOKEN`. `concilio token create` makes one."
            raise Unauthenticated("this needs a valid token", fix)
        return site.admission.policy.max_body_bytes if caller else ANONYMOUS_BODY_LIMIT


def _is_cross_site(request: Request, host: str) -> bool:
    """The CSRF check: whether another site sent this request, other than by a plain link."""
    if origin := request.headers.get("origin"):
        try:
            return urlsplit(origin).netloc.lower() != host.lower()
        except ValueError:
            return True
    elsewhere = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    link = request.method == "GET" and request.headers.get("sec-fetch-mode") == "navigate"
    return elsewhere and not link


def _limited(receive: Receive, most: int, limit: int) -> Receive:
    """A chunked body states no length, so it is counted as it comes."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > most:
            raise _too_large(limit)
        return message

    return counted


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"the request is larger than the limit of {limit:,} bytes")
