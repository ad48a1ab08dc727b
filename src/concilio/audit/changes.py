"""What changed between two versions of a text, word by word."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal

lazy from rapidfuzz.distance import Indel

from concilio.text.strings import count, word_count
from concilio.values import CompactModel

Kind = Literal["same", "removed", "added"]
Pass = tuple[re.Pattern[str], int]
Block = tuple[bool, str, str]
"""Whether a passage has the same words in both versions, and its text in each."""

LINES = re.compile(r"[^\n]+\n*|\n+")
WORDS = re.compile(r"\S+\s*|\s+")
PASSES = ((LINES, 1), (WORDS, 3), (WORDS, 1))
"""What each pass compares, and how many must match in a row. Long matches are rarely chance."""
MOST_EDITS = 20_000
"""Lines or words. An exact diff costs length times edits, so past this it is done in sections."""
SHORTEST_ANCHOR = 12
"""Characters. A shorter match between two edits is chance, and makes the edit harder to read."""


class Piece(CompactModel):
    kind: Kind
    text: str


def changes(before: str, after: str) -> list[Piece]:
    """The `same` and `added` pieces make up `after`; `same` and `removed` have `before`'s words."""
    blocks = _merged(_blocks(before, after, PASSES))
    ends = (0, len(blocks) - 1)
    anchored = _merged(
        (same and (n in ends or len(new) >= SHORTEST_ANCHOR), old, new)
        for n, (same, old, new) in enumerate(blocks)
    )
    pieces = []
    for same, old, new in anchored:
        sides: dict[Kind, str] = {"same": new} if same else {"removed": old, "added": new}
        pieces += [Piece(kind=kind, text=text) for kind, text in sides.items() if text]
    return pieces


def _merged(blocks: Iterable[Block]) -> list[Block]:
    groups = (list(group) for _, group in groupby(blocks, key=lambda block: block[0]))
    return [(g[0][0], "".join(b[1] for b in g), "".join(b[2] for b in g)) for g in groups]


def _blocks(before: str, after: str, passes: Sequence[Pass]) -> Iterator[Block]:
    """Diff by the first pass, and then diff each gap between its matches by the later passes."""
    if not (passes and before and after):
        yield from [(False, before, after)] if before or after else []
        return
    unit, shortest = passes[0]
    old, new = unit.findall(before), unit.findall(after)
    i = j = 0
    for a, b, size in [*_matches(old, new, shortest), (len(old), len(new), 0)]:
        yield from _blocks("".join(old[i:a]), "".join(new[j:b]), passes[1:])
        i, j = a + size, b + size
        yield from [(True, "".join(old[a:i]), "".join(new[b:j]))] if size else []


def _matches(old: list[str], new: list[str], shortest: int) -> Iterator[tuple[int, int, int]]:
    """Each common passage's start in `old`, its start in `new`, and its length."""
    ids: dict[str, int] = {}
    a, b = ([ids.setdefault(unit.strip(), len(ids)) for unit in side] for side in (old, new))
    exact = Indel.distance(a, b, score_cutoff=MOST_EDITS) <= MOST_EDITS
    sections = 1 if exact else max(len(a), len(b)) // MOST_EDITS + 1
    for n in range(sections):
        i, j, k, m = (len(side) * end // sections for side in (a, b) for end in (n, n + 1))
        for match in Indel.editops(a[i:j], b[k:m]).as_matching_blocks():
            if match.size >= shortest:
                yield i + match.a, k + match.b, match.size


def extent(pieces: Sequence[Piece]) -> str:
    """The size of a change, such as "12 words added, 3 removed"."""
    words = Counter[Kind]()
    for piece in pieces:
        words[piece.kind] += word_count(piece.text)
    if not (words["added"] or words["removed"]):
        return "the text did not change"
    return f"{count(words['added'], 'word')} added, {words['removed']:,} removed"


def abridged(pieces: Sequence[Piece], context: int = 8) -> list[Piece]:
    """The same changes, with at most `context` unchanged words on either side of each."""
    short = []
    for n, piece in enumerate(pieces):
        head, tail = context * (n > 0), context * (n < len(pieces) - 1)
        if piece.kind == "same" and len(words := WORDS.findall(piece.text)) > head + tail + 2:
            words[head : len(words) - tail] = ["… "]
            short.append(Piece(kind="same", text="".join(words)))
        else:
            short.append(piece)
    return short
