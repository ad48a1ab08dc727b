"""A run's prompts, deduplicated so that the HTML page holds shared text only once."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from concilio.journal.record import Record

LONGEST_REPEATED = 400
"""Characters. A longer text that several prompts share is in the page once, and they link to it."""
PARTS_PER_OPENING = 32


class Passage(NamedTuple):
    after: int | None
    """The index in `Transcript.openings` of the prefix that comes before these parts."""
    parts: tuple[int, ...]
    """Indexes into the record's texts."""


@dataclass(frozen=True)
class Transcript:
    prompts: list[Passage]
    """One for each call."""
    openings: list[Passage]
    """Prefixes that prompts share, since each begins with every source and earlier result."""
    shared: dict[int, str]
    """The id of the element that holds each long text which prompts repeat, by its index."""


def transcript(record: Record) -> Transcript:
    openings: dict[Passage, int] = {}
    prompts = []
    for call in record.calls:
        parts, after = tuple(call.prompt), None
        rest = len(parts) - len(parts) % PARTS_PER_OPENING
        for start in range(0, rest, PARTS_PER_OPENING):
            opening = Passage(after, parts[start : start + PARTS_PER_OPENING])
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
