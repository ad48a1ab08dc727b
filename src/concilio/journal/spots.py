"""Finding the file and the line of what a seat quotes. `verify` runs the same code again."""

import re
from collections.abc import Sequence
from functools import lru_cache

from concilio.ceremony.steps import UniteConfig
from concilio.journal.citations import Evidence
from concilio.journal.record import Record
from concilio.journal.values import Remark, Source, Span, Spot
from concilio.text.diffs import Line, lines_of
from concilio.text.passages import place_in
from concilio.text.quotes import find_quote, folded


class Locator:
    def __init__(self, record: Record, evidence: Evidence, config: UniteConfig) -> None:
        self._evidence, self._config = evidence, config
        seen = [it for it in record.sources if config.sees_source(it.id)]
        self._sources = {it.id: it for it in seen}
        self._by_file: dict[str | None, list[Source]] = {}
        for source in sorted(seen, key=lambda it: not config.examines(it.id)):
            self._by_file.setdefault(source.origin, []).append(source)

    def located(self, remark: Remark, passages: Sequence[Span]) -> Remark:
        """`passages` are what its seat was reading. A wrong file's name is mended from them."""
        if not (remark.quote and (self._sources or self._evidence.results)):
            return remark.model_copy(update={"spot": None, "founded": not self._config.subject})
        name = remark.source or ""
        named = list(self._by_file.get(name) or filter(None, [self._evidence.source(name)]))
        named += [self._sources[it.source] for it in passages]
        same_file = (it for one in named if one.origin for it in self._by_file.get(one.origin, ()))
        for source in {it.id: it for it in (*named, *same_file)}.values():
            if spot := self._spot(source, remark.quote, passages):
                return remark.model_copy(update={"spot": spot, "founded": True})
        return remark.model_copy(update={"spot": None, "founded": False})

    def _spot(self, source: Source, quote: str, passages: Sequence[Span]) -> Spot | None:
        file, own = source.origin or source.id, [it for it in passages if it.source == source.id]
        if source.unit == "diff":
            return _in_a_diff(source, file, quote, own)
        for start, end in [*((it.start, it.end) for it in own), (0, len(source.text))]:
            if found := _find(source.text[start:end], quote):
                first, last = (source.text.count("\n", 0, start + at) + 1 for at in found)
                place = place_in(source.text, source.unit, start + found[0])
                return Spot(
                    source=source.id,
                    start=start + found[0],
                    file=file,
                    place=", ".join(filter(None, [file, place])),
                    line=first if source.unit == "line" else None,
                    last_line=last if source.unit == "line" else None,
                )
        return None


@lru_cache(maxsize=16)
def _lines(diff: str) -> list[Line]:
    return list(lines_of(diff))


def _in_a_diff(source: Source, file: str, quote: str, passages: Sequence[Span]) -> Spot | None:
    """The same words may stand in several places: a changed line that the seat read comes first."""
    every = _lines(source.text)
    read = [it for it in every if any(span.start <= it.start < span.end for span in passages)]
    for lines in (read, every):
        for signs in ("+", "-", "+ ", "- ", "+- "):
            side = [it for it in lines if it.sign in signs]
            if held := _holding(side, signs, quote):
                first = next((it for it in held if it.sign != " "), held[0])
                was = f" (deleted; it was line {first.old_number})" * (first.sign == "-")
                again = _holding(side[side.index(held[-1]) + 1 :], signs, quote)
                also = f" or {again[0].number}" if again else ""
                return Spot(
                    source=source.id,
                    ambiguous=bool(again),
                    start=first.start,
                    file=file,
                    place=f"{file}, line {first.number}{also}{was}",
                    line=first.number,
                    last_line=max(it.number for it in held),
                    deleted=bool(was),
                )
    if find_quote(folded(source.text[: every[0].start if every else None]), quote):
        return Spot(source=source.id, start=0, file=file, place=file)  # Such as a renaming.
    return None


def _holding(lines: Sequence[Line], signs: str, quote: str) -> Sequence[Line]:
    """Where the lines are of every kind, their signs may be quoted too."""
    text = "\n".join(it.sign * (len(signs) == 3) + it.text for it in lines)
    if not (found := _find(text, quote)):
        return []
    return lines[text.count("\n", 0, found[0]) : text.count("\n", 0, found[1]) + 1]


def _find(text: str, quote: str) -> tuple[int, int] | None:
    """In code, marks alone may be the fault."""
    if any(map(str.isalnum, quote)):
        return find_quote(folded(text), quote)
    found = re.search(r"\s*".join(map(re.escape, quote.split())), text)
    return found.span() if found else None
