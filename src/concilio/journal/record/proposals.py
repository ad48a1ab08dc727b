"""What a deliberation holds: proposals, objections, positions and verdicts."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import Field, computed_field

from concilio.journal.keys import Key
from concilio.journal.values import (
    Answer,
    Basis,
    Citation,
    Severity,
    Stance,
)
from concilio.values import CompactModel

CITATION_CHECK = "the citation check"
NO_CRITIC = "not critiqued: no other seat gave a review"


def seat_order(proposal: str) -> int:
    """A proposal's id is `p` and its seat's number. An earlier version's goes on with `v`."""
    return int(proposal[1:].partition("v")[0])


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
