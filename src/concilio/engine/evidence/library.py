"""Sources as passages: searched, read from a place, or split into parts."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from concilio.journal.values import Source, Span
from concilio.text import passages
from concilio.text.search import Index

LABEL = 60
"""Characters that the tag around a passage takes, besides its source's id."""


class Passage(NamedTuple):
    source: str
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start + len(self.source) + LABEL


class Library:
    """Its methods take time in proportion to the sources, so call them in a thread."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = {source.id: source for source in sources}

    @cached_property
    def _passages(self) -> list[Passage]:
        return [
            Passage(name, *span)
            for name, source in self.sources.items()
            for span in passages.cut(source.text, source.unit)
        ]

    @cached_property
    def _index(self) -> Index:
        return Index((name, self.sources[name].text[a:b]) for name, a, b in self._passages)

    def _matching(self, query: str, most: int = -1) -> Iterator[Passage]:
        return map(self._passages.__getitem__, self._index.best(query, most))

    def search(self, query: str, room: int, known: Iterable[Span] = ()) -> list[Span]:
        """The best passages that fit, but for those that the seat already has."""
        seen = list(known)
        new = (it for it in self._matching(query, 500) if not any(s.holds(*it) for s in seen))
        return self._spans(_within(new, room))

    def opening(self, query: str, room: int, cited: Iterable[Span]) -> list[Span]:
        """What earlier steps cited, then the best matches, then passages from all over."""
        first = [Passage(it.source, it.start, it.end) for it in cited if it.source in self.sources]
        first = _within(first, room * 2 // 3)
        spread = self._passages[:: max(len(self._passages) * passages.SIZE // room, 1)]
        return self._spans(_within([*first, *self._matching(query, 500), *spread], room))

    def read(self, source: Source, place: str, room: int) -> list[Span]:
        """From that place on. Empty if there is no such place."""
        start = passages.start_of(source.text, source.unit, place) if place else 0
        if start is None:
            return []
        own = [it for it in self._passages if it.source == source.id]
        later = own[bisect_right(own, start, key=lambda it: it.end) :]
        later[:1] = [it._replace(start=max(it.start, start)) for it in later[:1]]
        return self._spans(_within(later, room))

    def parts(
        self,
        names: Collection[str],
        of: Sequence[Span] | None,
        room: int,
        most: int | None,
        query: str,
    ) -> list[list[Span]]:
        """These sources, or stretches `of` them, in parts that each fit.

        If that takes more than `most` parts, they hold the passages that best match the query.
        """
        wanted = [
            it
            for it in self._passages
            if it.source in names and (of is None or any(span.holds(*it) for span in of))
        ]
        whole = (most or 0) * (room - passages.SIZE)
        if most and sum(it.size for it in wanted) > whole:
            among = set(wanted)
            chosen = set(
                _within([*filter(among.__contains__, self._matching(query)), *wanted], whole)
            )
            wanted = [it for it in wanted if it in chosen]
        parts, size = [list[Passage]()], 0
        for passage in wanted:
            if (size := size + passage.size) > room and parts[-1]:
                parts, size = [*parts, []], passage.size
            parts[-1].append(passage)
        return list(map(self._spans, parts))

    def _spans(self, chosen: Iterable[Passage]) -> list[Span]:
        """In their sources' order, with neighbours joined."""
        joined: list[Passage] = []
        for it in sorted(chosen):
            if joined and joined[-1].source == it.source and joined[-1].end >= it.start:
                joined[-1] = joined[-1]._replace(end=max(it.end, joined[-1].end))
            else:
                joined.append(it)
        spans, counted = [], ("", 0, 1)
        for name, start, end in joined:
            source = self.sources[name]
            if source.unit == "line":  # Each count goes on from the last, to stay linear.
                _, since, line = counted if counted[0] == name else (name, 0, 1)
                counted = name, start, line + source.text.count("\n", since, start)
                place = f"line {counted[2]}"
            else:
                place = passages.place_in(source.text, source.unit, start)
            spans.append(Span(source=name, start=start, end=end, place=place))
        return spans


def _within(ranked: Iterable[Passage], room: int) -> list[Passage]:
    """The first ones that fit, and at least one."""
    kept: dict[Passage, None] = {}
    for passage in ranked:
        if passage not in kept and (room := room - passage.size) < 0 and kept:
            break
        kept[passage] = None
    return list(kept)
