"""Journals and summaries as rows: the statements, without the threads and claims around them."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, delete, insert, select, update

from concilio.domain.chain import SaltedText
from concilio.domain.errors import StoreError
from concilio.domain.summary import Index, Query
from concilio.domain.text import whole
from concilio.ports import Batch
from concilio.stores.schema import events, indexes, runs, texts

# Statements on the hot path are built once.
_ADD_EVENTS, _ADD_TEXTS = insert(events), insert(texts)
_SET_SUMMARY = update(runs).where(runs.c.number == bindparam("n"))
_SET_INDEX = update(indexes).where(indexes.c.run == bindparam("n"))


def storable(text: str) -> str:
    return whole(text).replace("\0", " ")  # Postgres has no NUL in text. The journal keeps it.


def summary_row(batch: Batch) -> dict[str, Any]:
    assert batch.index
    summary = batch.index.summary
    row = {k: storable(v) if isinstance(v, str) else v for k, v in vars(summary).items()}
    ended = summary.ended.timestamp() if summary.ended else None
    last = batch.first + len(batch.bodies) - 1
    return row | {"started": summary.started.timestamp(), "ended": ended, "summarised": last}


def index_row(index: Index) -> dict[str, str]:
    figures = json.dumps(index.figures, separators=(",", ":"))
    return {"search": storable(index.search), "figures": figures}


def write(db: Connection, batches: Sequence[tuple[int, Batch]]) -> None:
    """Append to any number of runs, each given by its number, in at most four statements."""
    event_rows = [
        {"run": run, "number": number, "body": body}
        for run, batch in batches
        for number, body in enumerate(batch.bodies, batch.first)
    ]
    text_rows = [
        {"run": run, "hash": t.hash, "salt": t.salt, "deflated": zlib.compress(t.text.encode(), 1)}
        for run, batch in batches
        for t in batch.texts
    ]
    indexed = [(run, b, b.index) for run, b in batches if b.index and b.first > 1]
    summary_rows = [{"n": run, **summary_row(batch)} for run, batch, _ in indexed]
    for row in summary_rows:
        del row["id"]
    for statement, rows in (
        (_ADD_EVENTS, event_rows),
        (_ADD_TEXTS, text_rows),
        (_SET_SUMMARY, summary_rows),
        (_SET_INDEX, [{"n": run, **index_row(index)} for run, _, index in indexed]),
    ):
        if rows:
            db.execute(statement, rows)
    for run, batch in batches:
        for erased in batch.erased:
            db.execute(delete(texts).where(texts.c.run == run, texts.c.hash == erased))


def read(db: Connection, run: int) -> tuple[list[bytes], list[SaltedText]]:
    """Events first: a text that a later commit brings does no harm, where a missing one would."""
    bodies = list(
        db.scalars(select(events.c.body).where(events.c.run == run).order_by(events.c.number))
    )
    stored = db.execute(
        select(texts.c.hash, texts.c.salt, texts.c.deflated).where(texts.c.run == run)
    )
    try:
        return bodies, [SaltedText(h, salt, zlib.decompress(d).decode()) for h, salt, d in stored]
    except (zlib.error, UnicodeDecodeError) as error:
        raise StoreError(f"a stored text is damaged: {error}", "Restore a backup.") from error


def holds(db: Connection, run: int, number: int) -> bool:
    return bool(db.scalar(select(1).where(events.c.run == run, events.c.number == number)))


def erase(db: Connection, run: int) -> None:
    for table in (events, texts, indexes):
        db.execute(delete(table).where(table.c.run == run))
    db.execute(delete(runs).where(runs.c.number == run))


def matching(
    statement: Select[*tuple[Any, ...]], query: Query, attended: ColumnElement[bool]
) -> Select[*tuple[Any, ...]]:
    """Narrow a statement over `runs` to a query. `attended` says whether a run has a driver."""
    match query.status:
        case "running":
            statement = statement.where(runs.c.status == "running", attended)
        case "interrupted":
            orphaned = (runs.c.status == "running") & ~attended
            statement = statement.where((runs.c.status == "interrupted") | orphaned)
        case str(status):
            statement = statement.where(runs.c.status == status)
    if query.ceremony:
        statement = statement.where(runs.c.ceremony == storable(query.ceremony))
    if query.outcome:
        statement = statement.where(runs.c.outcome == query.outcome)
    if query.model:
        named = runs.c.models.icontains(storable(query.model), autoescape=True)
        statement = statement.where(named)
    if query.since:
        statement = statement.where(runs.c.started >= query.since.timestamp())
    if query.before:
        page = runs.alias()
        last = select(page.c.number).where(page.c.id == storable(query.before))
        statement = statement.where(runs.c.number < last.scalar_subquery())
    if words := storable(query.text or "").casefold().split()[:32]:
        searched = indexes.alias()
        found = (searched.c.search.contains(word, autoescape=True) for word in words)
        statement = statement.where(
            select(1).where(searched.c.run == runs.c.number, *found).exists()
        )
    return statement.order_by(runs.c.number.desc()).limit(query.limit)
