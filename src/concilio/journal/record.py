"""The record: a run as people and programs read it. `recorder.py` builds it from the journal."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, computed_field

from concilio.ceremony.council import Council, Seat, Setup
from concilio.ceremony.kinds import Kind, kind_of
from concilio.ceremony.model import Ceremony, Guard, Status
from concilio.errors import ConcilioError
from concilio.journal.keys import Key
from concilio.journal.values import (
    Answer,
    Basis,
    Calibration,
    Citation,
    Failure,
    Group,
    Grouping,
    LookupKind,
    Person,
    Phase,
    QuestionKind,
    Quote,
    Ranking,
    Remark,
    Revisit,
    RunStatus,
    Severity,
    SkippedFile,
    Source,
    Span,
    Stance,
)
from concilio.text.json_values import Unreadable, comparable, read_model
from concilio.values import Agreement, CompactModel, Outcome, Tokens, split_effort

CITATION_CHECK = "the citation check"
NO_CRITIC = "not critiqued: no other seat gave a review"


def seat_order(proposal: str) -> int:
    """A proposal's id is `p` and its seat's number. An earlier version's goes on with `v`."""
    return int(proposal[1:].partition("v")[0])


class Usage(CompactModel):
    """Totals over every attempt. One is None as soon as a reply did not report it."""

    calls: int = 0
    input_tokens: int | None = 0
    cached_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0.0
    reserved: float = 0.0
    """The part of `cost` that is a bound: the reserves of calls whose bill is unknown."""


def charge(cost: float | None, reserved: float | None, no_reply: Failure | None) -> float | None:
    """What a call counts for. `no_reply` is why it brought none, if it did not."""
    if cost is not None:
        return cost
    return 0.0 if no_reply and no_reply.before_any_work else reserved


class Call(CompactModel):
    """One attempt at one prompt."""

    key: Key
    attempt: int
    phase: Phase
    model: str
    prompt: list[int]
    """Indexes into the record's `texts`, which joined make the exact prompt."""
    started: datetime
    ended: datetime | None = None
    reply: str | None = None
    reasoning: str | None = None
    failure: Failure | None = None
    served_by: str | None = None
    sent: str | None = None
    odds: dict[str, float] | None = None
    tokens: Tokens | None = None
    cost: float | None = None
    reserved: float | None = None
    heard: int = Field(default=0, exclude=True)
    """Characters streamed so far, for a live view. Never stored."""

    @property
    def charged(self) -> float | None:
        """Its cost, or its reserve if it may have been billed. None if neither is known."""
        return charge(self.cost, self.reserved, self.failure if self.reply is None else None)


class Objection(CompactModel):
    id: str
    by: str
    model: str
    round: int
    severity: Severity
    text: str
    version: int
    """The index of the version objected to. If `revised`, the next one is the response."""
    revised: bool = False
    answer: Answer = "ignored"
    note: str = ""
    confirmed: bool | None = None
    """Whether someone other than the author found it met. None where nobody checked."""
    open: bool = True
    answered_in: int | None = Field(default=None, exclude=True)
    """The index of the version that last answered it."""

    @property
    def from_a_critic(self) -> bool:
        """Else it is a false citation, which stands for as long as the text holds that."""
        return self.round > 0

    @property
    def end(self) -> str:
        """Its `answer`, or `unconfirmed` where it was called fixed and is still open."""
        return "unconfirmed" if self.answer == "fixed" and self.open else self.answer


def fault_in(citation: Citation) -> str:
    if citation.quote is None:
        return f"There is no source `{citation.source}`."
    return f'`{citation.source}` does not hold the words "{citation.quote}".'


def citation_blockers(owner: str, citations: Iterable[Citation], version: int) -> list[Objection]:
    return [
        Objection(
            id=f"{owner}.c{number}",
            by=CITATION_CHECK,
            model="",
            round=0,
            severity="blocker",
            text=fault_in(citation),
            version=version,
        )
        for number, citation in enumerate((it for it in citations if not it.found), 1)
    ]


class Confirmation(CompactModel):
    """What someone other than its author found in a new case."""

    by: str
    model: str
    version: int
    worse: bool
    left: bool
    contradicted_by: list[str]
    reason: str


class Critique(CompactModel):
    """One round's review of a proposal, also where it found nothing."""

    round: int
    by: str
    model: str
    objections: int
    version: int = Field(default=0, exclude=True)


class Verdict(CompactModel):
    validator: str
    passed: bool | None
    reason: str
    version: int
    key: Key = Field(default=Key(), exclude=True)


class Rating(CompactModel):
    panel: int
    judge: str
    rating: float
    basis: Basis
    reason: str
    version: int


