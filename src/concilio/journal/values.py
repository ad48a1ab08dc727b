"""The values that events and records share."""

from typing import Literal

from concilio.values import Method, Outcome, Text, Value

RunStatus = Literal[
    "running", "waiting", "completed", "rejected", "failed", "cancelled", "interrupted"
]
Phase = Literal[
    "check",
    "draft",
    "group",
    "critique",
    "revise",
    "confirm",
    "repair",
    "validate",
    "compare",
    "rate",
    "baseline",
    "plan",
    "brief",
    "join",
    "find",
    "merge",
    "refute",
]
FailureKind = Literal[
    "unauthorized",
    "out_of_quota",
    "unknown_model",
    "context",
    "bad_request",
    "unsupported",
    "rate_limited",
    "upstream_error",
    "malformed_body",
    "unreachable",
    "transport",
    "stalled",
    "timeout",
    "empty_content",
    "truncated",
    "refused",
    "unreadable",
    "exception",
    "abandoned",
]
Severity = Literal["blocker", "major", "minor"]
Answer = Literal["fixed", "rebutted", "accepted", "ignored"]
Basis = Literal["logprobs", "verdict"]
Grouping = Literal["positions", "merged", "alone"]
"""Drafts are grouped by what they choose, merged since the task is no choice, or neither."""
Unit = Literal["line", "page", "slide", "sheet", "section", "diff"]
LookupKind = Literal["search", "read", "tool"]
QuestionKind = Literal["approval", "tie", "seat", "execution", "confirmation"]

GOING: frozenset[RunStatus] = frozenset({"running", "interrupted"})
"""A run in one of these goes on without anyone's word, once a process takes it up."""
FINISHED: frozenset[RunStatus] = frozenset({"completed", "rejected", "cancelled"})
"""A run that stopped in one of these is never driven again."""


REDACTED = "[redacted]"
WITHHELD = "all of its text"
"""A note in `Source.unread` opens so where a file has text, and none of it may be shown."""


class Person(Value):
    name: Text
    roles: tuple[Text, ...] = ()
    authenticated: bool = False
    """Whether a server checked the name and roles, or the person merely stated them."""


class Source(Value):
    id: Text
    text: Text
    sha256: Text
    """Of the file as it was given, before any text was extracted from it."""
    origin: Text | None = None
    unit: Unit = "line"
    """What a place in it is counted by. Its text marks each page, slide and sheet."""
    unread: tuple[Text, ...] = ()
    """What the file holds and its text does not, such as scanned pages."""
    path: Text | None = None
    """Where it was read from, if it is one of the user's own files."""
    in_repository: Text | None = None
    """The same from the top of its git repository, which holds in any clone."""
    folder: Text | None = None
    """The id of the folder that it was read with. Its own id goes on from that."""

    @property
    def depth(self) -> int:
        """How far below that folder it lies; 0 for a file that was named alone."""
        return self.id.removeprefix(self.folder).count("/") if self.folder else 0


class Revisit(Value):
    """What a run knows of the decision that it makes anew. None of this is shown to its seats."""

    position: Text | None = None
    changes: tuple[Text, ...] = ()
    """How its inputs, sources and models differ from that one's."""
    before: tuple[str, ...] = ()
    """The runs that that one had superseded in its turn."""


class SkippedFile(Value):
    path: Text
    reason: Text


class Input(Value):
    name: Text
    text: Text


class Failure(Value):
    kind: FailureKind
    cause: Text
    remedy: Text = ""
    status: int | None = None

    @property
    def before_any_work(self) -> bool:
        """The server turned the call away. After any other failure it may have billed it."""
        status = self.status or 0
        refused = (300 <= status < 500 and status != 408) or status in (503, 529)
        return (refused and self.kind != "truncated") or self.kind == "unreachable"


class Raised(Value):
    severity: Severity
    text: Text


class Reaction(Value):
    """An author's answer to one objection."""

    answer: Answer
    note: Text = ""


