"""The shape of the statistics, as `stats --json` prints them."""

from concilio.values import CompactModel, Outcome


class Day(CompactModel):
    day: str
    """In UTC."""
    runs: int
    failed: int
    cost: float | None


class StepTally(CompactModel):
    ceremony: str
    step: str
    deliberations: int
    tied: int
    failed: int
    reviewed: int
    """Proposals that another seat reviewed."""
    changed: int
    """Those whose words a revision then changed."""
    median_seconds: float
    mean_cost: float | None


class JudgeTally(CompactModel):
    judge: str
    deliberations: int
    tied: int
    pairs: int
    """Seen in both orders."""
    by_position: int
    """Pairs in which the same position won both times, whichever text stood there."""
    unequal: int
    """Pairs of unequal length in which the same text won both times."""
    longer: int
    """Those of them that the longer text won."""
    calibrated: bool


class SeatTally(CompactModel):
    ceremony: str
    name: str
    model: str | None
    contests: int
    """Deliberations that the judge decided. A tie is nobody's win."""
    wins: int
    even_share: float
    """The wins that it would have if every seat were as good."""


class ModelTally(CompactModel):
    model: str
    calls: int
    failures: dict[str, int]

    @property
    def failed(self) -> int:
        return sum(self.failures.values())


class Reviews(CompactModel):
    proposals: int
    changed: int
    calls: int
    """Spent on critiques and revisions."""
    answers: dict[str, int]
    """Objections, by how their authors answered."""


class Poor(CompactModel):
    run: str
    question: str
    ceremony: str
    step: str
    outcome: Outcome
    faults: list[str]
    advice: str


class Pattern(CompactModel):
    """Something that holds across the runs."""

    text: str
    advice: str
    doubt: bool = True


class Statistics(CompactModel):
    runs: int
    statuses: dict[str, int]
    caveats: dict[str, int]
    """Runs that were `noop`, `rejudges`, `fast` or `fell_back`. The first two add no steps."""
    deliberations: int
    outcomes: dict[str, int]
    agreements: dict[str, int]
    """Of the deliberations whose drafts were grouped into positions."""
    flags: dict[str, int]
    median_seconds: float | None
    """A run's time, without its waits."""
    slow_seconds: float | None
    """The 90th percentile."""
    calls: int
    cost: float | None
    """Of the runs whose cost is known."""
    unpriced: int
    days: list[Day]
    steps: list[StepTally]
    judges: list[JudgeTally]
    seats: list[SeatTally]
    models: list[ModelTally]
    reviews: Reviews
    baselines: dict[str, dict[str, int]]
    """How often the winner was `better`, `tied` or `worse` than `one_model` and `first_draft`."""
    poor_in_all: int
    poor: list[Poor]
    """The gravest, and among equals the newest."""
    findings: list[Pattern] = []
