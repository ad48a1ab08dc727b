"""From the store to the bus: events that are not yet published, and runs that nobody drives."""

import asyncio
import logging
from collections.abc import Collection

from pydantic_core import to_json

from concilio.api.archive import Archive
from concilio.cluster.jetstream import Bus
from concilio.cluster.messages import Message, messages
from concilio.errors import ConcilioError, NoSuchRun
from concilio.journal.journal import Journal
from concilio.journal.stored import Stored
from concilio.ports import UnpublishedEvents
from concilio.telemetry.facts import traceparent

log = logging.getLogger("concilio.worker")
AT_ONCE = 8
FIRST_PAGE = 16


class Relay:
    """Publishes the store's outbox and requeues lost runs. Every worker runs one; none leads."""

    def __init__(self, archive: Archive, bus: Bus, lease: float) -> None:
        self._archive, self._store, self._bus, self._lease = archive, archive.store, bus, lease
        self._unreadable: set[str] = set()
        self._put_back: set[str] = set()

    async def publish(self) -> None:
        """Each run's messages go in order, and count as sent once JetStream has stored them."""
        await (
            self._bus.connection.client()
        )  # Connect before leasing events, so that we hold none while NATS is unreachable.
        while stretches := await self._store.outbox.take(AT_ONCE, self._lease):
            for fault in await asyncio.gather(*map(self._send, stretches), return_exceptions=True):
                if fault:
                    raise fault
            if len(stretches) < AT_ONCE:
                break

    async def _send(self, stretch: UnpublishedEvents) -> None:
        try:
            stored, trusted = await self._store.read(stretch.run), self._archive.trusted_keys
            news = await asyncio.to_thread(_messages, stored, stretch, trusted)
        except NoSuchRun:
            return
        except Exception as error:  # It is tried again after the lease, and others go meanwhile.
            if stretch.run not in self._unreadable:
                self._unreadable.add(stretch.run)
                log.warning(
                    "a run's events cannot be published: %s",
                    error,
                    extra={"run_id": stretch.run},
                    exc_info=not isinstance(error, ConcilioError),
                )
            return
        self._unreadable.discard(stretch.run)
        for message in news:
            event_id, body = message.body["event_id"], to_json(message.body)
            await self._bus.publish_event(message.kind, event_id, body, traceparent(stretch.run))
        await self._store.outbox.published(stretch)

    def put_back(self, run: str) -> None:
        """Note a run that was requeued without being driven, so that `sweep` looks past it."""
        self._put_back.add(run)

    async def sweep(self) -> None:
        """Offer the runs whose message was never sent, or was lost.

        Most runs that nobody drives are in the queue already, so this goes from the oldest and
        only as far as it finds some that are not. Any other becomes the oldest in its turn, unless
        it is behind runs that were put back.
        """
        seen: list[str] = []
        most = FIRST_PAGE
        while runs := (await self._store.unattended(most))[len(seen) :]:
            seen, most = seen + runs, most * 4
            offered = [await self._bus.offer(run) for run in runs]
            if not any(offered) and self._put_back.isdisjoint(runs):
                break
        self._put_back.intersection_update(seen)


def _messages(
    stored: Stored, stretch: UnpublishedEvents, trusted: Collection[str]
) -> list[Message]:
    journal = Journal.open(stored, trusted)
    journal.require_trust()  # Subscribers act on what they are told.
    return list(messages(journal.events[: stretch.through], stretch.after))
