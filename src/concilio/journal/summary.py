"""The row kept beside each journal, so that listing and searching need not read journals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

from concilio.journal.figures import figures_of
from concilio.journal.record import Record
from concilio.journal.searched import Match, as_lines, passages_of
from concilio.journal.values import RunStatus
from concilio.text.question import LONGEST_TITLE, question_among
from concilio.text.strings import excerpt
from concilio.values import Agreement, CompactModel, Outcome


class Summary(CompactModel):
    id: str
    ceremony: str
    title: str
    status: RunStatus
    outcome: Outcome | None
    attendance: str | None
    models: str
    started: datetime
    ended: datetime | None
    calls: int
    cost: float | None
    agreement: Agreement | None = None
    superseded_by: str | None = None
    matches: list[Match] = []
    """Why a search found it."""


LinkKind = Literal["follows", "supersedes", "rejudges"]
EARLIER = "earlier_decision"
"""The input in which a follow-up is told of the run that it follows."""


class Link(NamedTuple):
    """From a later run to the one that it builds on, whose text it holds copies of."""

    earlier: str
    later: str
    kind: LinkKind
    status: RunStatus = "running"
    """The later run's."""


def successor(links: Iterable[Link]) -> str | None:
    """Of the links to one run, oldest first."""
    found = [it.later for it in links if it.kind == "supersedes" and it.status == "completed"]
    return found[-1] if found else None


def links_of(record: Record) -> list[Link]:
    earlier = [(getattr(record, kind), kind) for kind in get_args(LinkKind)]
    earlier += [(run, "supersedes") for run in (record.revisit.before if record.revisit else ())]
    return [Link(run, record.id, kind) for run, kind in earlier if run]


@dataclass(frozen=True)
class Index:
    summary: Summary
    search: str | None
    """What a search looks in, from `as_lines`. None leaves it and the figures as they were."""
    figures: dict[str, Any]
    """What statistics are computed from, as JSON values."""
    links: Sequence[Link] = ()


@dataclass(frozen=True)
class Query:
    """Which runs to list: newest first, or with `text` the best match first."""

    status: RunStatus | tuple[RunStatus, ...] | None = None
    """One, or any of several."""
    ceremony: str | None = None
    outcome: Outcome | None = None
    model: str | None = None
    text: str | None = None
    """Words and "quoted phrases" that must all occur, or the start of an id."""
    since: datetime | None = None
    before: str | None = None
    """The id of the last run on the page before."""
    limit: int | None = 20

    @property
    def words(self) -> str:
        return (self.text or "").strip()


def about(record: Record) -> str:
    """What the run was asked, without the context that came with the question."""
    task = record.definition.steps[0].config.task or ""
    inputs = {k: v for k, v in record.inputs.items() if not (record.follows and k == EARLIER)}
    # The task of `ask` is the user's own question. Any other is the same in every run.
    return question_among(task, {} if record.ceremony == "ask" and task else inputs)


def title_of(record: Record) -> str:
    return excerpt(about(record), LONGEST_TITLE)


def _progress(record: Record) -> dict[str, Any]:
    last = record.result if record.status == "completed" else next(reversed(record.steps), None)
    return {
        "outcome": last.outcome if last else None,
        "attendance": last.attendance if last else None,
        "agreement": last.agreement if last else None,
        "calls": record.usage.calls,
        "cost": record.usage.cost,
    }


def summary_of(record: Record) -> Summary:
    return Summary(
        id=record.id,
        ceremony=record.ceremony,
        title=title_of(record),
        status=record.status,
        models=", ".join(record.models),
        started=record.started,
        ended=record.ended,
        superseded_by=record.superseded_by,
        **_progress(record),
    )


def advanced(index: Index, record: Record) -> Index:
    """After a step. The rest waits for a stop, or a long run would rewrite it all at every step."""
    return Index(index.summary.model_copy(update=_progress(record)), None, index.figures)


def searched_in(record: Record) -> str:
    return as_lines([("question", title_of(record)), *passages_of(record)])


def index_of(record: Record) -> Index:
    # With these, `stale` need not open a run whose files are as they were.
    files = [[it.path, it.in_repository, it.sha256, it.depth] for it in record.sources if it.path]
    figures = figures_of(record) | ({"files": files} if files else {})
    return Index(summary_of(record), searched_in(record), figures, links_of(record))
