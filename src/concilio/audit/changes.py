"""What changed between two versions of a text, word by word."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby
from typing import Literal

from concilio.domain.record import Entity
from concilio.domain.text import count

Kind = Literal["same", "removed", "added"]
Block = tuple[bool, str, str]
"""Whether a stretch has the same words in both versions, and its text in each."""

LINES = re.compile(r"[^\n]+\n*|\n+")
WORDS = re.compile(r"\S+\s*|\s+")
MOST_WORK = 2_000_000
"""Comparisons of two lines or two words, for one pair of texts."""
SHORTEST_ANCHOR = 12
"""Characters. A shorter match between two edits is chance, and makes the edit harder to read."""


class Piece(Entity):
    kind: Kind
    text: str


def changes(before: str, after: str) -> list[Piece]:
    """The `same` and `added` pieces make up `after`; `same` and `removed` have `before`'s words."""
    blocks = _merged(_Matcher().blocks(before, after, (LINES, WORDS)))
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


class _Matcher:
    """Matching is quadratic at worst, so it has a budget. What is left then is replaced whole."""

    def __init__(self) -> None:
        self._work_left = MOST_WORK

    def blocks(self, before: str, after: str, units: Sequence[re.Pattern[str]]) -> Iterator[Block]:
        """Whole lines are matched first, and then the words of the lines that differ."""
        if not (units and before and after):
            yield from [(False, before, after)] if before or after else []
            return
        old, new = units[0].findall(before), units[0].findall(after)
        matches = self._matches([unit.strip() for unit in old], [unit.strip() for unit in new])
        i = j = 0
        for a, b, size in [*sorted(matches), (len(old), len(new), 0)]:
            yield from self.blocks("".join(old[i:a]), "".join(new[j:b]), units[1:])
            i, j = a + size, b + size
            yield from [(True, "".join(old[a:i]), "".join(new[b:j]))] if size else []

    def _matches(self, old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
        if old == new:
            yield 0, 0, len(old)
            return
        matcher, repeats = SequenceMatcher(None, old, new, autojunk=False), Counter(new)
        work = list(accumulate((1 + repeats[unit] for unit in old), initial=0))
        pending = deque([(0, len(old), 0, len(new))])
        while pending:
            i, j, k, m = pending.popleft()
            if k < m and 0 < work[j] - work[i] <= self._work_left:
                self._work_left -= work[j] - work[i]
                a, b, size = matcher.find_longest_match(i, j, k, m)
                if size:
                    yield a, b, size
                    pending += [(i, a, k, b), (a + size, j, b + size, m)]


def extent(pieces: Sequence[Piece]) -> str:
    """Such as "12 words added, 3 removed"."""
    words = Counter[Kind]()
    for piece in pieces:
        words[piece.kind] += len(piece.text.split())
    if not (words["added"] or words["removed"]):
        return "the text did not change"
    return f"{count(words['added'], 'word')} added, {words['removed']:,} removed"


def abridged(pieces: Sequence[Piece], context: int = 8) -> list[Piece]:
    """The same changes, with only so many unchanged words on each side of each."""
    short = []
    for n, piece in enumerate(pieces):
        words = WORDS.findall(piece.text)
        head, tail = context * (n > 0), context * (n < len(pieces) - 1)
        if piece.kind == "same" and len(words) > head + tail + 2:
            words[head : len(words) - tail] = ["… "]
        short.append(Piece(kind=piece.kind, text="".join(words)))
    return short
