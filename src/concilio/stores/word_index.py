"""The full-text index of runs, which each database keeps in its own way in the table `words`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Protocol
from zlib import crc32

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Connection,
    Row,
    Select,
    any_,
    column,
    exists,
    func,
    literal,
    literal_column,
    select,
    table,
)

from concilio.stores.schema import runs
from concilio.text.words import Phrase

Scored = tuple[int, float]
"""A run's number, and how well it matches: the higher, the better."""


class WordIndex(Protocol):
    def put(self, db: Connection, run: int, terms: str) -> None:
        """Index a run's terms, in place of any that it had."""

    def forget(self, db: Connection, run: int) -> None: ...

    def newest(
        self, db: Connection, phrases: Sequence[Phrase], among: ColumnElement[bool], most: int
    ) -> list[Scored]:
        """The newest runs that hold every phrase. `among` is a condition on `runs`."""

    def every(
        self, db: Connection, phrases: Sequence[Phrase], among: ColumnElement[bool]
    ) -> list[int]:
        """All of them, newest first, without the cost of scoring them."""


class Fts5:
    """SQLite's. Terms hold no quotation marks, so none can be taken for its query language."""

    OPTIMIZE = "INSERT INTO words (words) VALUES ('optimize')"
    """Until the index is rewritten by this, a deleted run's terms are only marked as gone."""
    _words = table("words", column("rowid"), column("terms"))

    def put(self, db: Connection, run: int, terms: str) -> None:
        db.exec_driver_sql("REPLACE INTO words (rowid, terms) VALUES (?, ?)", (run, terms))

    def forget(self, db: Connection, run: int) -> None:
        db.exec_driver_sql("DELETE FROM words WHERE rowid = ?", (run,))

    def newest(
        self, db: Connection, phrases: Sequence[Phrase], among: ColumnElement[bool], most: int
    ) -> list[Scored]:
        scored = self._matching(phrases, among).add_columns(literal_column("-bm25(words)"))
        return [(run, score) for run, score in db.execute(scored.limit(most))]

    def every(
        self, db: Connection, phrases: Sequence[Phrase], among: ColumnElement[bool]
    ) -> list[int]:
        return list(db.scalars(self._matching(phrases, among)))

    def _matching(self, phrases: Sequence[Phrase], among: ColumnElement[bool]) -> Select[Any]:
        def either(phrase: Phrase) -> str:
            exact = f'"{" ".join(phrase.terms)}"'
            if phrase.start == phrase.terms[0]:
                return f"{exact}*"
            return f'({exact} OR "{phrase.start}"*)' if phrase.start else exact

        run, terms = self._words.c
        # Without the `+ 0`, SQLite may go through the runs and search the index anew for each.
        wanted = exists().where(runs.c.number == run + 0, among)
        found = terms.match(" AND ".join(map(either, phrases)))
        return select(run).where(found, wanted).order_by(run.desc())