class Origin(NamedTuple):
    key: Key
    """Of the event that made the version."""
    stance: Stance | None
    reason: str = ""
    citations: tuple[Citation, ...] = ()

    @property
    def kind(self) -> str:
        """`draft`, `revise`, `repair`, `restore` or `fork`."""
        return self.key.phase


class Proposal(CompactModel):
    id: str
    author: str
    persona: str
    model: str | None
    """The model that wrote the last version; None for a person."""
    versions: list[str]
    critiques: list[Critique] = Field(default_factory=list)
    objections: list[Objection] = Field(default_factory=list)
    verdicts: list[Verdict] = Field(default_factory=list)
    ratings: list[Rating] = Field(default_factory=list)
    skipped: list[str] = Field(default_factory=list)
    """Why it went without a critique or a revision."""
    valid: bool = False
    score: float | None = None
    confirmations: list[Confirmation] = Field(default_factory=list)
    draws_on: list[str] = Field(default_factory=list)
    """The other drafts that it was revised from."""
    copy_of: str | None = None
    """The proposal of which this is an earlier version."""
    unreviewed: bool = False
    """A review of it, or of a draft in it, was due and failed. So its faults are unknown."""
    origins: list[Origin] = Field(default_factory=list, exclude=True)
    """How each version came about."""
    lost: list[tuple[str, str]] = Field(default_factory=list, exclude=True)
    """The phase and the words of each entry of `skipped` that resuming can make up."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def position(self) -> str | None:
        """What it chooses, in its author's words."""
        return self.stance.text if self.stance and not self.stance.no_choice else None

    @property
    def stance(self) -> Stance | None:
        return self.origins[-1].stance if self.origins else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def citations(self) -> list[Citation]:
        return list(self.origins[-1].citations) if self.origins else []

    @property
    def revised(self) -> bool:
        return any(origin.kind == "revise" for origin in self.origins)

    @property
    def text(self) -> str:
        return self.versions[-1]

    @property
    def unfixed(self) -> list[Objection]:
        return [objection for objection in self.objections if objection.open]

    @property
    def final_verdicts(self) -> list[Verdict]:
        return [v for v in self.verdicts if v.version == len(self.versions) - 1]

    @property
    def final_ratings(self) -> list[Rating]:
        return [r for r in self.ratings if r.version == len(self.versions) - 1]


class Position(CompactModel):
    """One course of action, and the seats that hold it."""

    text: str
    seats: list[str]
    proposal: str | None
    """The id of its case: the text that is judged for it."""
    drafts: list[str]
    """The ids of all its proposals."""
    vetoed_by: list[str] = Field(default_factory=list)
    """If it is a veto: the seats that took it, even if they have left it since."""
    veto: int | None = Field(default=None, exclude=True)


class Pairing(CompactModel):
    """Whether the judge took two drafts' lines for the same course. None if it gave no reply."""

    first: str
    second: str
    same: bool | None


class Comparison(CompactModel):
    first: str
    second: str
    panel: int
    """The judge's position in the panel, from 0."""
    judge: str
    preference: float
    basis: Basis
    reason: str


class Baseline(CompactModel):
    against: Literal["one_model", "first_draft"]
    text: str
    model: str | None
    outcome: Literal["better", "tied", "worse"]
    preference: float


class Report(CompactModel):
    model: str
    reply: str
    reasons: list[str]


class Brief(CompactModel):
    id: str
    question: str
    sources: list[str]
    accepted: bool = False
    answer: str | None = None
    cited: list[str] = Field(default_factory=list)
    quotes: list[Quote] = Field(default_factory=list)
    reasons: list[str] = Field(default_factory=list)
    reports: list[Report] = Field(default_factory=list)
    """Every reply that came to the door, the rejected ones too."""
    passages: list[Span] | None = None
    """Its part of the sources, where those were split between briefs."""


class Listing(NamedTuple):
    key: Key
    seat: str
    passages: tuple[Span, ...]
    remarks: tuple[Remark, ...]


class Challenge(CompactModel):
    by: str
    model: str
    refuted: bool
    reason: str


class UnitedFinding(CompactModel):
    """One fault, risk or need, with every seat that raised it."""

    id: str = ""
    severity: Severity
    """The highest that any of them gave it."""
    text: str
    also: list[str] = Field(default_factory=list)
    """The same in the others' words."""
    seats: list[str] = Field(default_factory=list)
    """Empty where the finding is that something was not read."""
    quote: str | None = None
    file: str | None = None
    line: int | None = None
    last_line: int | None = None
    deleted: bool = False
    place: str | None = None
    challenges: list[Challenge] = Field(default_factory=list)
    founded: bool = Field(default=True, exclude=True)
    within: tuple[str, int] | None = Field(default=None, exclude=True)
    """Its source, and where in that."""

    @property
    def refutations_needed(self) -> int:
        return 2 if self.severity == "blocker" else 1

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["open", "refuted", "unfounded"]:
        refuted = sum(it.refuted for it in self.challenges) >= self.refutations_needed
        return "unfounded" if not self.founded else "refuted" if refuted else "open"


