"""Indexes the runs that were stored before the word index was, and gives them today's titles.

Each journal must be read for it, which in a large store takes minutes. So it is no part of the
migration, and goes in short transactions that hold up no run and lose nothing if it is stopped.
"""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, select, update

from concilio.errors import Untrusted
from concilio.journal.journal import Journal
from concilio.journal.searched import as_lines
from concilio.journal.stored import Stored
from concilio.journal.summary import searched_in, summary_of
from concilio.stores import rows
from concilio.stores.database import Database
from concilio.stores.schema import indexes, runs, unindexed
from concilio.stores.searching import terms_to_index
from concilio.stores.threads import Threads

AT_ONCE = 25
WORTH_A_WARNING = 200
"""Runs. Fewer take a few seconds at most."""

log = logging.getLogger("concilio")


class Reread(NamedTuple):
    number: int
    summary: dict[str, Any]
    """The new values for its row in `runs`."""
    lines: str


class Backfill:
    def __init__(self, database: Database, threads: Threads) -> None:
        self._database, self._threads = database, threads
        self._one_at_a_time = asyncio.Lock()
        self._done = False

    async def of_all(self) -> None:
        if await self._due(None):
            async with self._one_at_a_time:
                if len(due := await self._due(None)) > WORTH_A_WARNING:
                    log.warning("Indexing %s earlier runs. This is done once.", f"{len(due):,}")
                await self._index(due)

    async def of(self, ids: Sequence[str]) -> bool:
        """Only these runs. Says whether any needed it."""
        await self._index(due := await self._due(ids))
        return bool(due)

    async def _due(self, ids: Sequence[str] | None) -> list[int]:
        def work(db: Connection) -> list[int]:
            self._done = not (self._database.is_upgraded and db.scalar(select(unindexed).limit(1)))
            if self._done:
                return []
            due = select(runs.c.number, runs.c.id).where(runs.c.number == unindexed.c.run)
            found = db.execute(due.order_by(runs.c.number.desc()))
            return [number for number, run in found if wanted is None or run in wanted]

        wanted = None if ids is None else set(ids)
        return [] if self._done else await self._threads.read(work)

    async def _index(self, numbers: Sequence[int]) -> None:
        for some in batched(numbers, AT_ONCE, strict=False):
            if read := await self._threads.read(partial(_reread, numbers=some)):
                await self._threads.write(partial(self._write, read=read))

    def _write(self, db: Connection, read: Sequence[Reread]) -> None:
        locked = select(runs.c.number).where(runs.c.number.in_([it.number for it in read]))
        db.execute(locked.order_by(runs.c.number).with_for_update())
        for number, summary, lines in read:
            # If its mark is gone, it was redacted, deleted or indexed after it was read.
            if db.execute(delete(unindexed).where(unindexed.c.run == number)).rowcount:
                db.execute(update(runs).where(runs.c.number == number).values(summary))
                kept = update(indexes).where(indexes.c.run == number)
                db.execute(kept.values(rows.passages_row(lines)))
                self._database.words.put(db, number, terms_to_index(lines))


def _reread(db: Connection, numbers: Sequence[int]) -> list[Reread]:
    due = select(runs.c.number, runs.c.id, runs.c.title).where(
        runs.c.number == unindexed.c.run, runs.c.number.in_(numbers)
    )
    return [_reread_one(db, *row) for row in db.execute(due).all()]


def _reread_one(db: Connection, number: int, run: str, title: str) -> Reread:
    try:
        record = Journal.open(Stored(run, *rows.read(db, number), False)).record
    except Untrusted:  # A damaged run is still found by the words that were kept beside it.
        kept = db.scalar(select(indexes.c.search).where(indexes.c.run == number)) or ""
        return Reread(number, {"title": title}, as_lines([("question", title), ("text", kept)]))
    summary = summary_of(record)
    columns = {"title": rows.storable(summary.title), "agreement": summary.agreement}
    return Reread(number, columns, rows.storable(searched_in(record)))
