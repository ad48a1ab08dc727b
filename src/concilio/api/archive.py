"""Stored runs: reading them, and the acts on them that need no model."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property
from os import PathLike, fspath
from types import TracebackType
from typing import Self, TypeVar

from concilio.api.wiring import open_signer, open_store
from concilio.engine import people
from concilio.engine.journal_writer import notify_watchers
from concilio.journal.journal import Batch, Journal, Signer, Stored
from concilio.journal.record import Record
from concilio.journal.summary import Query, Summary
from concilio.journal.values import Person
from concilio.ports import Store, Watcher
from concilio.settings import Settings
from concilio.text.strings import masked

A = TypeVar("A", bound="Archive")
T = TypeVar("T")


def record_in(stored: Stored) -> Record:
    record = Journal.open(stored).record
    if record.status == "running" and not stored.attended:
        record.status = "interrupted"
    return record


class Archive:
    """Wherever it takes a run, that is an id, a unique prefix of one, or `last`."""

    def __init__(
        self, store: str | PathLike[str] | Store | None = None, *, settings: Settings | None = None
    ) -> None:
        self.settings = settings or Settings.load()
        store = store or self.settings.store
        self.store = open_store(fspath(store)) if isinstance(store, str | PathLike) else store
        self.watchers: list[Watcher] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        await self.store.close()

    @cached_property
    def signer(self) -> Signer:
        return open_signer(self.settings.signing_key)

    async def stored(self, run: str) -> Stored:
        return await self.store.read(await self.store.find(run))

    async def record(self, run: str) -> Record:
        return await asyncio.to_thread(record_in, await self.stored(run))

    async def runs(self, query: Query | None = None) -> list[Summary]:
        return await self.store.summaries(query or Query())

    async def cancel(
        self, run: str, reason: str | None = None, *, by: str | Person | None = None
    ) -> Record:
        """End a run for good. Whoever drives it stops within a second."""
        who, signer = self.settings.person(by), self.signer
        reason = reason and masked(reason, self.settings.keys)
        return await self.amend(run, lambda journal, _: people.cancel(journal, signer, who, reason))

    async def amend(
        self, run: str, change: Callable[[Journal, bool], None], *, queue: bool = False
    ) -> Record:
        """Add events in one transaction, so that of two people who act at once only one does.

        `change` gets the journal and whether the run is attended.
        """
        made: list[tuple[Journal, Batch]] = []

        def decide(stored: Stored) -> Batch:
            journal = Journal.open(stored)
            change(journal, stored.attended)
            made.append((journal, batch := journal.take_batch()))
            return batch

        await self.store.amend(await self.store.find(run), decide, queue=queue)
        notify_watchers(self.watchers, *made[-1], left=True)
        return made[-1][0].record


def within(opened: Callable[[], A], work: Callable[[A], Awaitable[T]]) -> T:
    """Open an archive or an engine on a new event loop, work with it and close it."""
    results = []  # `asyncio.run` may take the `repr` of what it returns, and a record's is huge.

    async def main() -> None:
        async with opened() as archive:
            results.append(await work(archive))

    asyncio.run(main())
    return results[0]
