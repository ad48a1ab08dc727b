"""HTTP to one endpoint. The key goes there and nowhere else, and is masked in what comes back."""

import re
from collections.abc import AsyncGenerator, Callable, Mapping
from functools import cache
from typing import Any

import aiohttp
from msgspec import DecodeError, Struct, field, json
from yarl import URL

from concilio.journal.values import FailureKind
from concilio.ports import ProviderError
from concilio.providers.credentials import Key
from concilio.providers.faults import Rejected, SettingNames, proxy_refusal, try_again
from concilio.proxies import proxy_for

Json = dict[str, Any]
MAX_REPLY_BYTES = 64 * 2**20
CONNECT_TIMEOUT = 15
_STREAMS = {"text/event-stream": b"data:", "application/x-ndjson": b""}
"""Each kind of stream, and what starts those of its lines that hold a value."""
_ESCAPES = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
"""A backslash or a pair of surrogates, which are kept; or one surrogate alone."""


class Body(Struct, gc=False):
    """A value that a server sends. Its type is checked as it is read, so that an adapter's own
    bug can never pass for the server's."""

    error: Any = None
    last: bool = field(default=False, name="concilio:last")
    """Set here: it is a whole body, or stands for the mark that closes a stream."""


def _last[B: Body](value: B) -> B:
    value.last = True
    return value


class HttpClient:
    def __init__(
        self,
        url: str,
        key: Key,
        *,
        key_header: str | None = None,
        headers: Mapping[str, str] | None = None,
        names: SettingNames = SettingNames(),  # noqa: B008
    ) -> None:
        self._origin, self._key, self._key_header = str(URL(url).origin()), key, key_header
        self._names, self._headers = names, {"user-agent": "concilio", **(headers or {})}
        self._proxy = proxy_for(url, secret=bool(key or headers or URL(url).query))
        self._session: aiohttp.ClientSession | None = None
        self._has_answered = False

        @cache
        def address(path: str) -> URL:
            base = URL(url.partition("?")[0].rstrip("/"))
            base = base.parent if path.startswith("/") and base.name == "v1" else base
            return base.joinpath(path.lstrip("/")).with_query(URL(url).query)

        self._address = address

    async def request[B: Body](
        self,
        path: str,
        body: Json | None,
        decoder: json.Decoder[B],
        headers: Mapping[str, str] | None = None,
        alive: Callable[[int], None] | None = None,
    ) -> AsyncGenerator[B]:
        """The reply's values: one for a plain body, and one for each event of a stream.

        With no body it is a GET. A path that starts with a slash lies beside `/v1`, not under it.
        """
        # A session's own headers would also go to a proxy, in the clear, so it is given none.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        headers = {**(headers or {}), **self._headers}
        if key := await self._key.value():
            name = self._key_header
            headers[name or "authorization"] = key if name else f"Bearer {key}"
        data = body and aiohttp.BytesPayload(json.encode(body), content_type="application/json")
        try:
            async with self._session.request(
                "POST" if data else "GET",
                self._address(path),
                data=data or None,
                headers=headers,
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                self._has_answered = True
                start = _STREAMS.get(response.content_type) if response.status == 200 else None
                pending, size = bytearray(), 0
                async for chunk in response.content.iter_any():
                    if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                        raise self._malformed("is too large")
                    pending += chunk
                    if alive:
                        alive(0)
                    if start is not None and b"\n" in chunk:
                        *lines, pending = pending.split(b"\n")
                        for line in (
                            it[len(start) :].strip() for it in lines if it.startswith(start)
                        ):
                            if line == b"[DONE]":
                                yield _last(decoder.decode("{}"))
                            elif line:
                                yield self._value(response, line, decoder, key)
                if start is None:
                    yield _last(self._value(response, pending, decoder, key))
        except (aiohttp.ClientError, OSError) as error:
            raise self._explained(error) from None

    async def fetch[B: Body](self, path: str, body: Json | None, kind: type[B]) -> B | None:
        """The answer to a question about the server, or None if it has no such route."""
        try:
            [answer] = [it async for it in self.request(path, body, json.Decoder(kind))]
        except ProviderError as error:
            if error.failure.kind in ("transport", "unreachable", "rate_limited"):
                raise
            return None
        return answer

    def _value[B: Body](
        self,
        response: aiohttp.ClientResponse,
        data: bytearray,
        decoder: json.Decoder[B],
        key: str | None,
    ) -> B:
        text, status = data.decode(errors="replace"), response.status
        if "\\u" in text:  # Half an emoji is no reason to lose a reply.
            text = _ESCAPES.sub(lambda found: found[1] or "\ufffd", text)
        try:
            if status == 200 and not (value := decoder.decode(text)).error:
                self._key.accepted()
                return value
        except DecodeError, RecursionError:
            raise self._malformed("is not a model's reply") from None
        if status == 407:
            raise proxy_refusal(status)
        said = self._key.hidden_in(text)
        error = Rejected(self._origin, status, said, response.headers, self._names)
        raise try_again(error) if status == 401 and self._key.renew(key) else error

    def _malformed(self, what: str) -> ProviderError:
        return self._names.error("malformed_body", f"{self._origin} sent something that {what}")

    def _explained(self, error: Exception) -> ProviderError:
        match error:
            case aiohttp.ClientHttpProxyError():
                return proxy_refusal(error.status)
            case aiohttp.ClientConnectorCertificateError():
                reason = getattr(error.certificate_error, "verify_message", "it does not verify")
                return self._names.untrusted(self._origin, reason)
            case aiohttp.ClientProxyConnectionError():
                cause = f"cannot connect to the proxy at {error.host}:{error.port}"
                return ProviderError("unreachable", cause, "Check HTTPS_PROXY and HTTP_PROXY.")
            case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
                reason = getattr(error, "strerror", None) or type(error).__name__
                cause = f"cannot connect to {self._origin}: {reason}"
                kind: FailureKind = "transport" if self._has_answered else "unreachable"
                return self._names.error(kind, cause, free=True)
        return self._names.error("transport", f"the connection broke ({type(error).__name__})")

    async def close(self) -> None:
        if self._session:
            await self._session.close()