class Gin:
    """Postgres's: a GIN index on a `tsvector`.

    Its own phrase search reads every run that has the words, and is blind past a run's 16,383rd.
    So each pair of neighbouring terms is indexed too, by a short hash, and the few runs that have
    a phrase's pairs are then checked against `terms`.
    """

    LAST_POSITION = 16_383
    POSITIONS_KEPT = 8
    """Of each term. More would hardly change its score."""
    FEW_RUNS = 1000
    """If fewer pass the filters, it is quicker to list them than to look up every match."""
    TERM_BYTES = 500_000
    """With the pairs and the positions, that is within a `tsvector`'s limit of 1 MB."""
    _words = table("words", column("run"), column("terms"), column("lexemes"))

    def put(self, db: Connection, run: int, terms: str) -> None:
        db.exec_driver_sql(
            "INSERT INTO words (run, terms, lexemes) VALUES (%s, %s, %s::tsvector) ON CONFLICT "
            "(run) DO UPDATE SET terms = excluded.terms, lexemes = excluded.lexemes",
            (run, f" {terms} ", self._vector(terms.split())),
        )

    def _vector(self, terms: list[str]) -> str:
        places = defaultdict[str, list[str]](list)
        for number, term in enumerate(terms, 1):
            if len(own := places[term]) < self.POSITIONS_KEPT and number <= self.LAST_POSITION:
                own.append(str(number))
        sizes = accumulate(len(term.encode()) for term in places)
        kept = (it for it, size in zip(places, sizes, strict=True) if size <= self.TERM_BYTES)
        placed = (f"{term}:{','.join(places[term])}" if places[term] else term for term in kept)
        return " ".join([*placed, *_pairs(terms)])

    def forget(self, db: Connection, run: int) -> None:
        db.exec_driver_sql("DELETE FROM words WHERE run = %s", (run,))

    def newest(
        self, db: Connection, phrases: Sequence[Phrase], among: ColumnElement[bool], most: int
    ) -> list[Scored]:
        found = self._matching(db, phrases, among).limit(most).subquery()
        anywhere = " | ".join(it for phrase in phrases for it in self._lexemes(phrase))
        score = func.ts_rank(self._words.c.lexemes, _tsquery(anywhere), 1)
        scored = select(found.c.run, score).join(self._words, self._words.c.run == found.c.run)
        return [(run, score) for run, score in _by_index(db, scored.order_by(found.c.run.desc()))]

    def every(
        self, db: Connection, phrases: Sequence[Phrase], among: ColumnElement[bool]
    ) -> list[int]:
        return [run for (run,) in _by_index(db, self._matching(db, phrases, among))]

    def _matching(
        self, db: Connection, phrases: Sequence[Phrase], among: ColumnElement[bool]
    ) -> Select[Any]:
        def needed(phrase: Phrase) -> str:
            either = " | " if phrase.start else " & "
            return f"({either.join([*self._lexemes(phrase), *_pairs(phrase.terms)])})"

        words, query = self._words, _tsquery(" & ".join(map(needed, phrases)))
        # The planner cannot tell how common a word is, so each `offset(0)` settles a stage for it.
        found = select(words.c.run, words.c.terms).where(words.c.lexemes.op("@@")(query))
        indexed = found.offset(0).subquery()
        ordered = select(indexed).order_by(indexed.c.run.desc()).offset(0).subquery()
        few = db.scalars(select(runs.c.number).where(among).limit(self.FEW_RUNS)).all()
        passes = select(1).where(runs.c.number == ordered.c.run, among).offset(0).exists()
        listed = ordered.c.run == any_(literal(list(few), ARRAY(BigInteger)))
        wanted = select(ordered.c.run).where(listed if len(few) < self.FEW_RUNS else passes)
        long = (f" {' '.join(it.terms)} " for it in phrases if len(it.terms) > 1)
        checks = (ordered.c.terms.contains(it, autoescape=True) for it in long)
        return wanted.where(*checks).order_by(ordered.c.run.desc())

    @staticmethod
    def _lexemes(phrase: Phrase) -> list[str]:
        return [*phrase.terms, *([f"{phrase.start}:*"] if phrase.start else [])]


def _pairs(terms: Sequence[str]) -> set[str]:
    return {f"~{crc32(f'{a} {b}'.encode()) & 0xFFFF:x}" for a, b in pairwise(terms)}


def _tsquery(query: str) -> ColumnElement[Any]:
    return literal(query).op("::")(literal_column("tsquery"))


def _by_index(
    db: Connection, statement: Select[*tuple[Any, ...]]
) -> Sequence[Row[*tuple[Any, ...]]]:
    """The planner takes `words` for a small table, since it does not count the long values."""
    with db.connection.driver_connection.transaction():  # type: ignore[union-attr]
        db.exec_driver_sql(
            "SET LOCAL enable_seqscan = off; SET LOCAL jit = off;"
            "SET LOCAL plan_cache_mode = force_custom_plan"
        )
        return db.execute(statement).all()
