"""Publishing to the JetStream streams, and consuming from them."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, Header, StreamConfig
from nats.js.errors import APIError

from concilio.cluster.connection import BusError, NatsConnection
from concilio.cluster.streams import DEAD_LETTERS, PREFIX, TRIGGERS, WORK
from concilio.text.strings import excerpt

Observer = Callable[[str, float | None], None]
"""Called with each message's kind, and the seconds that publishing took or None if it failed."""

PULL_TIMEOUT = 1.0
"""Seconds that a pull request stays open, and so the longest that shutdown waits for one."""
IDLE_PULLS = 15
"""A deleted consumer looks like an idle one, so it is recreated after this many empty pulls."""
HEADER_ROOM = 8192


@dataclass(frozen=True, eq=False)
class Delivery:
    """A received message. Acks are best effort and never raise: a lost one means redelivery."""

    message: Msg
    connection: NatsConnection

    @property
    def times(self) -> int:
        return self.message.metadata.num_delivered

    async def done(self) -> None:
        await self._acknowledge(Msg.Ack.Ack)

    async def in_progress(self) -> None:
        await self._acknowledge(Msg.Ack.Progress)

    async def again(self, after: float = 0) -> None:
        delay = b" " + json.dumps({"delay": int(after * 1e9)}).encode() if after else b""
        await self._acknowledge(Msg.Ack.Nak + delay)

    async def _acknowledge(self, ack: bytes) -> None:
        # Not through the message's own methods, whose connection may have been replaced.
        with suppress(BusError):
            async with self.connection.use() as client:
                await client.publish(self.message.reply, ack)


class Inbox:
    """A consumer that replicas share: each message goes to one of them at a time."""

    def __init__(
        self, connection: NatsConnection, stream: StreamConfig, consumer: ConsumerConfig
    ) -> None:
        self._connection, self._stream = connection, str(stream.name)
        self._consumer = consumer.evolve(ack_policy=AckPolicy.EXPLICIT)
        self._bound: tuple[Client, JetStreamContext.PullSubscription] | None = None
        self._idle = 0

    async def next(self) -> Delivery | None:
        """Pull one message, so that replicas with spare capacity take turns. None on timeout."""
        async with self._connection.use() as client:
            jetstream, name = client.jetstream(), self._consumer.durable_name
            fresh = self._bound is None or self._bound[0] is not client
            if fresh or self._idle >= IDLE_PULLS:
                await jetstream.add_consumer(self._stream, self._consumer)
                self._idle = 0
            if fresh or self._bound is None:
                self._bound = client, await jetstream.pull_subscribe_bind(name, self._stream)
            try:
                [message] = await self._bound[1].fetch(1, PULL_TIMEOUT)
            except TimeoutError:
                self._idle += 1
                return None
            except APIError:
                self._idle = IDLE_PULLS
                raise
        return Delivery(message, self._connection)


class Bus:
    def __init__(self, connection: NatsConnection, observe: Observer) -> None:
        self.connection, self._observe = connection, observe

    def work(self, ack_wait: float) -> Inbox:
        # Each worker limits its own unacknowledged messages, so the consumer sets no limit.
        consumer = ConsumerConfig(durable_name="workers", ack_wait=ack_wait, max_ack_pending=-1)
        return Inbox(self.connection, WORK, consumer)

    def triggers(self, ack_wait: float) -> Inbox:
        return Inbox(
            self.connection, TRIGGERS, ConsumerConfig(durable_name="servers", ack_wait=ack_wait)
        )

    async def offer(self, run: str) -> bool:
        """Put a run on the work queue. False if it was there already."""
        return await self._publish("work", f"{PREFIX}work.{run}", b"", None)

    async def publish_event(self, kind: str, event_id: str, body: bytes, traceparent: str) -> None:
        headers = {Header.MSG_ID.value: event_id, "traceparent": traceparent}
        await self._publish(kind, PREFIX + kind, body, headers)

    async def dead_letter(self, delivery: Delivery, reason: str) -> None:
        """Move a message unchanged to the dead-letter stream, so it can be fixed and resent."""
        message, place = delivery.message, delivery.message.metadata
        room = max(0, (await self.connection.client()).max_payload - HEADER_ROOM)
        headers = {
            Header.MSG_ID.value: f"{place.sequence.stream}:{place.timestamp.timestamp()}",
            "Concilio-Reason": excerpt(reason, 1000),
            "Concilio-Subject": excerpt(message.subject, 250),
        } | ({"Concilio-Truncated": "true"} if len(message.data) > room else {})
        await self._publish("dead_letter", DEAD_LETTERS, message.data[:room], headers)
        await delivery.done()

    async def _publish(
        self, kind: str, subject: str, body: bytes, headers: Mapping[str, str] | None
    ) -> bool:
        began, new = time.monotonic(), True
        try:
            async with self.connection.use() as client:
                try:
                    await client.jetstream().publish(subject, body, headers=dict(headers or {}))
                except APIError as error:
                    if "maximum messages per subject" not in str(error.description):
                        raise
                    new = False
        except BusError:
            self._observe(kind, None)
            raise
        self._observe(kind, time.monotonic() - began)
        return new


def run_in(delivery: Delivery) -> str:
    return delivery.message.subject.rpartition(".")[2]