class Lookup(CompactModel):
    """Something that a seat searched for, read, or asked of a tool."""

    key: Key
    by: str
    kind: LookupKind
    request: str
    id: str | None = None
    """The name by which a tool's result is cited."""
    passages: list[Span] = Field(default_factory=list)
    result: str | None = None
    failed: bool = False


class Reading(CompactModel):
    """What a step's seats saw of sources that did not fit their context."""

    context: int
    passages: list[Span]
    """Those that every call was given."""
    share: float | None = None
    """Of the sources' text, that reached any seat. Known once the step has ended."""
    unread: list[str] = Field(default_factory=list)
    """The sources of which nobody read anything."""
    opening: tuple[Span, ...] = Field(default=(), exclude=True)
    """The latest of `passages`, which are chosen anew when a server refuses a prompt."""
    number: int = Field(default=1, exclude=True)


class Execution(CompactModel):
    executor: str
    idempotency_key: str
    input: str
    ok: bool | None = None
    output: str | None = None


class Gap(CompactModel):
    """A call that was given up on."""

    key: Key
    who: str
    model: str
    failure: Failure


class Choice(CompactModel):
    """A person's pick among a step's proposals."""

    proposal: str
    by: str
    reason: str
    override: bool
    """It is not the judge's winner, nor tied with it."""


