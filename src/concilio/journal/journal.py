"""The journal of a run in hand: adding events, and finding them again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar, cast

from concilio.journal import events as e
from concilio.journal.chain import Chain, SaltedText, seal_message
from concilio.journal.keys import Key
from concilio.journal.record import Call, Record
from concilio.journal.recorder import Recorder
from concilio.journal.summary import Index, advanced, index_of
from concilio.journal.values import Person, RunStatus

Fact = TypeVar("Fact", bound=e.Keyed)
_STEPS = (e.StepEnded, e.Transitioned)
_CALLS = (e.CallStarted, e.CallEnded)


class Signer(Protocol):
    @property
    def public_key(self) -> str: ...

    def sign(self, message: bytes) -> str: ...


@dataclass(frozen=True)
class Stored:
    """A run's journal, as the store holds it."""

    id: str
    bodies: list[bytes]
    texts: list[SaltedText]
    attended: bool
    """A live process drives it, or it is queued for one."""


@dataclass(frozen=True)
class Batch:
    """Events to commit together, with the texts that they bring."""

    first: int
    """The number of the first event, which must follow the last one stored."""
    bodies: list[bytes]
    texts: list[SaltedText]
    index: Index | None = None
    erased: Sequence[str] = ()
    """The hashes of texts to destroy."""
    last: bool = False
    """The driver lets go of the run with this batch."""


class Journal:
    """A run's events, the record that they make, and those not yet handed to a store."""

    def __init__(self, chain: Chain, events: Sequence[e.Event]) -> None:
        start, *rest = events
        assert isinstance(start, e.RunStarted)
        self.chain = chain
        self.events: list[e.Event] = [start]
        self._recorder = Recorder(start)
        self._facts: dict[type, dict[Key, e.Keyed]] = defaultdict(dict)
        self._forgiven: dict[str, int] = {}
        self._unwritten: list[bytes] = []
        self._index: Index | None = None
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
        signature = signer.sign(seal_message(self.record.id, count, head, at := e.now()))
        self.add(
            e.Sealed(at=at, count=count, head=head, signer=signer.public_key, signature=signature)
        )

    def find(self, kind: type[Fact], key: Key) -> Fact | None:
        return cast("Fact | None", self._facts[kind].get(key))

    def attempts(self, key: Key) -> list[Call]:
        """The attempts under a key, without those that failed before its step was reopened."""
        return self._recorder.attempts.get(key, [])[self._forgiven.get(key, 0) :]

    @property
    def has_unwritten(self) -> bool:
        return bool(self._unwritten)

    def take_batch(self) -> Batch:
        bodies, self._unwritten = self._unwritten, []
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
        if isinstance(event, e.StepReopened):
            self._reopen(event.key)
        elif isinstance(event, e.Keyed) and not isinstance(event, _CALLS):
            self._facts[type(event)][event.key] = event

    def _reopen(self, place: str) -> None:
        for kind in (e.GaveUp, e.Ranked, e.StepEnded, e.Validated):
            for fact in [fact for fact in self._facts[kind].values() if fact.key.place == place]:
                if not isinstance(fact, e.Validated) or fact.passed is None:
                    del self._facts[kind][fact.key]
        for key, attempts in self._recorder.attempts.items():
            if key.place == place and attempts[-1].failure:
                self._forgiven[key] = len(attempts)
