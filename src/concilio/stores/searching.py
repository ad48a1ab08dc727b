"""Searching runs: what goes into the word index, and the order in which its matches come."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, islice

from sqlalchemy import ColumnElement, Connection, select

from concilio.journal.searched import Match, from_lines, matches_in
from concilio.stores.schema import indexes, runs
from concilio.stores.word_index import WordIndex
from concilio.text.words import Phrase, phrases_of, terms_of

RANKED = 300
"""How many of the newest matches of each kind are ordered by score. Older ones follow by date,
so that a word which most runs hold costs little more than a rare one."""
IN_QUESTION = "_"
"""Before a term, it makes another: that the run's question holds it."""
BETWEEN_TEXTS = " _ "
"""A term that nobody can type, so that no phrase matches across two texts."""


def terms_to_index(lines: str) -> str:
    passages = [(place, terms_of(text)) for place, text in from_lines(lines)]
    asked = (term for place, terms in passages if place == "question" for term in terms.split())
    marked = " ".join(IN_QUESTION + term for term in asked)
    return BETWEEN_TEXTS.join([marked, *(terms for _, terms in passages)])


def best_first(
    db: Connection,
    index: WordIndex,
    typed: str,
    among: ColumnElement[bool],
    after: str | None,
    most: int | None,
) -> list[int]:
    """The numbers of the matching runs. `after` is the id of the last one on the page before."""
    if not after:
        return list(islice(_distinct(_matching(db, index, typed, among)), most))
    # It keeps its place even if it has left the filters since, as a run does that was approved.
    last = db.scalar(select(runs.c.number).where(runs.c.id == after))
    found = _distinct(_matching(db, index, typed, among | (runs.c.id == after)))
    rest = dropwhile(lambda number: number != last, found)
    return list(islice(rest, 1, None if most is None else most + 1))


def _matching(
    db: Connection, index: WordIndex, typed: str, among: ColumnElement[bool]
) -> Iterator[int]:
    """By id, then by the question, then by whole words anywhere, and then by words' starts."""
    if prefix := _id_prefix(typed):
        named = select(runs.c.number).where(id_starts_with(prefix), among)
        yield from db.scalars(named.order_by(runs.c.number.desc())).all()
    if not (loose := phrases_of(typed)):
        return
    whole = [replace(phrase, start=None) for phrase in loose]
    asked = [Phrase(tuple(IN_QUESTION + term for term in phrase.terms)) for phrase in whole]
    for phrases in [asked, whole, *([loose] if loose != whole else [])]:
        scored = index.newest(db, phrases, among, RANKED)
        yield from (number for number, _ in sorted(scored, key=lambda it: -it[1]))
        if len(scored) == RANKED:
            yield from index.every(db, phrases, among)


def _distinct(numbers: Iterator[int]) -> Iterator[int]:
    seen = set()
    for number in numbers:
        if number not in seen:
            seen.add(number)
            yield number


def id_starts_with(prefix: str) -> ColumnElement[bool]:
    return (runs.c.id >= prefix) & (runs.c.id <= prefix.ljust(32, "f"))


def _id_prefix(typed: str) -> str | None:
    prefix = typed.strip().lower()
    return prefix if re.fullmatch(r"[0-9a-f]{4,32}", prefix) else None


def matches(db: Connection, numbers: Sequence[int], typed: str) -> dict[int, list[Match]]:
    """What to show of each run, so that a reader sees why it was found."""
    wanted = select(runs.c.number, runs.c.id, indexes.c.passages).where(
        indexes.c.run == runs.c.number, runs.c.number.in_(numbers)
    )
    phrases, prefix, found = phrases_of(typed), _id_prefix(typed), {}
    for number, run, passages in db.execute(wanted).all():
        if prefix and run.startswith(prefix):
            found[number] = [Match.of("id", [(prefix, True), (run.removeprefix(prefix), False)])]
        else:
            with suppress(zlib.error, UnicodeDecodeError):  # Then it is listed with no extract.
                found[number] = matches_in(zlib.decompress(passages or b"").decode(), phrases)
    return found
