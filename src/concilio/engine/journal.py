"""The journal of a run in hand: adding events, finding them again, and committing them."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar, cast

from concilio.domain import events as e
from concilio.domain.chain import Chain, seal_message
from concilio.domain.record import Call, Record
from concilio.domain.recorder import Recorder
from concilio.domain.summary import index_of
from concilio.domain.values import Person, RunStatus
from concilio.ports import Batch, Claim, Signer, Store, Stored, Watcher

Fact = TypeVar("Fact", bound=e.Keyed)
log = logging.getLogger("concilio")


class Journal:
    """A run's events, the record that they make, and those not yet handed to a store."""

    def __init__(self, chain: Chain, events: Sequence[e.Event]) -> None:
        start, *rest = events
        assert isinstance(start, e.RunStarted)
        self.chain = chain
        self.events: list[e.Event] = [start]
        self._recorder = Recorder(start)
        self._facts: dict[str, dict[tuple[type, str], e.Keyed]] = {}
        self._forgiven: dict[str, int] = {}
        self._unwritten: list[bytes] = []
        self._index_is_old = False
        for event in rest:
            self._apply(event)

    @classmethod
    def begin(cls, start: e.RunStarted) -> "Journal":
        journal = cls(Chain(), [start])
        journal._unwritten.append(journal.chain.write(start))
        journal._index_is_old = True
        return journal

    @classmethod
    def open(cls, stored: Stored) -> "Journal":
        chain = Chain(stored.bodies, stored.texts)
        return cls(chain, chain.read(stored.bodies))

    @property
    def record(self) -> Record:
        return self._recorder.record

    def add(self, event: e.Event) -> None:
        self._apply(event)
        self._unwritten.append(self.chain.write(event))
        if isinstance(event, e.StepEnded | e.Answered) or not isinstance(event, e.Keyed):
            self._index_is_old = True

    def stop(
        self, signer: Signer, status: RunStatus, reason: str | None = None, by: Person | None = None
    ) -> None:
        self.add(e.RunStopped(status=status, reason=reason, by=by))
        self.seal(signer)

    def seal(self, signer: Signer) -> None:
        count, head = self.chain.count, self.chain.head
        signature = signer.sign(seal_message(self.record.id, count, head))
        self.add(e.Sealed(count=count, head=head, signer=signer.public_key, signature=signature))

    def find(self, kind: type[Fact], key: str) -> Fact | None:
        return cast("Fact | None", self._facts.get(e.place_of(key), {}).get((kind, key)))

    def attempts(self, key: str) -> list[Call]:
        """The attempts under a key, without those that failed before its step was reopened."""
        return self._recorder.attempts.get(key, [])[self._forgiven.get(key, 0) :]

    @property
    def has_unwritten(self) -> bool:
        return bool(self._unwritten)

    def take_batch(self) -> Batch:
        bodies, self._unwritten = self._unwritten, []
        index = index_of(self.record) if self._index_is_old else None
        self._index_is_old = False
        first = self.chain.count - len(bodies) + 1
        return Batch(first, bodies, self.chain.texts.take_fresh(), index)

    def _apply(self, event: e.Event) -> None:
        self.events.append(event)
        self._recorder.apply(event)
        if isinstance(event, e.StepReopened):
            self._reopen(event.key)
        elif isinstance(event, e.Keyed) and not isinstance(event, e.CallStarted | e.CallEnded):
            self._facts.setdefault(event.place, {})[type(event), event.key] = event

    def _reopen(self, place: str) -> None:
        facts = self._facts[place]
        for name, fact in list(facts.items()):
            unchecked = isinstance(fact, e.Validated) and fact.passed is None
            if unchecked or isinstance(fact, e.GaveUp | e.Ranked | e.StepEnded):
                del facts[name]
        for key, attempts in self._recorder.attempts.items():
            if e.place_of(key) == place and attempts[-1].failure:
                self._forgiven[key] = len(attempts)


class Scribe:
    """Writes a claimed run's events in the background, and tells its watchers of each."""

    def __init__(
        self, journal: Journal, store: Store, claim: Claim, watchers: Sequence[Watcher]
    ) -> None:
        self.journal, self.claim = journal, claim
        self.failure: Exception | None = None
        self._store, self._watchers = store, watchers
        self._waiting: list[asyncio.Future[None]] = []
        self._writing: asyncio.Task[None] | None = None

    def add(self, event: e.Event) -> None:
        """Events added with no `await` between them are committed together or not at all."""
        self.journal.add(event)
        self.announce(1)
        self._write_soon()

    def announce(self, newest: int) -> None:
        events = self.journal.events
        for watcher in self._watchers:
            for end in range(len(events) - newest + 1, len(events) + 1):
                try:
                    watcher.seen(self.journal.record, events if newest == 1 else events[:end])
                except Exception:
                    log.exception("a watcher failed on run %s", self.claim.run)

    async def committed(self) -> None:
        """Wait until every event so far is stored. Nothing may leave the process before that."""
        if self._writing and not self.failure:
            self._waiting.append(stored := asyncio.get_running_loop().create_future())
            await stored
        if self.failure:
            raise self.failure

    async def stop(self, signer: Signer, status: RunStatus, reason: str | None) -> None:
        self.journal.stop(signer, status, reason)
        self.announce(2)
        self._write_soon()
        await self.committed()

    async def close(self) -> None:
        if self._writing:
            await asyncio.shield(self._writing)
        await self._store.release(self.claim)
        for watcher in self._watchers:
            try:
                watcher.left(self.journal.record)
            except Exception:
                log.exception("a watcher failed on run %s", self.claim.run)

    def _write_soon(self) -> None:
        if self._writing is None and self.failure is None:
            self._writing = asyncio.create_task(self._write())

    async def _write(self) -> None:
        while self._waiting or (self.journal.has_unwritten and not self.failure):
            waiting, self._waiting = self._waiting, []
            if self.journal.has_unwritten and not self.failure:
                batch = self.journal.take_batch()
                if isinstance(self.journal.events[-1], e.Sealed):
                    batch = replace(batch, last=True)
                try:
                    await self._store.append(self.claim, batch)
                except Exception as error:
                    self.failure = error
                    self.claim.lost.set()
            for stored in waiting:
                if not stored.done():
                    stored.set_result(None)
        self._writing = None
