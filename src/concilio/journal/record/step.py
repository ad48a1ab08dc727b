"""One visit to one step, and what follows from all that it holds."""

from datetime import datetime
from functools import cached_property

from pydantic import Field, computed_field

from concilio.ceremony.council import Council, Seat
from concilio.ceremony.kinds import Kind, kind_of
from concilio.ceremony.model import Status
from concilio.journal.keys import Key
from concilio.journal.record.calls import Gap, Usage
from concilio.journal.record.proposals import (
    Baseline,
    Comparison,
    Objection,
    Pairing,
    Position,
    Proposal,
    citation_blockers,
    seat_order,
)
from concilio.journal.record.reading import Brief, Listing, Lookup, Reading, UnitedFinding
from concilio.journal.values import (
    Citation,
    Group,
    Grouping,
    Ranking,
)
from concilio.text.json_values import comparable
from concilio.values import Agreement, CompactModel, Outcome, split_effort


class Execution(CompactModel):
    executor: str
    idempotency_key: str
    input: str
    ok: bool | None = None
    output: str | None = None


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

    @cached_property
    def _alike(self) -> dict[tuple[str, str], bool]:
        return {}

    def _are_alike(self, one: str, other: str) -> bool:
        """It is remembered, because every later step asks for this one's open objections."""
        if (one, other) not in self._alike:
            self._alike[one, other] = comparable(one) == comparable(other)
        return self._alike[one, other]

    @property
    def open_objections(self) -> list[Objection]:
        """The winner's. Among grouped drafts, also those raised to another copy of its text."""
        if not (winning := self.winning):
            return citation_blockers("join", self.joined_citations, 0)
        others = (it for it in self.proposals if self.grouping and it is not winning and it.unfixed)
        twins = (it for it in others if self._are_alike(it.text, winning.text))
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
