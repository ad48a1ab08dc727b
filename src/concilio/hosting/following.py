"""Following a run from the store alone, so that it does not matter which process drives it."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from concilio.api.archive import Archive
from concilio.errors import ConcilioError, StoreError
from concilio.journal.events import Event
from concilio.journal.journal import Journal
from concilio.journal.record import Record
from concilio.journal.stored import Stored
from concilio.journal.values import GOING

LOOK_EVERY = 0.2
IDLE_SHARE = 4
"""After reading a journal a feed rests this many times as long, so a long run cannot hog us."""


@dataclass(frozen=True)
class Snapshot:
    record: Record
    events: Sequence[Event]

    @property
    def settled(self) -> bool:
        """Nothing more will happen unless someone acts."""
        return self.record.status not in GOING


def _snapshot(stored: Stored, trusted: Collection[str]) -> Snapshot:
    journal = Journal.open(stored, trusted)
    return Snapshot(journal.record, journal.events)


class Feed:
    """One run's latest state, read once for however many follow it."""

    def __init__(self, archive: Archive, run: str) -> None:
        self.followers = 0
        self._latest: Snapshot | None = None
        self._failure: ConcilioError | None = None
        self._moved, self.stirred = asyncio.Event(), asyncio.Event()
        self._archive, self._run = archive, run
        self.polling = asyncio.create_task(self._poll())

    async def beyond(self, seen: int, seconds: float) -> Snapshot | None:
        """The run once it has more than `seen` events, or None if that takes too long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (self._latest and len(self._latest.events) > seen):
                    if self._failure:
                        raise self._failure
                    await self._moved.wait()
                return self._latest
        return None

    async def _poll(self) -> None:
        store, known = self._archive.store, -1
        while not self._failure:
            began = time.monotonic()
            self.stirred.clear()
            try:
                if await store.count(self._run) != known:
                    stored, trusted = await store.read(self._run), self._archive.trusted_keys
                    self._latest = await asyncio.to_thread(_snapshot, stored, trusted)
                    known = len(self._latest.events)
            except ConcilioError as error:
                if not (isinstance(error, StoreError) and self._latest):  # Else it may come back.
                    self._failure = error
            self._moved.set()
            self._moved.clear()
            rest = min(5, max(LOOK_EVERY, (time.monotonic() - began) * IDLE_SHARE))
            with suppress(TimeoutError):
                async with asyncio.timeout(rest):
                    await self.stirred.wait()


class Feeds:
    """It watches the archive too, so that a run that stops in this process is seen at once."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._feeds: dict[str, Feed] = {}
        archive.watchers.append(self)

    def stored(self, record: Record, events: Sequence[Event], new: range) -> None:
        pass

    def left(self, record: Record) -> None:
        if feed := self._feeds.get(record.id):
            feed.stirred.set()

    @asynccontextmanager
    async def of(self, run: str) -> AsyncIterator[Feed]:
        feed = self._feeds.get(run) or self._feeds.setdefault(run, Feed(self._archive, run))
        feed.followers += 1
        try:
            yield feed
        finally:
            feed.followers -= 1
            if not feed.followers:
                self._feeds.pop(run).polling.cancel()
