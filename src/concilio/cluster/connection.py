"""The connection to NATS, opened on demand and again after it is lost.

The client's own reconnecting is off. It would buffer messages during an outage, when callers need
an error at once, and it would not notice a server that restarted without its streams.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import Header
from nats.js.errors import NoStreamResponseError, NotFoundError, ServiceUnavailableError

from concilio.cluster.nats_address import NatsAddress
from concilio.cluster.streams import STREAMS
from concilio.errors import ConcilioError, UsageError

PAUSE = 0.5
"""Seconds after a failed connection during which callers get its error and no new attempt."""
FAULTS = (errors.Error, OSError, TimeoutError)
REMEDIES = {
    "authorization": "Check the login in CONCILIO_NATS_URL, or CONCILIO_NATS_CREDENTIALS.",
    "permissions": "docs/messages.md lists the subjects that this user needs.",
    "certificate": "Check CONCILIO_NATS_CA, CONCILIO_NATS_CERT and CONCILIO_NATS_KEY.",
    "secure connection": "The server must offer TLS, since it was asked for.",
    "replicas": "Set CONCILIO_NATS_REPLICAS to no more than the number of servers.",
    "overlap": "Another stream keeps subjects under `concilio.`. Use an account without it.",
    "jetstream": "Start the server with JetStream, and enable it for this account.",
}


class BusError(ConcilioError):
    """NATS could not be used. Whatever was to be sent is still in the store."""


class _Client(Client):
    """Works around two kinds of poison message, which nats-py 2.17 never delivers.

    A subject that is not UTF-8 kills its read loop, and it mistakes a sender's `Status` header for
    the server's. No public hook runs early enough, hence its bound in pyproject.toml.
    """

    def _build_message(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: dict[str, str] | None
    ) -> Msg:
        if headers and reply.startswith(b"$JS.ACK."):
            headers.pop(Header.STATUS, None)
        subject = subject.decode(errors="replace").encode()
        message: Msg = super()._build_message(sid, subject, reply, data, headers)
        return message


class NatsConnection:
    def __init__(self, locate: Callable[[], NatsAddress], replicas: int) -> None:
        """`locate` is called for each connection, so that certificates can be renewed in place."""
        self._locate, self._address, self._replicas = locate, locate(), replicas
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._failed: tuple[float, BusError] | None = None
        self._reported: Exception | None = None

    @property
    def up(self) -> bool:
        return self._client is not None and self._client.is_connected

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Client]:
        client = await self.client()
        try:
            yield client
        except FAULTS as error:
            if isinstance(error, NoStreamResponseError | NotFoundError):
                await _close(client)  # Reconnecting creates any missing stream.
            raise self._explain(error) from error

    async def client(self) -> Client:
        async with self._connecting:
            if self._client and self._client.is_connected:
                return self._client
            if self._failed and time.monotonic() < self._failed[0]:
                raise self._failed[1].with_traceback(None)
            try:
                self._address = self._locate()
            except UsageError as error:
                raise BusError(error.message, error.fix) from None
            client, self._reported = _Client(), None
            try:
                await self._connect(client)
            except BaseException as error:
                await _close(client)
                if not isinstance(error, FAULTS):
                    raise
                self._failed = time.monotonic() + PAUSE, self._explain(error)
                raise self._failed[1] from error
            self._client = client
            return client

    async def _connect(self, client: Client) -> None:
        await client.connect(
            self._address.servers,
            name="concilio",
            error_cb=self._report,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=3,
            ping_interval=5,
            **self._address.options,
        )
        jetstream = client.jetstream()
        for stream in STREAMS:
            try:
                # An existing stream is left alone: the operator may have changed its limits.
                await jetstream.stream_info(str(stream.name))
            except NotFoundError:
                await jetstream.add_stream(stream, num_replicas=self._replicas)

    async def _report(self, error: Exception) -> None:
        self._reported = error

    def _explain(self, error: Exception) -> BusError:
        # The client raises these two in place of the cause, which goes only to `error_cb`.
        vague = isinstance(error, errors.NoServersError | TimeoutError)
        cause, self._reported = (self._reported or error) if vague else error, None
        said = getattr(cause, "description", None) or str(cause).removeprefix("nats: ")
        if isinstance(cause, ServiceUnavailableError) and not cause.description:
            said = "JetStream does not answer"
        remedy = next((fix for sign, fix in REMEDIES.items() if sign in said.lower()), None)
        if "tls" in self._address.options and not isinstance(cause, ConnectionRefusedError):
            # Under TLS 1.3, a server may reject our certificate by just disconnecting.
            remedy = remedy or REMEDIES["certificate"]
        return BusError(
            f"NATS at {self._address} cannot be used: {said or 'it does not answer'}",
            remedy or "Check that the server is up, and that CONCILIO_NATS_URL names it.",
        )

    async def close(self) -> None:
        if self._client and self._client.is_connected:
            with suppress(*FAULTS):
                await self._client.flush(1)
            await _close(self._client)


async def _close(client: Client) -> None:
    with suppress(*FAULTS):
        await asyncio.wait_for(client.close(), 1)
