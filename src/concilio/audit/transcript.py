"""A run's prompts, laid out so that a page holds what they have in common only once."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from concilio.journal.record import Record

LONGEST_REPEATED = 400
"""Characters. A longer part of several prompts is in the page once, and they point to it."""
PARTS_AN_OPENING = 32


class Passage(NamedTuple):
    after: int | None
    """The index of the opening that it continues."""
    parts: tuple[int, ...]
    """Indexes into the record's texts."""


@dataclass(frozen=True)
class Transcript:
    prompts: list[Passage]
    """One for each call."""
    openings: list[Passage]
    """Each prompt begins with every source and earlier result, so these are told once for all."""
    shared: dict[int, str]
    """The id of the element that holds each long text which prompts repeat, by its index."""


def transcript(record: Record) -> Transcript:
    openings: dict[Passage, int] = {}
    prompts = []
    for call in record.calls:
        parts, after = tuple(call.prompt), None
        rest = len(parts) - len(parts) % PARTS_AN_OPENING
        for start in range(0, rest, PARTS_AN_OPENING):
            opening = Passage(after, parts[start : start + PARTS_AN_OPENING])
            after = openings.setdefault(opening, len(openings))
        prompts.append(Passage(after, parts[rest:]))
    given = {source.text: f"source-{n}" for n, source in enumerate(record.sources)}
    given |= {text: f"input-{n}" for n, text in enumerate(record.inputs.values())}
    uses = Counter(index for passage in (*prompts, *openings) for index in passage.parts)
    shared = {
        index: given.get(text, f"text-{index}")
        for index, text in enumerate(record.texts)
        if len(text) > LONGEST_REPEATED and (uses[index] > 1 or text in given)
    }
    return Transcript(prompts, list(openings), shared)
