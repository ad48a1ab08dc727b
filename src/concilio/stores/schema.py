"""The tables. A change needs a file in `migrations/`."""

import sqlite3

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    event,
)

VERSION = "0005"
QUEUED = "queued"
"""In `runs.driver`: nobody drives the run yet, and any process may claim it."""

Number = BigInteger().with_variant(Integer, "sqlite")
Digits = Text().with_variant(Text(collation="C"), "postgresql")
"""An id or a hash, ordered by its bytes whatever the server's locale."""
metadata = MetaData()

version = Table("alembic_version", metadata, Column("version_num", Text, primary_key=True))

runs = Table(
    "runs",
    metadata,
    Column("number", Number, primary_key=True),
    Column("id", Digits, nullable=False, unique=True),
    # The fencing token: it rises at each claim, and writes with an older one are refused.
    Column("epoch", Integer, nullable=False),
    Column("driver", Text),
    Column("ceremony", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("outcome", Text),
    Column("attendance", Text),
    Column("models", Text, nullable=False),
    Column("started", Double, nullable=False),
    Column("ended", Double),
    Column("calls", Integer, nullable=False),
    Column("cost", Double),
    # On Postgres: when the driver's lease expires.
    Column("alive_until", Double, nullable=False, server_default="0"),
    # As of the last claim: consecutive driver crashes, and how many texts the run had.
    Column("crashes", Integer, nullable=False, server_default="0"),
    Column("progress", Integer, nullable=False, server_default="0"),
    # The outbox: the last event that this row reflects, and the last that was published.
    Column("summarised", Integer, nullable=False, server_default="0"),
    Column("published", Integer, nullable=False, server_default="0"),
    Column("publishing_until", Double, nullable=False, server_default="0"),
    Column("agreement", Text),
    Index("runs_by_status", "status", "number"),
    Index("runs_by_driver", "driver"),
    sqlite_autoincrement=True,  # Never reuse a number, which a stale driver may still write to.
)

UNPUBLISHED = runs.c.published < runs.c.summarised
# As a partial `Index`, it would load SQLAlchemy's Postgres dialect at every start.
_UNPUBLISHED_INDEX = "CREATE INDEX runs_unpublished ON runs (number) WHERE published < summarised"
event.listen(runs, "after_create", lambda _table, db, **_: db.exec_driver_sql(_UNPUBLISHED_INDEX))

indexes = Table(
    "indexes",
    metadata,
    Column("run", Number, primary_key=True, autoincrement=False),
    Column("figures", Text, nullable=False),
    # What release 0.1 searched. It is emptied once the run has `passages`, which are deflated.
    Column("search", Text, nullable=False),
    Column("passages", LargeBinary),
)

# The runs that `backfill.py` has yet to add to `words`.
unindexed = Table(
    "unindexed", metadata, Column("run", Number, primary_key=True, autoincrement=False)
)

_WORDS = {
    "sqlite": [
        "CREATE VIRTUAL TABLE words USING fts5(terms, tokenize=\"ascii tokenchars '_'\""
        # An older SQLite can delete from the index only if it keeps a copy of each run's terms.
        + (", content='', contentless_delete=1)" if sqlite3.sqlite_version_info >= (3, 43) else ")")
    ],
    "postgresql": [
        "CREATE TABLE words "
        "(run bigint PRIMARY KEY, terms text NOT NULL, lexemes tsvector NOT NULL)",
        "CREATE INDEX words_by_lexeme ON words USING gin (lexemes)",
        # The planner's samples would keep words that were redacted.
        "ALTER TABLE words ALTER terms SET STATISTICS 0, ALTER lexemes SET STATISTICS 0",
    ],
}


def create_words(db: Connection) -> None:
    """The one table that differs between the databases. `word_index.py` reads and writes it."""
    for statement in _WORDS[db.dialect.name]:
        db.exec_driver_sql(statement)


event.listen(indexes, "after_create", lambda _table, db, **_: create_words(db))
event.listen(indexes, "after_drop", lambda _table, db, **_: db.exec_driver_sql("DROP TABLE words"))

events = Table(
    "events",
    metadata,
    Column("run", Number, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

texts = Table(
    "texts",
    metadata,
    Column("run", Number, primary_key=True),
    Column("hash", Digits, primary_key=True),
    Column("salt", LargeBinary, nullable=False),
    Column("deflated", LargeBinary, nullable=False),
)

calibrations = Table(
    "calibrations",
    metadata,
    Column("number", Number, primary_key=True),
    Column("judge", Text, nullable=False, index=True),
    Column("result", Text, nullable=False),
)

sign_outs = Table(
    "sign_outs",
    metadata,
    Column("session", Text, primary_key=True),
    Column("until", Double, nullable=False),
)

links = Table(
    "links",
    metadata,
    Column("run", Number, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("earlier", Digits, primary_key=True, index=True),
)
