"""The row kept beside each journal, so that listing and searching need not read journals."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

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


@dataclass(frozen=True)
class Index:
    summary: Summary
    search: str | None
    """What a text search looks in, case-folded. None leaves it and the figures as they were."""
    figures: dict[str, Any]
    """What statistics are computed from, as JSON values."""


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
    given = next(iter(record.inputs.values()), None)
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
    ]
    search = "\n".join(text[:SEARCHED_CHARACTERS] for text in searched).casefold()
    return Index(summary_of(record), search, figures_of(record))