class Step(CompactModel):
    """One visit to one step."""

    id: str
    kind: Kind
    visit: int
    state: str
    specialty: str
    role: str | None
    task: str | None
    council: Council
    started: datetime
    ended: datetime | None = None
    status: Status = "IN_PROGRESS"
    outcome: Outcome | None = None
    reason: str | None = None
    text: str | None = None
    winner: str | None = None
    ranking: Ranking | None = None
    chosen: Choice | None = None
    grouping: Grouping | None = None
    positions: list[Position] = Field(default_factory=list)
    pairings: list[Pairing] = Field(default_factory=list)
    proposals: list[Proposal] = Field(default_factory=list)
    comparisons: list[Comparison] = Field(default_factory=list)
    baselines: list[Baseline] = Field(default_factory=list)
    briefs: list[Brief] = Field(default_factory=list)
    cited: list[str] = Field(default_factory=list)
    findings: list[UnitedFinding] = Field(default_factory=list)
    reading: Reading | None = None
    lookups: list[Lookup] = Field(default_factory=list)
    executions: list[Execution] = Field(default_factory=list)
    gaps: list[Gap] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)
    reopened: int = 0
    repairs: int = Field(default=1, exclude=True)
    """How many an invalid proposal gets: one more each time that none was valid."""
    retries: int = Field(default=0, exclude=True)
    """Those made by the retry policy since a person last resumed the run."""

    joined_citations: tuple[Citation, ...] = Field(default=(), exclude=True)
    listings: tuple[Listing, ...] = Field(default=(), exclude=True)
    settled: bool = Field(default=False, exclude=True)
    """A person has approved or chosen its result, since it was last reopened."""
    groups: tuple[Group, ...] = Field(default=(), exclude=True)
    """The positions as the drafts first held them."""
    seats_then: int | None = Field(default=None, exclude=True)
    """Where it judges another run's cases: how many seats that run declared."""

    @property
    def seats(self) -> int:
        """How many were declared. One that is absent holds nothing."""
        return self.seats_then or len(self.council.seats)

    def seat_of(self, proposal: str) -> Seat:
        return self.council.seats[seat_order(proposal) - 1]

    def position_of(self, proposal: str | None) -> Position | None:
        return next((held for held in self.positions if proposal in held.drafts), None)

    @property
    def winning_position(self) -> Position | None:
        return self.position_of(self.winner)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def agreement(self) -> Agreement | None:
        """None where the drafts were not grouped, or there is one seat."""
        if self.grouping != "positions" or self.seats < 2:
            return None
        most = max((len(held.seats) for held in self.positions), default=0)
        return (
            "unanimous" if most == self.seats else "majority" if most > self.seats / 2 else "split"
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def position(self) -> str | None:
        """What was chosen, in one line."""
        if self.grouping == "positions" and (held := self.winning_position):
            # A person may choose a draft whose position's case has since restated the line.
            own = self.proposal(self.winner or "").stance if self.winner != held.proposal else None
            return own.text if own and own.value is None and not own.no_choice else held.text
        return self.winning.position if self.winning else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def citations(self) -> list[Citation]:
        """Those of its result, in order."""
        return self.winning.citations if self.winning else list(self.joined_citations)

    @property
    def key(self) -> Key:
        return Key.of(self.id, self.visit)

    @property
    def acts(self) -> bool:
        """It changed the world, and decided nothing."""
        return kind_of(self.kind).acts

    def proposal(self, name: str) -> Proposal:
        return next(proposal for proposal in self.proposals if proposal.id == name)

    @property
    def winning(self) -> Proposal | None:
        return self.proposal(self.winner) if self.winner else None

    @property
    def objections(self) -> dict[str, Objection]:
        """Each one once, by its id. One that passed to a position's case is as it stands there."""
        drafts_first = sorted(self.proposals, key=lambda it: (not it.copy_of, bool(it.draws_on)))
        return {it.id: it for proposal in drafts_first for it in proposal.objections}

    @property
    def reviewed(self) -> bool:
        """The winner was critiqued and no review is missing, so its open objections are known."""
        return bool((winning := self.winning) and winning.critiques and not winning.unreviewed)

    @property
    def open_objections(self) -> list[Objection]:
        """The winner's. Among grouped drafts, also those raised to another copy of its text."""
        if not (winning := self.winning):
            return citation_blockers("join", self.joined_citations, 0)
        others = (it for it in self.proposals if self.grouping and it is not winning and it.unfixed)
        twins = (it for it in others if comparable(it.text) == comparable(winning.text))
        raised = {it.id: it for twin in twins for it in twin.objections if it.from_a_critic}
        own = {it.id for it in winning.objections}
        return winning.unfixed + [it for it in raised.values() if it.open and it.id not in own]

    @property
    def open_findings(self) -> list[UnitedFinding]:
        return [it for it in self.findings if it.status == "open"]

    @property
    def open_blockers(self) -> int:
        """Among its open objections and findings. Where a review failed there may be more."""
        severities = [it.severity for it in self.open_objections]
        return [*severities, *(it.severity for it in self.open_findings)].count("blocker")

    def vetoing(self, held: Position) -> list[str]:
        """The seats that took this position's veto, whatever else their proposals differ in."""
        same = (it for it in self.positions if held.veto is not None and it.veto == held.veto)
        return list(dict.fromkeys(seat for it in same for seat in it.vetoed_by))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def attendance(self) -> str | None:
        """Such as "2 of 3", where the step ended short of seats."""
        seats, present = len(self.council.seats), sum(not p.copy_of for p in self.proposals)
        short = self.kind == "deliberate" and self.ended and present < seats
        return f"{present} of {seats}" if short else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def judge_is_a_seat(self) -> bool:
        """A model may favour its own writing."""
        judges = {comparison.judge for comparison in self.comparisons}
        judges |= {rating.judge for p in self.proposals for rating in p.ratings}
        seats = {split_effort(proposal.model or "")[0] for proposal in self.proposals}
        return any(split_effort(judge)[0] in seats for judge in judges)


class Decision(CompactModel):
    by: Person
    at: datetime
    approved: bool
    text: str
    choice: str | None
    attributed: bool = True
    """False if no trusted key recorded it, or what it approved may have been changed since.

    Then it opens nothing, and is asked again.
    """


class Question(CompactModel):
    """Something put to a person, and their decision once there is one."""

    key: Key
    kind: QuestionKind
    subject: str
    state: str
    visit: int
    prompt: str
    shown: str
    options: list[str]
    options_of: str | None
    asked: datetime
    repeats: Key | None = None
    """The key of the question that it asks again, after an adoption."""
    decision: Decision | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def digest(self) -> str:
        """Of what is shown, on this visit. An answer that carries another is refused."""
        return sha256(f"{self.key}\n{self.shown}".encode()).hexdigest()


class Move(CompactModel):
    """A transition that was taken."""

    index: int
    source: str
    target: str
    trigger: str | None
    at: datetime


class Stop(CompactModel):
    status: RunStatus
    reason: str | None
    by: Person | None
    at: datetime


class Resumption(CompactModel):
    by: Person | None
    """None where a server or a worker took the run up by itself."""
    at: datetime
    changed: dict[str, Any]
    """The new value of each field of `setup` that it changed, such as `budget`."""


class Adoption(CompactModel):
    """A person took the run over, although no trusted key wrote some of its events."""

    by: Person
    at: datetime
    since: int
    through: int
    """The numbers of the first and the last of those events."""
    nonce: str = Field(default="", exclude=True)
    position: tuple[str, int] = Field(default=("", 0), exclude=True)
    """The state that the run was in, and the visit to it."""
    questions: int = Field(default=0, exclude=True)
    """How many of the record's questions came before it."""


class Redaction(CompactModel):
    by: Person
    reason: str | None
    texts: int
    at: datetime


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
