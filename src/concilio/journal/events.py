"""The events of a run's journal. Their stored form must open in every later release."""

import secrets
import time
from typing import Annotated, Literal

from pydantic import Field

from concilio.ceremony.council import Council, Setup
from concilio.journal.keys import Key
from concilio.journal.values import (
    Assignment,
    Basis,
    Calibration,
    Citation,
    Failure,
    Finding,
    Group,
    Grouping,
    Input,
    LookupKind,
    Person,
    Phase,
    QuestionKind,
    Raised,
    Ranking,
    Reaction,
    Remark,
    Revisit,
    RunStatus,
    SkippedFile,
    Source,
    Span,
    Stance,
)
from concilio.values import Outcome, Text, Tokens, Value


def now() -> float:
    return time.time_ns() // 100_000 / 10_000


class Timed(Value):
    at: float = Field(default_factory=now)


class Keyed(Timed):
    """An event with a place in the run."""

    key: Key


class RunStarted(Timed):
    type: Literal["run_started"] = "run_started"
    id: str
    definition: Text
    """The ceremony in its long form, as JSON."""
    inputs: tuple[Input, ...] = ()
    sources: tuple[Source, ...] = ()
    skipped: tuple[SkippedFile, ...] = ()
    masked: tuple[Text, ...] = ()
    """The places in which a key was masked."""
    setup: Setup
    cast: dict[str, Council]
    calibrations: tuple[Calibration, ...] = ()
    rules: int
    versions: dict[str, str]
    """Of Concilio, and of the price list where one is used."""
    requested_by: Person | None = None
    rejudges: str | None = None
    """The run whose proposals this one judges again."""
    follows: str | None = None
    supersedes: str | None = None
    revisit: Revisit | None = None
    traceparent: Text | None = None
    correlation_id: Text | None = None
    causation_id: Text | None = None


class RunResumed(Timed):
    type: Literal["run_resumed"] = "run_resumed"
    setup: Setup
    cast: dict[str, Council] | None = None
    """Only where other models were given."""
    by: Person | None = None
    """None where a server or a worker took the run up by itself."""


class Adopted(Timed):
    """A person takes over a run although no trusted key wrote the events from `since` on."""

    type: Literal["adopted"] = "adopted"
    by: Person
    since: int
    nonce: str = Field(default_factory=lambda: secrets.token_hex(8))
    """It is in the keys of the questions that follow, so that none can be answered in advance."""


class RunStopped(Timed):
    type: Literal["run_stopped"] = "run_stopped"
    status: RunStatus
    reason: Text | None = None
    by: Person | None = None


class Sealed(Timed):
    """A signature over the number of events before this one and the hash of the last."""

    type: Literal["sealed"] = "sealed"
    count: int
    head: str
    signer: str
    signature: str


class Redacted(Timed):
    type: Literal["redacted"] = "redacted"
    replaced: dict[str, Text]
    """The hash of each erased text, and the masked text that is read in its place."""
    by: Person
    reason: Text | None = None


class Transitioned(Timed):
    type: Literal["transitioned"] = "transitioned"
    index: int
    """Its position among the ceremony's transitions."""
    source: str
    target: str


class StepStarted(Keyed):
    type: Literal["step_started"] = "step_started"
    shared: tuple[Text, ...] | None = None
    """Where the step judges another run's proposals: the text that their authors saw."""


class StepEnded(Keyed):
    type: Literal["step_ended"] = "step_ended"
    outcome: Outcome
    failed: bool = False
    text: Text | None = None
    """The result, unless it is the winner's text."""
    reason: Text | None = None


class StepReopened(Keyed):
    """The step runs again: failed calls are retried, and finished work is kept."""

    type: Literal["step_reopened"] = "step_reopened"
    by: Literal["retry", "resume"]


