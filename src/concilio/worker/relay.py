"""From the store to the bus: events that are not yet published, and runs that nobody drives."""

import asyncio

from pydantic_core import to_json

from concilio.bus.jetstream import Bus
from concilio.domain.chain import Chain
from concilio.ports import Store, Stored, Unpublished
from concilio.telemetry.facts import traceparent
from concilio.worker.messages import Message, messages

AT_ONCE = 8
FIRST_PAGE = 16


class Relay:
    """Every worker runs one, and none is in charge."""

    def __init__(self, store: Store, bus: Bus, lease: float) -> None:
        self._store, self._bus, self._lease = store, bus, lease

    async def publish(self) -> None:
        """Each run's messages go in order, and count as sent once JetStream has stored them."""
        await self._bus.link.client()  # Or we would keep runs from a worker that can reach it.
        while stretches := await self._store.outbox.take(AT_ONCE, self._lease):
            for fault in await asyncio.gather(*map(self._send, stretches), return_exceptions=True):
                if fault:
                    raise fault
            if len(stretches) < AT_ONCE:
                break

    async def _send(self, stretch: Unpublished) -> None:
        stored = await self._store.read(stretch.run)
        for message in await asyncio.to_thread(_messages, stored, stretch):
            event_id, body = message.body["event_id"], to_json(message.body)
            await self._bus.announce(message.kind, event_id, body, traceparent(stretch.run))
        await self._store.outbox.published(stretch)

    async def sweep(self) -> None:
        """Offer the runs whose message was never sent, or was lost.

        Most runs that nobody drives are in the queue already, so this goes from the oldest and
        only as far as it finds some that are not. Any other becomes the oldest in its turn.
        """
        seen, most = 0, FIRST_PAGE
        while runs := (await self._store.unattended(most))[seen:]:
            offered = [await self._bus.offer(run) for run in runs]
            if not any(offered):
                break
            seen, most = most, most * 4


def _messages(stored: Stored, stretch: Unpublished) -> list[Message]:
    events = Chain(stored.bodies, stored.texts).read(stored.bodies)
    return list(messages(events[: stretch.through], stretch.after))
