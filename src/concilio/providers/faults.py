"""What a server's error means, and so whether another attempt can succeed."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from concilio.journal.values import FailureKind
from concilio.text.strings import excerpt, fix_surrogates

# An empty account answers 429 at OpenAI and 400 or 429 at Anthropic, so the body decides.
_NO_MONEY = re.compile(
    r"insufficient_quota|credit.balance|spend.limit|usage.limits?|billing_error", re.IGNORECASE
)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|prompt is too long|too many tokens|request_too_large",
    re.IGNORECASE,
)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|not a valid) model|model.{0,200}(not found|does not exist"
    r"|decommissioned|retired)",
    re.IGNORECASE,
)
# An error inside a 200, or in the middle of a stream, has only its type to go by.
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


def error_in(body: str) -> dict[str, Any]:
    """The error object, wherever this server puts it."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return {"message": re.sub(r"<[^<>]*>", " ", body[:2000])}
    found = found[0] if isinstance(found, list) and found else found  # Gemini sends a list.
    found = found.get("error") or found if isinstance(found, dict) else found
    return found if isinstance(found, dict) else {"message": str(found)}


def message_of(error: Mapping[str, Any]) -> str:
    return fix_surrogates(
        excerpt(str(error.get("message") or error.get("detail") or dict(error)), 400)
    )


def kind_of(status: int, error: Mapping[str, Any], wait: float | None) -> FailureKind:
    text = str(error)[:4000]
    if status == 200:
        code = error.get("code")
        status = code if type(code) is int else _STATUS_OF_TYPE.get(str(error.get("type")), 500)
    if _NO_MONEY.search(text) or (status == 402 and wait is None):
        return "out_of_quota"
    if status in (402, 429):
        return "rate_limited"
    if status == 413 or _TOO_LONG.search(text):
        return "context"
    if status in (408, 409) or status >= 500:
        return "upstream_error"
    if "content_filter" in text or "moderation" in text:
        return "refused"
    if status in (401, 403) or "API key not valid" in text:
        return "unauthorized"
    return "unknown_model" if status == 404 or _NO_MODEL.search(text) else "bad_request"


def wait_in(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks for: in milliseconds, in seconds, or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < float("inf"):
                return seconds
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
