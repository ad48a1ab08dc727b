"""The parts of an erased text that a run cut from its sources: as passages, and as quotations."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from concilio.journal.citations import Evidence
from concilio.journal.record import Record
from concilio.prompts.evidence import source_opened_by
from concilio.verify.masking import LONGEST, MASK, Phrases

type Places = Sequence[tuple[int, int]]


class Fragments:
    """None of them holds a whole phrase, so each is found by its place in its source."""

    def __init__(self, record: Record, wanted: Phrases) -> None:
        self._record, self._evidence = record, Evidence(record)
        sources = [*record.sources, *self._evidence.results.values()]
        self._erased = {it.id: places for it in sources if (places := wanted.places_in(it.text))}
        self._passages, quotations = self._cut_passages(), list(self._cut_quotations())
        self._quotations = Phrases(quotations, quoted=True) if quotations else None

    def mask(self, text: str) -> str:
        text = self._passages.get(text, text)
        return self._quotations.mask(text) if self._quotations else text

    def words_in(self, text: str) -> Iterable[str]:
        return self._quotations.words_in(text) if self._quotations else ()

    def _cut_passages(self) -> dict[str, str]:
        """Each passage in a prompt that overlaps an erased text, and what is left of it."""
        texts, masked = self._record.texts, {}
        parts = {pair for call in self._record.calls for pair in pairwise(call.prompt)}
        for tag, passage in ((texts[a], texts[b]) for a, b in parts):
            name = source_opened_by(tag) or ""
            if (places := self._erased.get(name)) and (source := self._evidence.source(name)):
                starts = (
                    source.text.find(passage, max(a - len(passage) + 1, 0), b + len(passage) - 1)
                    for a, b in places
                )
                if (start := next((it for it in starts if it >= 0), None)) is not None:
                    masked[passage] = _masked(passage, [(a - start, b - start) for a, b in places])
        return masked

    def _cut_quotations(self) -> Iterator[str]:
        """Those that begin or end inside an erased text, or lie within one."""
        for name, quote in dict.fromkeys(self._quoted()):
            if quote and (source := self._evidence.source(name)) and source.id in self._erased:
                start, end = self._evidence.find(source, quote) or (0, 0)
                if any(a < start < b or a < end < b for a, b in self._erased[source.id]):
                    yield quote[:LONGEST]

    def _quoted(self) -> Iterator[tuple[str, str | None]]:
        for step in self._record.steps:
            cited = [it for p in step.proposals for made in p.origins for it in made.citations]
            yield from ((it.source, it.quote) for it in (*cited, *step.joined_citations))
            yield from ((it.source, it.text) for brief in step.briefs for it in brief.quotes)
            remarks = (it for listing in step.listings for it in listing.remarks)
            yield from ((it.spot.source, it.quote) for it in remarks if it.spot)


def _masked(text: str, places: Places) -> str:
    parts, done = [], 0
    for start, end in places:
        if end > 0 and start < len(text):
            parts += [text[done : max(start, 0)], MASK]
            done = end
    return "".join(parts) + text[done:]
