"""What a server's error means, and so whether another attempt can succeed."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from concilio.journal.values import FailureKind
from concilio.ports import ProviderError
from concilio.text.strings import excerpt, fix_surrogates

# An empty account answers 429 at OpenAI and 400 or 429 at Anthropic, so the body decides.
_NO_MONEY = re.compile(
    r"insufficient.(quota|balance|credits?|funds)|credit.balance|spend(ing)?.(limit|cap)"
    r"|usage.limits?|billing.(error|hard|not.active)|ServiceQuotaExceeded",
    re.IGNORECASE,
)
_DAILY = re.compile(r"per.?day|daily|limit: 0\b", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|too many (input )?tokens(?!, please)"
    r"|request.too.large|input token count.{0,40}exceeds",
    re.IGNORECASE,
)
_CUT_OFF = re.compile(r"output limit was reached", re.IGNORECASE)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|not a valid) model|model.{0,200}(not found|does not exist"
    r"|decommissioned|retired)|model identifier is invalid|on-demand throughput",
    re.IGNORECASE,
)
_RETRY_DELAY = re.compile(r"""retryDelay['"]: ?['"](\d+(?:\.\d+)?)s""")
# An error inside a 200, or in the middle of a stream, has only its type to go by.
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


@dataclass(frozen=True)
class SettingNames:
    """What the operator would change to mend each kind of failure at one endpoint."""

    key: str = "the key"
    url: str = "its address"
    context: str = "the server's context"

    def remedy(self, kind: FailureKind) -> str:
        return {
            "unauthorized": f"Check {self.key}.",
            "out_of_quota": "Add credit or raise the account's limit.",
            "unknown_model": f"Check the model's name, and {self.url}.",
            "context": f"Shorten it, raise {self.context}, or use another model.",
            "truncated": "Raise the endpoint's `max_tokens`, or lower its `effort`.",
            "bad_request": f"Check the endpoint's settings, and {self.url}.",
            "refused": "Reword the task, or try another model.",
            "rate_limited": "Try again later, or lower the endpoint's `concurrency`.",
            "unreachable": f"Start the server, or check {self.url}.",
        }.get(kind, "Check that the server is healthy, or name a `fallback` model.")

    def error(self, kind: FailureKind, cause: str, *, free: bool = False) -> ProviderError:
        return ProviderError(kind, cause, self.remedy(kind), free=free)

    def untrusted(self, place: str, reason: object) -> ProviderError:
        cause = f"the certificate of {place} is not trusted: {reason}"
        fix = "If it is from your own authority, name that one's PEM file in SSL_CERT_FILE."
        return ProviderError("unauthorized", cause, f"{fix} Else check {self.url}.", free=True)


def proxy_refusal(status: int) -> ProviderError:
    if status == 407:
        fix = "Give them in HTTPS_PROXY or HTTP_PROXY, as http://USER:PASSWORD@HOST:PORT."
        return ProviderError("unauthorized", "the proxy wants a name and password", fix, free=True)
    fix = "Have the proxy allow that host, or list the host in NO_PROXY."
    return ProviderError("unreachable", f"the proxy answered {status}", fix)


class Rejected(ProviderError):
    """The server answered with an error."""

    def __init__(
        self, place: str, status: int, body: str, headers: Mapping[str, str], names: SettingNames
    ) -> None:
        self.error = error_in(body)
        self.said = message_of(self.error)
        text = str(self.error)[:4000]
        delay = _RETRY_DELAY.search(text)
        wait = float(delay[1]) if delay else wait_in(headers)
        kind = kind_of(status, self.error, wait)
        remedy = names.remedy(kind)
        if kind == "out_of_quota" and _DAILY.search(text):
            remedy = "Resume it once the day's quota is renewed, or raise that quota."
        elif kind == "context" and "per min" in text:
            remedy = "It alone is over the account's limit a minute. Shorten it, or raise that."
        cause = f"{place} answered {status}: {fix_surrogates(excerpt(self.said, 400))}"
        super().__init__(kind, cause, remedy, status=status, wait=wait)


def error_in(body: str) -> dict[str, Any]:
    """The error object, wherever this server puts it."""
    try:
        found = json.loads(body)
    except ValueError, RecursionError:
        return {"message": re.sub(r"<[^<>]*>", " ", body[:2000])}
    found = found[0] if isinstance(found, list) and found else found  # Gemini sends a list.
    found = found.get("error") or found.get("Error") or found if isinstance(found, dict) else found
    return found if isinstance(found, dict) else {"message": str(found)}


def message_of(error: Mapping[str, Any]) -> str:
    said = str(error.get("message") or error.get("Message") or error.get("detail") or dict(error))
    match error:
        case {"metadata": {"raw": str(raw)}}:  # OpenRouter passes its host's own error on.
            return f"{said}: {message_of(error_in(raw))}"[:4000]
    return said[:4000]


def kind_of(status: int, error: Mapping[str, Any], wait: float | None) -> FailureKind:
    text = str(error)[:4000]
    if status == 200:
        code = error.get("code")
        status = code if type(code) is int else _STATUS_OF_TYPE.get(str(error.get("type")), 500)
    # Gemini names a short wait even when it is the day's quota that is spent.
    spent_for_today = status == 429 and _DAILY.search(text) and (wait is None or "uota" in text)
    if _NO_MONEY.search(text) or spent_for_today or (status == 402 and wait is None):
        return "out_of_quota"
    if status == 413 or _TOO_LONG.search(text):
        return "context"
    if status in (402, 429):
        return "rate_limited"
    if _CUT_OFF.search(text):
        return "truncated"
    if status in (408, 409, 424) or status >= 500:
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


def cut_short() -> ProviderError:
    return ProviderError("transport", "the reply broke off", "Check that the server is healthy.")


def try_again(error: ProviderError) -> ProviderError:
    """The same error, now that its cause is mended: it is retried at once."""
    error.failure, error.wait = error.failure.model_copy(update={"kind": "unsupported"}), None
    return error
