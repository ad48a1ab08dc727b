"""HTTP to one endpoint. The key goes there and nowhere else, and is masked in what comes back."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from msgspec.json import encode
from yarl import URL

from concilio.journal.values import FailureKind
from concilio.ports import ProviderError
from concilio.providers import faults
from concilio.text.strings import masked

Json = dict[str, Any]
Decode = Callable[[str], Json]
MAX_REPLY_BYTES = 64 * 2**20
CONNECT_TIMEOUT = 15

_ESCAPES = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
"""A backslash or a pair of surrogates, which are kept; or one surrogate alone."""


class Rejected(ProviderError):
    """The server answered with an error."""

    detail: str = ""


class HttpClient:
    def __init__(
        self,
        url: str,
        key: str | None = None,
        *,
        key_header: str | None = None,
        key_setting: str = "the key",
        url_setting: str = "its address",
        context_setting: str = "the server's context",
    ) -> None:
        self._url, self._key = URL(url), key
        self._key_setting, self._url_setting = key_setting, url_setting
        self._context_setting = context_setting
        self._headers = {"content-type": "application/json", "user-agent": "concilio"}
        if key:
            self._headers[key_header or "authorization"] = key if key_header else f"Bearer {key}"
        host = self._url.host or ""
        direct = host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host)
        self._proxy = None if direct else getproxies().get(self._url.scheme)
        self._session: aiohttp.ClientSession | None = None
        self._has_answered = False
        self._address = cache(lambda path: URL(url).joinpath(path).with_query(URL(url).query))

    @asynccontextmanager
    async def post(
        self, path: str, body: Json, headers: Mapping[str, str], decode: Decode
    ) -> AsyncIterator[AsyncIterator[Json]]:
        """The reply's JSON values: one for a plain body, one for each event of a stream."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=self._headers,
        )
        try:
            async with self._session.post(
                self._address(path),
                data=aiohttp.BytesPayload(encode(body), content_type="application/json"),
                headers=headers,
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                self._has_answered = True
                yield self._values(response, decode)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            kind: FailureKind = "transport" if self._has_answered else "unreachable"
            raise self._error(kind, f"cannot connect to {self._url.origin()}: {reason}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise self._error(
                "transport", f"the connection broke ({type(error).__name__})"
            ) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            cause = f"{self._url.origin()} sent something that is not a model's reply"
            raise self._error("malformed_body", cause) from None

    async def _values(
        self, response: aiohttp.ClientResponse, decode: Decode
    ) -> AsyncIterator[Json]:
        streamed = response.status == 200 and response.content_type == "text/event-stream"
        pending, size = bytearray(), 0
        async for chunk in response.content.iter_any():
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise ValueError("the reply is too large")
            pending += chunk
            if streamed and b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
                    if data and data != b"[DONE]":
                        yield self._value(response, data, decode)
        if not streamed:
            yield self._value(response, pending, decode)

    def _value(self, response: aiohttp.ClientResponse, data: bytearray, decode: Decode) -> Json:
        text = data.decode(errors="replace")
        if "\\u" in text:  # Half an emoji is no reason to lose a reply.
            text = _ESCAPES.sub(lambda found: found[1] or "\ufffd", text)
        if response.status == 200 and not (value := decode(text)).get("error"):
            return value
        error = faults.error_in(self._hidden(text))
        wait = faults.wait_in(response.headers)
        kind = faults.kind_of(response.status, error, wait)
        cause = f"{self._url.origin()} answered {response.status}: {faults.message_of(error)}"
        rejected = Rejected(kind, cause, self._remedy(kind), status=response.status, wait=wait)
        rejected.detail = str(error)[:4000]
        raise rejected

    def _hidden(self, error: str) -> str:
        """An error may echo a key of any length, as a word of its own."""
        if not self._key:
            return error
        return re.sub(
            rf"(?<![\w-]){re.escape(self._key)}(?![\w-])", "[key]", masked(error, [self._key])
        )

    def _error(self, kind: FailureKind, cause: str) -> ProviderError:
        return ProviderError(kind, cause, self._remedy(kind))

    def _remedy(self, kind: FailureKind) -> str:
        return {
            "unauthorized": f"Check {self._key_setting}.",
            "out_of_quota": "Add credit or raise the account's limit.",
            "unknown_model": f"Check the model's name, and {self._url_setting}.",
            "context": f"Shorten it, raise {self._context_setting}, or use another model.",
            "bad_request": f"Check the endpoint's settings, and {self._url_setting}.",
            "refused": "Reword the task, or try another model.",
            "rate_limited": "Try again later, or lower the endpoint's `concurrency`.",
            "unreachable": f"Start the server, or check {self._url_setting}.",
        }.get(kind, "Check that the server is healthy, or name a `fallback` model.")

    async def close(self) -> None:
        if self._session:
            await self._session.close()