class CallStarted(Keyed):
    type: Literal["call_started"] = "call_started"
    phase: Phase
    model: Text
    kept: int = 0
    """How many parts of an earlier call's prompt this one begins with."""
    kept_from: int | None = None
    """That call's index among the run's calls. None for the previous one."""
    prompt: tuple[Text, ...]
    """The parts that follow those."""
    reserved: float | None = None
    """The most that it may cost, where its model has a price."""


class CallEnded(Keyed):
    """The end of the latest attempt under this key."""

    type: Literal["call_ended"] = "call_ended"
    reply: Text | None = None
    reasoning: Text | None = None
    failure: Failure | None = None
    served_by: Text | None = None
    sent: Text | None = None
    """The request's settings, as JSON."""
    odds: dict[str, float] | None = None
    tokens: Tokens | None = None
    cost: float | None = None
    masked: bool | None = None
    """A key was masked in the reply."""


class GaveUp(Keyed):
    type: Literal["gave_up"] = "gave_up"
    who: Text
    model: Text
    failure: Failure


class Skipped(Keyed):
    """A proposal went on without this critique or revision."""

    type: Literal["skipped"] = "skipped"
    proposal: str
    reason: Text
    lost: bool | None = None
    """It was due, but no reply came. Resuming the step makes it up."""


class Proposed(Keyed):
    type: Literal["proposed"] = "proposed"
    proposal: str
    text: Text
    model: Text | None = None
    reactions: tuple[Reaction, ...] | None = None
    """In a revision: one for each objection of the round, or of `answers`, in order."""
    stance: Stance | None = None
    answers: tuple[str, ...] | None = None
    """In a position's case: the ids of the objections, whose fixes someone else must confirm."""
    draws_on: tuple[str, ...] | None = None
    """The other drafts that the case was written from."""
    citations: tuple[Citation, ...] | None = None
    """None where there was nothing to cite."""
    by: Text | None = None
    """Who wrote it, in the seat of another person."""


class Paired(Keyed):
    """Whether two drafts' lines choose the same course, asked in this order."""

    type: Literal["paired"] = "paired"
    first: str
    second: str
    same: bool | None = None


class Grouped(Keyed):
    type: Literal["grouped"] = "grouped"
    grouping: Grouping
    groups: tuple[Group, ...]
    seats: int | None = None
    """Where the groups are another run's: how many seats that run declared."""


class Confirmed(Keyed):
    """What someone other than its author found in a new case."""

    type: Literal["confirmed"] = "confirmed"
    proposal: str
    by: Text
    model: Text
    met: dict[str, bool]
    """By the id of each objection that was called fixed."""
    worse: bool
    left: bool
    contradicted_by: tuple[str, ...]
    """Each of these drafts becomes a position of its own."""
    reason: Text


class Restored(Keyed):
    """An earlier version stands again, with its objections."""

    type: Literal["restored"] = "restored"
    proposal: str
    version: int
    reason: Text


class Forked(Keyed):
    """An earlier version becomes a proposal of its own, to be judged beside the later one."""

    type: Literal["forked"] = "forked"
    proposal: str
    version: int
    id: str
    left: bool
    """The later version has left the position, for which the earlier one now stands."""


class Represented(Keyed):
    """This proposal is the case of the position that holds it."""

    type: Literal["represented"] = "represented"
    proposal: str


class Objected(Keyed):
    type: Literal["objected"] = "objected"
    proposal: str
    round: int
    critic: str
    model: Text
    objections: tuple[Raised, ...]


class Validated(Keyed):
    type: Literal["validated"] = "validated"
    proposal: str
    validator: Text
    passed: bool | None = None
    """None where the check could not be made."""
    reason: Text = ""


class Compared(Keyed):
    type: Literal["compared"] = "compared"
    first: str
    second: str
    panel: int
    judge: Text
    preference: float
    basis: Basis
    reason: Text


class Rated(Keyed):
    type: Literal["rated"] = "rated"
    proposal: str
    panel: int
    judge: Text
    rating: float
    basis: Basis
    reason: Text


class Ranked(Keyed):
    type: Literal["ranked"] = "ranked"
    ranking: Ranking


