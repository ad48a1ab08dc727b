"""Listing the runs that a query asks for, from the rows kept beside their journals."""

import json
from collections import defaultdict
from collections.abc import Mapping
from itertools import batched
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, and_, or_, select, true

from concilio.errors import StoreError
from concilio.journal.summary import Query, Summary, successor
from concilio.journal.values import RunStatus
from concilio.stores import searching
from concilio.stores.database import Database
from concilio.stores.migrate import is_current
from concilio.stores.rows import links_to, storable
from concilio.stores.schema import indexes, runs

RunRow = Row[*tuple[Any, ...]]

MOST_EXTRACTED = 501
"""Runs of one answer whose matching words are shown: the longest page, and one to spare."""


def status_of(row: RunRow) -> RunStatus:
    stored: RunStatus = row.status
    return "interrupted" if stored == "running" and not row.attended else stored


def summaries(db: Connection, database: Database, query: Query) -> list[Summary]:
    indexed = database.is_upgraded
    columns = (column for column in runs.c if indexed or column is not runs.c.agreement)
    found = {row.number: _summary(row) for row in _rows(db, database, select(*columns), query)}
    later = defaultdict(list)
    for link in links_to(db):
        later[link.earlier].append(link)
    for summary in (it for it in found.values() if it.id in later):
        summary.superseded_by = successor(later[summary.id])
    if indexed and query.words:
        shown = searching.matches(db, list(found)[:MOST_EXTRACTED], storable(query.words))
        for number, matches in shown.items():
            found[number].matches = matches
    return list(found.values())


def figures(db: Connection, database: Database, query: Query) -> list[Mapping[str, Any]]:
    wanted = select(*runs.c["number", "id", "ceremony", "title", "status"], indexes.c.figures)
    return [
        json.loads(row.figures)
        | {"id": row.id, "ceremony": row.ceremony, "title": row.title, "status": status_of(row)}
        for row in _rows(db, database, wanted.where(indexes.c.run == runs.c.number), query)
    ]


def _summary(row: RunRow) -> Summary:
    """A driver that died has not written down what its last calls cost."""
    status = status_of(row)
    cost = row.cost if status == row.status else None
    return Summary.model_validate(row._asdict() | {"status": status, "cost": cost})


def _rows(
    db: Connection, database: Database, wanted: Select[*tuple[Any, ...]], query: Query
) -> list[RunRow]:
    attended, words = database.attended(db), storable(query.words)
    wanted, among = wanted.add_columns(attended.label("attended")), _filters(query, attended)
    before = query.before and storable(query.before)
    if words and database.is_upgraded:
        numbers = searching.best_first(db, database.words, words, among, before, query.limit)
        found = {
            row.number: row
            for some in batched(numbers, 1000, strict=False)
            for row in db.execute(wanted.where(runs.c.number.in_(some)))
        }
        return [found[number] for number in numbers if number in found]
    if words:
        among &= _scan_for(db, words)
    if before:
        page = runs.alias()
        among &= runs.c.number < select(page.c.number).where(page.c.id == before).scalar_subquery()
    return list(db.execute(wanted.where(among).order_by(runs.c.number.desc()).limit(query.limit)))


def _filters(query: Query, attended: ColumnElement[bool]) -> ColumnElement[bool]:
    """A condition on `runs`. `attended` says whether a run has a driver."""
    conditions = []
    if query.status:
        statuses = [query.status] if isinstance(query.status, str) else query.status
        conditions.append(or_(*(_has_status(status, attended) for status in statuses)))
    if query.ceremony:
        conditions.append(runs.c.ceremony == storable(query.ceremony))
    if query.outcome:
        conditions.append(runs.c.outcome == query.outcome)
    if query.model:
        conditions.append(runs.c.models.icontains(storable(query.model), autoescape=True))
    if query.since:
        conditions.append(runs.c.started >= query.since.timestamp())
    return and_(true(), *conditions)


def _has_status(status: RunStatus, attended: ColumnElement[bool]) -> ColumnElement[bool]:
    match status:
        case "running":
            return (runs.c.status == "running") & attended
        case "interrupted":
            return (runs.c.status == "interrupted") | ((runs.c.status == "running") & ~attended)
        case _:
            return runs.c.status == status


def _scan_for(db: Connection, words: str) -> ColumnElement[bool]:
    """For a read-only file that has no word index: each word as it is spelt, in any case."""
    if is_current(db):
        message = "this store is read-only, and some of its runs are not yet indexed for search"
        raise StoreError(message, "Copy it to a folder of yours.")
    searched = indexes.alias()
    held = (searched.c.search.contains(it, autoescape=True) for it in words.casefold().split()[:32])
    return select(1).where(searched.c.run == runs.c.number, *held).exists()
