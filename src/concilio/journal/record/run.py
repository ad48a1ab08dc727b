"""The record of a whole run, and which of its results stand."""

from datetime import datetime
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from concilio.ceremony.council import Council, Setup
from concilio.ceremony.model import Ceremony, Guard
from concilio.errors import ConcilioError
from concilio.journal.record.calls import Call, Usage
from concilio.journal.record.history import Adoption, Move, Question, Redaction, Resumption, Stop
from concilio.journal.record.step import Step
from concilio.journal.values import (
    FINISHED,
    Calibration,
    Person,
    Revisit,
    RunStatus,
    SkippedFile,
    Source,
)
from concilio.text.json_values import Unreadable, read_model
from concilio.values import CompactModel


class Record(CompactModel):
    id: str
    ceremony: str
    status: RunStatus = "running"
    reason: str | None = None
    """Why it waits, or why it did not complete."""
    started: datetime
    ended: datetime | None = None
    """When it last stopped."""
    requested_by: Person | None
    rejudges: str | None
    follows: str | None = None
    supersedes: str | None = None
    """The run that it revisits, and replaces once it has completed."""
    revisit: Revisit | None = None
    followed_by: list[str] = Field(default_factory=list)
    superseded_by: str | None = None
    """These two are known to the store, and are no part of this run's journal."""
    inputs: dict[str, str]
    sources: list[Source]
    skipped: list[SkippedFile]
    masked: list[str] = Field(default_factory=list)
    """The places in which a key was replaced by `[key]`."""
    state: str
    visits: dict[str, int]
    steps: list[Step] = Field(default_factory=list)
    transitions: list[Move] = Field(default_factory=list)
    questions: list[Question] = Field(default_factory=list)
    stops: list[Stop] = Field(default_factory=list)
    resumptions: list[Resumption] = Field(default_factory=list)
    adoptions: list[Adoption] = Field(default_factory=list)
    redactions: list[Redaction] = Field(default_factory=list)
    attribution: Literal["trusted", "adopted", "unattributed"] | None = None
    """Whether keys that the reader trusts wrote the run. None where no keys were consulted."""
    usage: Usage = Field(default_factory=Usage)
    calls: list[Call] = Field(default_factory=list)
    texts: list[str] = Field(default_factory=list)
    definition: Ceremony
    setup: Setup
    cast: dict[str, Council]
    calibrations: list[Calibration]
    rules: int
    versions: dict[str, str]
    events: int = 0
    worked: dict[str, float] = Field(default_factory=dict, exclude=True)
    """Seconds at work: of each step that ended, by its key, and of the run, by its id."""

    def latest(self, step: str) -> Step | None:
        """The last visit to a step."""
        return next((visit for visit in reversed(self.steps) if visit.id == step), None)

    def step_of(self, question: Question) -> Step | None:
        """The visit whose proposals a question offers."""
        return next((step for step in self.steps if step.key == question.options_of), None)

    def guard_of(self, question: Question) -> Guard | None:
        """The guard that says who may answer. For a confirmation it is the last one passed."""
        if question.kind == "confirmation":
            earlier = takewhile(lambda other: other is not question, self.questions)
            gates = [q for q in earlier if q.kind == "approval"]
            passed = [q for q in gates if q.decision and q.decision.approved]
            return self.guard_of(passed[-1]) if passed else None
        return self.definition.guards[question.subject] if question.kind == "approval" else None

    def seat_asked(self, question: Question) -> str | None:
        """The name of the seat whose proposal a question asks for."""
        seats = self.cast[question.key.step].seats if question.kind == "seat" else ()
        return next((seat.name for seat in seats if seat.id == question.subject), None)

    def prompt_of(self, call: Call) -> str:
        return "".join(self.texts[index] for index in call.prompt)

    def standing(self, step: str) -> Step | None:
        """The visit to a step that still stands. Entering its state again supersedes the last."""
        last = self.latest(step)
        return last if last and last.visit == self.visits[last.state] else None

    @property
    def standing_steps(self) -> list[Step]:
        """In the ceremony's order."""
        return list(filter(None, (self.standing(step.id) for step in self.definition.steps)))

    @property
    def replaces(self) -> list[str]:
        """The run that it revisits, and then those that that one had superseded."""
        before = self.revisit.before if self.revisit else ()
        return [self.supersedes, *before] if self.supersedes else []

    @property
    def result(self) -> Step | None:
        """The last step that decided something, unless a person's last word on it was no."""
        decided = (s for s in self.steps if s.status == "COMPLETED" and not s.acts)
        standing = [step for step in decided if step.visit == self.visits[step.state]]
        if not standing:
            return None
        last = standing[-1]
        verdicts = [
            q.decision.approved
            for q in self.questions
            if q.kind == "approval" and q.decision and last.ended and q.asked >= last.ended
        ]
        return last if verdicts[-1:] != [False] else None

    @property
    def proposed(self) -> Step | None:
        """Its result, or else the last one that it had, such as one that a person rejected."""
        made = (it for it in reversed(self.steps) if it.text is not None and not it.acts)
        return self.result or next(made, None)

    @property
    def decisive(self) -> Step | None:
        """The step whose result is the decision. None unless the run completed."""
        return self.result if self.status == "completed" else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str | None:
        """The decision. None unless the run completed."""
        return step.text if (step := self.decisive) else None

    def output_as[T: BaseModel](self, model: type[T]) -> T:
        """The decision as an object of a pydantic class. Raises `ConcilioError` if it is none."""
        if self.text is None:
            said = f"run {self.id[:8]} has no decision: it is {self.status}"
            raise ConcilioError(said, self.reason or "")
        try:
            return read_model(self.text, model)
        except Unreadable as error:
            raise ConcilioError(f"the decision is no {model.__name__}: {error}") from None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outputs(self) -> dict[str, str | None]:
        steps = {step.id for step in self.definition.steps}
        outputs: dict[str, str | None] = {}
        for name, output in self.definition.outputs.items():
            source = output.step or (name if name in steps else None)
            step = self.standing(source) if source else self.decisive
            outputs[name] = step.text if step else None
        return outputs

    @property
    def position(self) -> tuple[str, int]:
        """The state that the run is in, and the visit to it."""
        return self.state, self.visits[self.state]

    @property
    def failed_steps(self) -> list[Step]:
        """The steps that failed on this visit to the current state."""
        latest = takewhile(lambda s: (s.state, s.visit) == self.position, reversed(self.steps))
        return [step for step in latest if step.status == "FAILED"][::-1]

    @property
    def unreviewed_steps(self) -> list[Step]:
        """This visit's results whose review failed, where no later step has built on them."""
        found = []
        for step in takewhile(lambda s: (s.state, s.visit) == self.position, reversed(self.steps)):
            found += [step] if step.winning and step.winning.unreviewed else []
            if step.acts or self.definition.step(step.id).config.see_prior:
                break
        return found

    @property
    def waiting_for(self) -> list[Question]:
        unanswered = [question for question in self.questions if question.decision is None]
        return unanswered if self.status == "waiting" else []

    @property
    def awaiting_a_draft(self) -> set[str]:
        """The keys of the steps in which a person has yet to write their own proposal."""
        asked = self.questions if self.status not in FINISHED else []
        return {it.key.place for it in asked if it.kind == "seat" and not it.decision}

    @property
    def models(self) -> list[str]:
        cast = [model for council in self.cast.values() for model in council.models]
        return list(dict.fromkeys([*(call.model for call in self.calls), *cast]))

    @property
    def fallbacks_used(self) -> list[str]:
        cast = {model for council in self.cast.values() for model in council.models}
        spare = {model for council in self.cast.values() for model in council.fallbacks} - cast
        return sorted(spare and {c.model for c in self.calls if c.phase != "check"} & spare)

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [("id", self.id), ("ceremony", self.ceremony), ("status", self.status)]
