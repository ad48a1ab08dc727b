"""Stored runs: reading them, and the acts on them that need no model."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import cached_property
from os import PathLike, fspath
from types import TracebackType
from typing import Self

from concilio.api.wiring import open_store
from concilio.engine import people
from concilio.engine.journal_writer import notify_watchers
from concilio.errors import NoSuchRun, StoreError, Untrusted
from concilio.journal.journal import Journal
from concilio.journal.record import Record
from concilio.journal.signatures import Signer
from concilio.journal.stored import Batch, Stored
from concilio.journal.summary import Query, Summary, links_of, successor
from concilio.journal.values import Person
from concilio.ports import Store, Watcher
from concilio.settings import Settings
from concilio.stores.signing import KeyFile, public_keys
from concilio.text.secrets import without_credentials

log = logging.getLogger("concilio")
NEW_KEY = (
    "There was no signing key at %s, so a new one was made. The runs already stored go on only if "
    "the old key is put back, or its public key is in CONCILIO_TRUSTED_KEYS."
)


def record_in(stored: Stored, trusted: Collection[str] | None = None) -> Record:
    journal = Journal.open(stored, trusted)
    if journal.record.status == "running" and not stored.attended:
        journal.show_as_interrupted()
    journal.record.superseded_by = successor(stored.later)
    journal.record.followed_by = [it.later for it in stored.later if it.kind == "follows"]
    return journal.record


class Archive:
    """The stored runs. Wherever a method takes a run, that is an id, a prefix of one, or `last`.

    `store` is a SQLite file's path or a Postgres address, and by default `CONCILIO_STORE`.
    """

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
        """The signing key, which is made if there is none."""
        return KeyFile(self.settings.signing_key)

    async def load_signer(self) -> Signer:
        """The signing key, with a warning if it had to be made for a store that has runs."""
        path = self.settings.signing_key
        missing = "signer" not in vars(self) and not os.path.exists(path)
        signer, _ = self.signer, self._other_keys  # A mistake in either is found before any work.
        if missing and await self.runs(Query(limit=1)):
            log.warning(NEW_KEY, path)
        return signer

    @property
    def own_key(self) -> str | None:
        """The public half of the signing key. A reader needs none, and so none is made."""
        with suppress(StoreError):
            if "signer" in vars(self) or os.path.exists(self.settings.signing_key):
                return self.signer.public_key
        return None

    @cached_property
    def _other_keys(self) -> set[str]:
        return public_keys(self.settings.environment.get("CONCILIO_TRUSTED_KEYS", ""))

    @property
    def trusted_keys(self) -> set[str]:
        """The public keys whose runs may be acted on here."""
        return self._other_keys | ({own} if (own := self.own_key) else set())

    async def stored(self, run: str) -> Stored:
        return await self.store.read(await self.store.find(run))

    async def record(self, run: str) -> Record:
        """Raises `Untrusted` if the run is damaged. Its `attribution` says who wrote it."""
        return await asyncio.to_thread(record_in, await self.stored(run), self.trusted_keys)

    async def trusted_record(self, run: str) -> Record:
        """The record, if trusted keys wrote all of it. Use it for whatever a new run will copy."""
        journal = await asyncio.to_thread(
            Journal.open, stored := await self.stored(run), self.trusted_keys
        )
        journal.require_trust()
        journal.record.superseded_by = successor(stored.later)
        if journal.record.attribution != "trusted":
            message = f"run {journal.record.id[:8]} was adopted, so no other run may build on it"
            raise Untrusted(message, "Start a new run.")
        return journal.record

    async def linked(self, run: str) -> list[str]:
        """The stored runs that share text with this one, by any chain of links."""
        found = [await self.store.find(run)]
        for each in found:
            with suppress(NoSuchRun):
                stored = await self.store.read(each)
                others = [it.later for it in stored.later]
                with suppress(Untrusted):
                    others += [it.earlier for it in links_of(record_in(stored))]
                found += [it for it in dict.fromkeys(others) if it not in found]
        return [it for it in found[1:] if await self.store.count(it)]

    async def runs(self, query: Query | None = None) -> list[Summary]:
        return await self.store.summaries(query or Query())

    async def cancel(
        self, run: str, reason: str | None = None, *, by: str | Person | None = None
    ) -> Record:
        """End a run for good. Whoever drives it stops within a second."""
        who, signer = self.settings.person(by), await self.load_signer()
        reason = reason and without_credentials(reason, self.settings.keys)
        return await self.amend(run, lambda journal, _: people.cancel(journal, signer, who, reason))

    async def amend(
        self,
        run: str,
        change: Callable[[Journal, bool], None],
        *,
        queue: bool = False,
        adopting: bool = False,
    ) -> Record:
        """Add events in one transaction, so that of two people who act at once only one does.

        `change` gets the journal and whether the run is attended. Unless it is `adopting` the run,
        it is called only for one that is trusted.
        """
        signer, trusted = await self.load_signer(), self.trusted_keys
        made: list[tuple[Journal, Batch]] = []

        def decide(stored: Stored) -> Batch:
            journal = (Journal.open if adopting else Journal.take_up)(stored, trusted)
            change(journal, stored.attended)
            made.append((journal, batch := journal.take_batch(signer)))
            return batch

        await self.store.amend(await self.store.find(run), decide, queue=queue)
        notify_watchers(self.watchers, *made[-1], left=True)
        return made[-1][0].record


def within[A: "Archive", T](opened: Callable[[], A], work: Callable[[A], Awaitable[T]]) -> T:
    """Open an archive or an engine on a new event loop, work with it and close it."""
    results = []  # `asyncio.run` may take the `repr` of what it returns, and a record's is huge.

    async def main() -> None:
        async with opened() as archive:
            results.append(await work(archive))

    asyncio.run(main())
    return results[0]
