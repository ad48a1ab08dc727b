"""What seats read and found in their sources: briefs, findings and look-ups."""

from typing import Literal, NamedTuple

from pydantic import Field, computed_field

from concilio.journal.keys import Key
from concilio.journal.values import (
    LookupKind,
    Quote,
    Remark,
    Severity,
    Span,
)
from concilio.values import CompactModel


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
