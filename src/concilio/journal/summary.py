"""The row kept beside each journal, so that listing and searching need not read journals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

from concilio.journal.figures import figures_of
from concilio.journal.record import Record
from concilio.journal.values import RunStatus
from concilio.text.strings import excerpt
from concilio.values import CompactModel, Outcome

SEARCHED_CHARACTERS = 4000
"""Of each input, task and result."""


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
    superseded_by: str | None = None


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
    """What a text search looks in, case-folded. None leaves it and the figures as they were."""
    figures: dict[str, Any]
    """What statistics are computed from, as JSON values."""
    links: Sequence[Link] = ()


@dataclass(frozen=True)
class Query:
    """Which runs to list, newest first."""

    status: RunStatus | None = None
    ceremony: str | None = None
    outcome: Outcome | None = None
    model: str | None = None
    text: str | None = None
    """Words that must all occur."""
    since: datetime | None = None
    before: str | None = None
    """The id of the last run on the page before."""
    limit: int | None = 20


def about(record: Record) -> str:
    """What the run was asked: its first input, or else its first step's task."""
    inputs = (
        text for name, text in record.inputs.items() if not (record.follows and name == EARLIER)
    )
    given = next(inputs, None)
    return given or record.definition.steps[0].config.task or ""


def title_of(record: Record) -> str:
    return excerpt(about(record), 120)


def _progress(record: Record) -> dict[str, Any]:
    last = record.result if record.status == "completed" else next(reversed(record.steps), None)
    return {
        "outcome": last.outcome if last else None,
        "attendance": last.attendance if last else None,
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


def index_of(record: Record) -> Index:
    searched = [
        record.ceremony,
        *record.inputs.values(),
        *(source.id for source in record.sources),
        *(step.config.task or "" for step in record.definition.steps),
        *(step.text or "" for step in record.steps),
        *(step.position or "" for step in record.steps),
        *(it for step in record.definition.steps for it in getattr(step.config, "options", ())),
        *(held.text for step in record.steps for held in step.positions),
    ]
    search = "\n".join(text[:SEARCHED_CHARACTERS] for text in searched).casefold()
    # With these, `stale` need not open a run whose files are as they were.
    files = [[it.path, it.in_repository, it.sha256, it.depth] for it in record.sources if it.path]
    figures = figures_of(record) | ({"files": files} if files else {})
    return Index(summary_of(record), search, figures, links_of(record))
