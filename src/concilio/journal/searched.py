"""What a search looks at in a run, and which of that it shows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from concilio.journal.record import Record
from concilio.text.strings import one_line
from concilio.text.words import Phrase, extract, terms_of
from concilio.values import CompactModel

LONGEST_TEXT = 100_000
"""Characters. Of a longer text, the start and the end are searched."""
MOST_CHARACTERS = 2_000_000
"""Of one run. `_texts` gives what matters most first."""
MOST_MATCHES = 3
_SENTENCES = re.compile(r".{120}.*?(?:[.!?] |。|$)|.+")

Passage = tuple[str, str]
"""What kind of text it is, and the text."""


class Fragment(CompactModel):
    text: str
    matched: bool


class Match(CompactModel):
    """Some of a run's words, around those that a search found."""

    place: str
    """Such as `question`, `result`, `objection` or `rejection`."""
    fragments: list[Fragment]

    @classmethod
    def of(cls, place: str, parts: Iterable[tuple[str, bool]]) -> Match:
        fragments = [Fragment(text=text, matched=matched) for text, matched in parts if text]
        return cls(place=place, fragments=fragments)

    @property
    def text(self) -> str:
        return "".join(fragment.text for fragment in self.fragments)


def passages_of(record: Record) -> Iterator[Passage]:
    return ((place, text) for place, text in _texts(record) if text)


def _texts(record: Record) -> Iterator[tuple[str, str | None]]:
    # An extract would show the drafts to the person who must write theirs unaided.
    hidden = record.awaiting_a_draft
    steps = [step for step in reversed(record.steps) if step.key not in hidden]
    configs = [step.config for step in record.definition.steps]
    yield "ceremony", record.ceremony
    for question in record.questions:
        is_hidden = question.kind == "seat" and question.key.place in hidden
        if (decision := question.decision) and not is_hidden:
            word = "approval" if decision.approved else "rejection"
            yield "proposal" if question.kind == "seat" else word, decision.text
    yield from (("cancellation", it.reason) for it in record.stops if it.status == "cancelled")
    yield from (("position", step.position) for step in steps)
    yield from (("input", text) for text in record.inputs.values())
    yield from (("result", step.text) for step in steps)
    yield from (("task", config.task) for config in configs)
    yield from (("option", it) for config in configs for it in getattr(config, "options", ()))
    for step in steps:
        yield from (("position", held.text) for held in step.positions)
        yield from (("finding", finding.text) for finding in step.findings)
        for objection in step.objections.values():
            yield "objection", objection.text
            yield "response", objection.note
    yield from (("source", source.id) for source in record.sources)


def as_lines(passages: Iterable[Passage]) -> str:
    """The stored form: a line for each distinct text, with its kind and a tab before it."""
    lines, room = dict[str, str](), MOST_CHARACTERS
    for place, whole in passages:
        half = LONGEST_TEXT // 2
        text = whole if len(whole) <= LONGEST_TEXT else f"{whole[:half]} … {whole[-half:]}"
        if room > 0 and (line := text.replace("\n", " ").strip()) not in lines:
            lines[line] = f"{place}\t{line}"
            room -= len(line)
    return "\n".join(lines.values())


def from_lines(lines: str) -> list[Passage]:
    parted = (line.partition("\t") for line in lines.split("\n"))
    return [(place, text) for place, _, text in parted]


def matches_in(lines: str, phrases: Sequence[Phrase]) -> list[Match]:
    """The fewest extracts that show every phrase, or as many as `MOST_MATCHES` can."""
    passages, terms = from_lines(lines), cache(terms_of)
    # Few of a run's words need be read if it is read a sentence or two at a time.
    pieces = [(place, it) for place, text in passages for it in _SENTENCES.findall(text)]
    matches, unshown = list[Match](), list(phrases)
    while unshown and len(matches) < MOST_MATCHES:
        best = _holding_most(pieces, unshown, terms) or _holding_most(passages, unshown, terms)
        parts, shown = extract(one_line(best[1]), unshown) if best else ([], set())
        if not (best and shown):
            break
        matches.append(Match.of(best[0], parts))
        unshown = [phrase for phrase in unshown if phrase not in shown]
    return matches


def _holding_most(
    passages: Iterable[Passage], phrases: Sequence[Phrase], terms: Callable[[str], str]
) -> Passage | None:
    best, most = None, 0
    for passage in passages:
        held = terms(passage[1])
        if (number := sum(phrase.is_in(held) for phrase in phrases)) > most:
            best, most = passage, number
        if most == len(phrases):
            break
    return best
