"""Commits a claimed run's events in the background, and tells its watchers of each commit."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace

from concilio.journal import events as e
from concilio.journal.journal import Journal
from concilio.journal.signatures import Signer
from concilio.journal.stored import Batch
from concilio.journal.values import RunStatus
from concilio.ports import Claim, Store, Watcher

log = logging.getLogger("concilio")


def notify_watchers(
    watchers: Sequence[Watcher], journal: Journal, batch: Batch | None, *, left: bool
) -> None:
    """Tell watchers that `batch` was stored and, if `left`, that we no longer drive the run."""
    for watcher in watchers:
        try:
            if batch:
                new = range(batch.first - 1, batch.first - 1 + len(batch.bodies))
                watcher.stored(journal.record, journal.events, new)
            if left:
                watcher.left(journal.record)
        except Exception:
            log.exception("a watcher failed on run %s", journal.record.id)


class JournalWriter:
    def __init__(
        self,
        journal: Journal,
        store: Store,
        claim: Claim,
        signer: Signer,
        watchers: Sequence[Watcher],
    ) -> None:
        self.journal, self.claim = journal, claim
        self.failure: Exception | None = None
        self._store, self._signer, self._watchers = store, signer, watchers
        self._waiting: list[asyncio.Future[None]] = []
        self._writing: asyncio.Task[None] | None = None

    def add(self, event: e.Event) -> None:
        """Events added with no `await` between them are committed together or not at all."""
        self.journal.add(event)
        self._write_soon()

    async def committed(self) -> None:
        """Wait until every event so far is stored. Nothing may leave the process before that."""
        if self._writing and not self.failure:
            self._waiting.append(stored := asyncio.get_running_loop().create_future())
            await stored
        if self.failure:
            raise self.failure

    async def stop(self, status: RunStatus, reason: str | None) -> None:
        self.journal.stop(self._signer, status, reason)
        self._write_soon()
        await self.committed()

    async def close(self) -> None:
        try:
            if self._writing:
                await asyncio.shield(self._writing)
            await self._store.release(self.claim)
        finally:
            notify_watchers(self._watchers, self.journal, None, left=True)

    def _write_soon(self) -> None:
        if self._writing is None and self.failure is None:
            self._writing = asyncio.create_task(self._write())

    async def _write(self) -> None:
        while self._waiting or (self.journal.has_unwritten and not self.failure):
            waiting, self._waiting = self._waiting, []
            if self.journal.has_unwritten and not self.failure:
                batch = self.journal.take_batch(self._signer)
                if isinstance(self.journal.events[-1], e.Sealed):
                    batch = replace(batch, last=True)
                try:
                    await self._store.append(self.claim, batch)
                except Exception as error:
                    self.failure = error
                    self.claim.lost.set()
                else:
                    notify_watchers(self._watchers, self.journal, batch, left=False)
            for stored in waiting:
                if not stored.done():
                    stored.set_result(None)
        self._writing = None