class Stance(Value):
    """What one version of a proposal chooses."""

    text: Text
    """The seat's own line, its option, or the values of the contract's fields."""
    value: Text | None = None
    """Equal for equal values. None where only a line was given."""
    choice: Text | None = None
    """Its option, or its one field's value, where `text` also holds amounts. Guards read this."""
    veto: int | None = None
    """Its place in the step's `veto`, if it is one."""
    no_choice: bool = False
    """The seat says that the task is no choice."""


class Group(Value):
    """The drafts that hold one position."""

    text: Text
    drafts: tuple[str, ...]
    seats: tuple[Text, ...]
    veto: int | None = None
    vetoed_by: tuple[Text, ...] = ()
    case: str | None = None
    """Given only where another run's cases are judged again."""


class Quote(Value):
    source: Text
    text: Text


class Citation(Value):
    """A claim that a source holds some words, and what came of looking them up."""

    source: Text
    quote: Text | None = None
    """None where only a source is named, and there is no such source."""
    found: bool
    place: Text | None = None
    """Such as "offer.pdf, page 3"."""


class Span(Value):
    """A stretch of a source's text, in characters."""

    source: Text
    start: int
    end: int
    place: Text
    """Where it starts, such as "page 3"."""

    def holds(self, source: str, start: int, end: int) -> bool:
        return self.source == source and self.start <= start and end <= self.end


class Spot(Value):
    """Where some quoted words were found."""

    source: Text
    start: int
    file: Text
    place: Text
    """Such as "src/pay.py, line 12"."""
    line: int | None = None
    last_line: int | None = None
    deleted: bool = False
    """A change removed them. `line` is then where they would now stand."""
    ambiguous: bool = False
    """They stand again further down."""


class Remark(Value):
    """One entry in one seat's list of findings."""

    severity: Severity
    text: Text
    source: Text | None = None
    quote: Text | None = None
    spot: Spot | None = None
    founded: bool = True
    """False if its quotation was not found, or it owed one and has none."""


class Finding(Value):
    """A worker's reply to a brief, or the orchestrator's join of them."""

    answer: Text
    sources: tuple[Text, ...]
    quotes: tuple[Quote, ...] = ()


class Assignment(Value):
    """A brief as it was handed out."""

    id: str
    question: Text
    sources: tuple[Text, ...]
    shape: Text | None = None
    max_words: int
    passages: tuple[Span, ...] | None = None
    """Where its sources were split between briefs: its own part of them."""


class Robustness(Value):
    """Whether the winner still wins on parts of the judging. None where there is no such part."""

    shown_first: bool | None = None
    shown_second: bool | None = None
    without_judge: tuple[bool, ...] = ()
    """One entry for each judge of a panel."""
    holds: bool


class Ranking(Value):
    outcome: Outcome
    winner: str | None = None
    rival: str | None = None
    """The proposal that came closest to the leader."""
    preference: float | None = None
    """The judge's preference for the leader over that rival; not the chance of being right."""
    tied: tuple[str, ...] = ()
    scores: dict[str, float] = {}
    same_as: dict[str, str] = {}
    """Proposals whose text is that of an earlier seat's, which stands for them."""
    follows_order: bool = False
    """Every comparison went to the same position, whichever text stood there."""
    robustness: Robustness | None = None
    ground: Literal["veto", "only", "judge", "overruled", "seats"] | None = None
    """Why the winning position won. None where the drafts were not grouped, and for a tie."""

    @property
    def is_level(self) -> bool:
        """Only the tie rule named the winner: the judge could not tell, or was off."""
        return self.winner is not None and self.outcome in ("tied", "unjudged")

    def allows(self, choice: str) -> bool:
        """Whether a person can choose this proposal without going against the judge."""
        return self.outcome == "unjudged" or choice in (self.winner, *self.tied)


class Calibration(Value):
    """A judge's result on an exam, as it stood when the run began."""

    judge: Text
    method: Method
    exam: Text
    pairs: int
    accuracy: float
    low: float
    high: float
    ties: float
    at: float
