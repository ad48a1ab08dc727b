"""Errors as problem details (RFC 9457)."""

import logging
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from concilio import errors
from concilio.errors import BadCeremony, ConcilioError, Problem
from concilio.hosting.admission import Busy, KeyReused, NotGranted
from concilio.hosting.ceremony_registry import NoSuchCeremony
from concilio.server.callers import Unauthenticated
from concilio.text.strings import excerpt, fix_surrogates

log = logging.getLogger("concilio")
MEDIA_TYPE = "application/problem+json"
PROBLEMS_SHOWN = 20


class ForeignHost(ConcilioError):
    """The request was addressed to a name that is not ours."""


class ForeignOrigin(ConcilioError):
    """Another site's page sent the request."""


KINDS: dict[type[ConcilioError], tuple[int, str]] = {
    Unauthenticated: (401, "unauthenticated"),
    NotGranted: (403, "not_granted"),
    ForeignOrigin: (403, "foreign_origin"),
    errors.Forbidden: (403, "forbidden"),
    errors.NoSuchRun: (404, "no_such_run"),
    NoSuchCeremony: (404, "no_such_ceremony"),
    errors.Conflict: (409, "conflict"),
    errors.Damaged: (409, "damaged"),
    errors.Untrusted: (409, "untrusted"),
    ForeignHost: (421, "foreign_host"),
    BadCeremony: (422, "bad_ceremony"),
    KeyReused: (422, "key_reused"),
    errors.UsageError: (422, "bad_request"),
    Busy: (429, "queue_full"),
    errors.StoreError: (503, "store_unavailable"),
}
"""The first that matches counts."""
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}


class Details(BaseModel):
    """What went wrong, and what to do about it."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="For programs to tell errors of one status apart.")
    detail: str
    fix: str = ""
    problems: list[Problem] = Field(default=[], description="Each mistake, with its place.")
    headers: dict[str, str] = Field(default={}, exclude=True)

    def response(self) -> Response:
        body = self.model_dump_json(exclude_none=True)
        return Response(body, self.status, self.headers, MEDIA_TYPE)


def details_of(error: Exception) -> Details:
    problems: list[Problem] = []
    fix, headers = "", {}
    if kind := next((k for cls, k in KINDS.items() if isinstance(error, cls)), None):
        assert isinstance(error, ConcilioError)
        (status, code), detail, fix = kind, error.message, error.remote_fix
        problems = list(error.problems) if isinstance(error, BadCeremony) else []
    elif isinstance(error, RequestValidationError | ValidationError):
        problems = [
            Problem(tuple(_place(part) for part in e["loc"]), fix_surrogates(e["msg"]))
            for e in error.errors()[:PROBLEMS_SHOWN]
        ]
        status, code = 422, "bad_request"
        if isinstance(getattr(error, "body", None), bytes):
            fix = "Send JSON, with Content-Type: application/json."
        detail = "\n".join(f"{'.'.join(map(str, p.at))}: {p.message}" for p in problems)
    elif isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, dict(error.headers or {})
        code = "too_large" if status == 413 else HTTPStatus(status).name.lower()
    else:
        log.error("a request failed", exc_info=error)
        status, code, detail = 500, "internal_error", "the server failed; its log says why"
    return Details(
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        detail=fix_surrogates(detail),
        fix=fix_surrogates(fix),
        problems=problems,
        headers=HEADERS.get(status, {}) | headers,
    )


def _place(part: str | int) -> str | int:
    return part if isinstance(part, int) else fix_surrogates(excerpt(part, 80))
