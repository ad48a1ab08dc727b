"""A run's journal in memory: checking it, adding events, and looking them up by key."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain
from typing import cast

from concilio.errors import Damaged, Untrusted
from concilio.journal import events as e
from concilio.journal import integrity
from concilio.journal.chain import Chain
from concilio.journal.clock import Clock
from concilio.journal.keys import Key
from concilio.journal.record import Call, Record
from concilio.journal.recorder import Recorder
from concilio.journal.signatures import Signer, seal_message
from concilio.journal.stored import Batch, Stored
from concilio.journal.summary import Index, advanced, index_of
from concilio.journal.texts import Texts
from concilio.journal.values import FINISHED, Person, RunStatus
from concilio.text.strings import fix_surrogates, one_line

_STEPS = (e.StepEnded, e.Transitioned)
_ENDS = (e.StepEnded, e.RunStopped)
_CALLS = (e.CallStarted, e.CallEnded)


def damaged(run: str, fault: str) -> Damaged:
    fix = f"Restore it from a backup, or `concilio delete {run[:8]}`. `concilio verify` tells more."
    return Damaged(f"run {run[:8]} is damaged: {one_line(fix_surrogates(fault))}", fix)


class Journal:
    """A run's events, the record that they make, and those not yet handed to a store.

    Every stored run is read through `open`, and `take_batch` is the only way to add to one. So
    nothing is shown unchecked, and nothing is signed on top of what no trusted key wrote.
    """

    def __init__(self, chain: Chain, events: Sequence[e.Event]) -> None:
        start, *rest = events
        assert isinstance(start, e.RunStarted)
        self.chain, self.start = chain, start
        self.events: list[e.Event] = [start]
        self.unattributed: integrity.Stretch | None = None
        self._recorder, self._clock = Recorder(start), Clock()
        self.shared_opening = self._recorder.shared_opening
        self._facts: dict[type, dict[Key, e.Keyed]] = defaultdict(dict)
        self._forgiven: dict[str, int] = {}
        self._index: Index | None = None
        self._index_is_old = False
        for event in rest:
            self._apply(event)

    @classmethod
    def begin(cls, start: e.RunStarted) -> Journal:
        journal = cls(Chain(Texts()), [start])
        journal.chain.add(start)
        journal.record.attribution, journal._index_is_old = "trusted", True
        return journal

    @classmethod
    def open(cls, stored: Stored, trusted: Collection[str] | None = None) -> Journal:
        """Read a stored run, or raise `Damaged`. Without `trusted` keys it can only be read."""
        texts = Texts(stored.texts)
        try:
            for fault in chain(
                integrity.chain_faults(stored.bodies), integrity.text_faults(stored)
            ):
                raise Damaged(fault)
            events = integrity.read_events(stored, texts)
            authors = integrity.authors(stored, events)
            journal = cls(Chain(texts, stored.bodies), events)
        except Damaged as error:
            raise damaged(stored.id, error.message) from error
        except Untrusted:
            raise
        except Exception as error:  # Valid hashes do not mean valid events.
            raise damaged(stored.id, "its events do not make a run") from error
        journal.unattributed = integrity.first_unattributed(authors, events, trusted or ())
        if trusted is not None:
            record = journal.record
            record.attribution = "unattributed" if journal.unattributed else "adopted"
            if all(stretch.signer in trusted for stretch in authors):
                record.attribution = "trusted"
        return journal

    @classmethod
    def take_up(cls, stored: Stored, trusted: Collection[str]) -> Journal:
        """Open a run in order to add to it. It must have been read under the store's lock."""
        journal = cls.open(stored, trusted)
        journal.require_trust()
        if not journal.record.adoptions and integrity.unused_texts(stored):
            raise damaged(
                stored.id, f"its texts show that events after {len(stored.bodies)} were cut"
            )
        return journal

    def require_trust(self) -> None:
        """Raise `Untrusted` unless trusted keys wrote or adopted every event."""
        if not (stretch := self.unattributed):
            return
        run, ways = self.record.id[:8], []
        if stretch.signer:
            cause = f"its signature on {stretch} is by {stretch.signer}, which is not a trusted key"
            ways.append("If you know that key to be yours, add it to CONCILIO_TRUSTED_KEYS.")
        else:
            cause = f"nobody signed {stretch}, as when Concilio 0.1 left a run unfinished"
        if self.record.status not in FINISHED:
            ways.append(
                f"To answer for it yourself, read it (`concilio why {run} --full`) and then run "
                f"`concilio resume {run} --adopt`. To be rid of it, `concilio delete {run}`."
            )
        raise Untrusted(f"run {run} is not trusted: {cause}", "\n  ".join(ways))

    @property
    def record(self) -> Record:
        return self._recorder.record

    def add(self, event: e.Event) -> None:
        self._apply(event)
        self.chain.add(event)
        if isinstance(event, _STEPS):
            self._index_is_old = True
        elif isinstance(event, e.Answered) or not isinstance(event, e.Keyed):
            self._index, self._index_is_old = None, True

    def stop(
        self, signer: Signer, status: RunStatus, reason: str | None = None, by: Person | None = None
    ) -> None:
        self.add(e.RunStopped(status=status, reason=reason, by=by))
        self.seal(signer)

    def seal(self, signer: Signer) -> None:
        count, head = self.chain.count, self.chain.head
        signature = signer.sign(seal_message(self.record.id, count, head, repr(at := e.now())))
        self.add(
            e.Sealed(at=at, count=count, head=head, signer=signer.public_key, signature=signature)
        )

    def adopt(self, by: Person) -> None:
        """Record that a person answers for the events that cannot be attributed."""
        assert self.unattributed
        self.add(e.Adopted(by=by, since=self.unattributed.first))
        self.unattributed, self.record.attribution = None, "adopted"

    def show_as_interrupted(self) -> None:
        """For a reader of a run whose driver died. Nothing is added to the journal."""
        self.record.status = "interrupted"
        self._recorder.charge_lost_calls()

    def find[Fact: e.Keyed](self, kind: type[Fact], key: Key) -> Fact | None:
        return cast("Fact | None", self._facts[kind].get(key))

    def attempts(self, key: Key) -> list[Call]:
        """The attempts under a key, without those that failed before its step was reopened."""
        return self._recorder.attempts.get(key, [])[self._forgiven.get(key, 0) :]

    @property
    def has_unwritten(self) -> bool:
        return bool(self.chain.unwritten)

    def take_batch(self, signer: Signer) -> Batch:
        """The events added since the last batch, signed as one commit."""
        self.require_trust()
        bodies = self.chain.take_commit(signer)
        index = None
        if self._index_is_old:
            last = self._index
            index = self._index = advanced(last, self.record) if last else index_of(self.record)
        self._index_is_old = False
        first = self.chain.count - len(bodies) + 1
        return Batch(first, bodies, self.chain.texts.take_fresh(), index)

    def _apply(self, event: e.Event) -> None:
        self.events.append(event)
        self._recorder.apply(event)
        if isinstance(event, _ENDS):
            part = event.key if isinstance(event, e.StepEnded) else self.record.id
            self.record.worked[part] = self._clock.took(self.events, len(self.events) - 1)
        if isinstance(event, e.StepReopened):
            self._reopen(event.key)
        elif isinstance(event, e.Adopted):
            for key in self._facts[e.Asked].keys() - self._facts[e.Answered].keys():
                del self._facts[e.Asked][key]
        elif isinstance(event, e.Keyed) and not isinstance(event, _CALLS):
            self._facts[type(event)][event.key] = event

    def _reopen(self, place: str) -> None:
        if not self._recorder.steps[place].baselines:
            for fact in [it for it in self._facts[e.Baselined].values() if it.key.place == place]:
                del self._facts[e.Baselined][fact.key]
        for kind in (e.GaveUp, e.Ranked, e.StepEnded, e.Validated):
            for fact in [fact for fact in self._facts[kind].values() if fact.key.place == place]:
                if not isinstance(fact, e.Validated) or fact.passed is None:
                    del self._facts[kind][fact.key]
        for key, attempts in self._recorder.attempts.items():
            if key.place == place and attempts[-1].failure:
                self._forgiven[key] = len(attempts)
