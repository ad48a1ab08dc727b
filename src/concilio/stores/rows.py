"""Journals and summaries as rows: the statements, without the threads and claims around them."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    Connection,
    Table,
    bindparam,
    delete,
    inspect,
    select,
    update,
)

from concilio.errors import Damaged
from concilio.journal.stored import Batch
from concilio.journal.summary import Index, Link
from concilio.journal.texts import SaltedText
from concilio.stores.schema import events, indexes, links, runs, texts, unindexed
from concilio.stores.searching import terms_to_index
from concilio.stores.word_index import WordIndex
from concilio.text.strings import fix_surrogates

# Statements on the hot path are built once.
_SET_SUMMARY = update(runs).where(runs.c.number == bindparam("n"))
_SET_INDEX = update(indexes).where(indexes.c.run == bindparam("n"))
_UNMARK = delete(unindexed).where(unindexed.c.run == bindparam("n"))


def storable(text: str) -> str:
    return fix_surrogates(text).replace(
        "\0", " "
    )  # Postgres has no NUL in text. The journal keeps it.


def summary_row(batch: Batch) -> dict[str, Any]:
    assert batch.index
    summary = batch.index.summary
    row = {k: storable(v) if isinstance(v, str) else v for k, v in vars(summary).items()}
    del row["id"], row["superseded_by"], row["matches"]  # These never change, or are worked out.
    ended = summary.ended.timestamp() if summary.ended else None
    last = batch.first + len(batch.bodies) - 1
    return row | {"started": summary.started.timestamp(), "ended": ended, "summarised": last}


def index_row(index: Index) -> dict[str, Any]:
    figures = json.dumps(index.figures, separators=(",", ":"))
    return {**passages_row(index.search or ""), "figures": figures}


def passages_row(lines: str) -> dict[str, Any]:
    return {"search": "", "passages": _deflated(storable(lines))}


def _deflated(text: str) -> bytes:
    """The window fits the text, since clearing a full one is most of what a short text costs."""
    data = text.encode()
    bits = min(zlib.MAX_WBITS, max(9, len(data).bit_length()))
    packer = zlib.compressobj(1, wbits=bits, memLevel=bits - 7)
    return packer.compress(data) + packer.flush()


def _add(db: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    """Straight to the driver: SQLAlchemy's work on each row costs twice what SQLite's does."""
    if rows:
        marks = ", ".join("?" if db.dialect.paramstyle == "qmark" else "%s" for _ in table.c)
        names = ", ".join(table.c.keys())
        db.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", rows)


def write(db: Connection, words: WordIndex, batches: Sequence[tuple[int, Batch]]) -> None:
    """Append to any number of runs, each given by its number."""
    event_rows = [
        (run, number, body)
        for run, batch in batches
        for number, body in enumerate(batch.bodies, batch.first)
    ]
    text_rows = [
        (run, t.hash, t.salt, _deflated(t.text)) for run, batch in batches for t in batch.texts
    ]
    _add(db, events, event_rows)
    _add(db, texts, text_rows)
    indexed = [(run, b, b.index) for run, b in batches if b.index and b.first > 1]
    if summaries := [{"n": run, **summary_row(batch)} for run, batch, _ in indexed]:
        db.execute(_SET_SUMMARY, summaries)
    if rewritten := [{"n": n, **index_row(it)} for n, _, it in indexed if it.search is not None]:
        db.execute(_SET_INDEX, rewritten)
    for run, batch in batches:
        index = batch.index
        # A run is found by its question from the start, and by the rest each time that it stops.
        if index and index.search is not None and (batch.first == 1 or _has_stopped(index)):
            words.put(db, run, terms_to_index(storable(index.search)))
            if batch.first > 1:
                db.execute(_UNMARK, {"n": run})
        for erased in batch.erased:
            db.execute(delete(texts).where(texts.c.run == run, texts.c.hash == erased))


def _has_stopped(index: Index) -> bool:
    return index.summary.status != "running"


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
        raise Damaged(f"a stored text is damaged: {error}", "Restore a backup.") from error


def links_to(db: Connection, earlier: str | None = None) -> list[Link]:
    """Oldest first; by default to any run. A read-only file may be older than their table."""
    if db.dialect.name == "sqlite" and not inspect(db).has_table(links.name):
        return []
    wanted = select(links.c.earlier, runs.c.id, links.c.kind, runs.c.status)
    wanted = wanted.join(runs, runs.c.number == links.c.run).order_by(links.c.run)
    found = db.execute(wanted.where(links.c.earlier == earlier) if earlier else wanted)
    return [Link(*row) for row in found]


def holds(db: Connection, run: int, number: int) -> bool:
    return bool(db.scalar(select(1).where(events.c.run == run, events.c.number == number)))


def erase(db: Connection, words: WordIndex, run: int) -> None:
    words.forget(db, run)
    for table in (events, texts, indexes, links, unindexed):
        db.execute(delete(table).where(table.c.run == run))
    db.execute(delete(runs).where(runs.c.number == run))