class Baselined(Keyed):
    type: Literal["baselined"] = "baselined"
    against: Literal["one_model", "first_draft"]
    text: Text
    model: Text | None = None
    outcome: Literal["better", "tied", "worse"]
    preference: float
    """For the winner."""


class Planned(Keyed):
    type: Literal["planned"] = "planned"
    briefs: tuple[Assignment, ...]


class Reported(Keyed):
    """A worker's reply to a brief. `reasons` lists the checks it failed; empty means accepted."""

    type: Literal["reported"] = "reported"
    brief: str
    model: Text
    reply: Text
    finding: Finding | None = None
    reasons: tuple[Text, ...] = ()


class Joined(Keyed):
    type: Literal["joined"] = "joined"
    finding: Finding
    citations: tuple[Citation, ...] | None = None


class Listed(Keyed):
    """What one seat found in one part of the subject."""

    type: Literal["listed"] = "listed"
    seat: str
    model: Text
    passages: tuple[Span, ...]
    remarks: tuple[Remark, ...]


class United(Keyed):
    type: Literal["united"] = "united"
    groups: tuple[tuple[int, ...], ...]
    """The remarks that make each finding, counted through the lists in the order of their keys."""


class Challenged(Keyed):
    """A seat that did not raise this finding tried to refute it."""

    type: Literal["challenged"] = "challenged"
    finding: str
    by: Text
    model: Text
    refuted: bool
    reason: Text


class Excerpted(Keyed):
    """The sources do not fit this context, so the step's calls begin with these passages."""

    type: Literal["excerpted"] = "excerpted"
    context: int
    passages: tuple[Span, ...]


class LookUpStarted(Keyed):
    """A tool is called only once this is stored, and never again if no result follows."""

    type: Literal["look_up_started"] = "look_up_started"
    by: Text
    kind: LookupKind
    request: Text
    id: Text | None = None
    """The name by which a tool's result is cited."""


class LookedUp(Keyed):
    type: Literal["looked_up"] = "looked_up"
    passages: tuple[Span, ...] = ()
    result: Text | None = None
    """What a tool returned, or why the look-up failed."""
    failed: bool = False


class ExecutionStarted(Keyed):
    type: Literal["execution_started"] = "execution_started"
    executor: Text
    idempotency_key: str
    input: Text


class ExecutionEnded(Keyed):
    type: Literal["execution_ended"] = "execution_ended"
    ok: bool | None = None
    """None where nobody can tell whether it took effect."""
    output: Text


class Asked(Keyed):
    type: Literal["asked"] = "asked"
    kind: QuestionKind
    subject: str
    """The guard or the seat's id; for a tie or an execution, the step."""
    prompt: Text
    shown: Text
    options: tuple[str, ...] = ()
    """The proposals that the person may choose among."""
    options_of: str | None = None
    """The key of the step's visit that holds them."""
    repeats: Key | None = None
    """The question whose answer could not be attributed, and which this one asks again."""


class Answered(Keyed):
    type: Literal["answered"] = "answered"
    by: Person
    approved: bool
    text: Text
    """The reason, or a person's proposal."""
    shown: Text
    choice: str | None = None
    masked: bool | None = None


InStep = (
    StepEnded
    | StepReopened
    | GaveUp
    | Skipped
    | Proposed
    | Paired
    | Grouped
    | Confirmed
    | Restored
    | Forked
    | Represented
    | Objected
    | Validated
    | Compared
    | Rated
    | Ranked
    | Baselined
    | Planned
    | Reported
    | Joined
    | Listed
    | United
    | Challenged
    | Excerpted
    | LookUpStarted
    | LookedUp
    | ExecutionStarted
    | ExecutionEnded
)
"""The events that change nothing but their own step."""

Event = Annotated[
    RunStarted
    | RunResumed
    | Adopted
    | RunStopped
    | Sealed
    | Redacted
    | Transitioned
    | StepStarted
    | CallStarted
    | CallEnded
    | Asked
    | Answered
    | InStep,
    Field(discriminator="type"),
]
