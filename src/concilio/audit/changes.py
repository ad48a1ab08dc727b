"""What changed between two versions of a text, word by word."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal

from concilio.text.strings import count
from concilio.values import CompactModel

Kind = Literal["same", "removed", "added"]
Block = tuple[bool, str, str]
"""Whether a stretch has the same words in both versions, and its text in each."""

LINES = re.compile(r"[^\n]+\n*|\n+")
WORDS = re.compile(r"\S+\s*|\s+")
WIDTHS = (8, 3, 1)
"""How many lines or words in a row are looked for in the other version, the surest first."""
MOST_PASSES = 12
"""Over the two versions. What is not matched by then is replaced whole, so the time is linear."""
LONGEST_SEARCHED = 1_000_000
"""Lines or words, of both versions. A longer stretch that differs is replaced whole too."""
SHORTEST_ANCHOR = 12
"""Characters. A shorter match between two edits is chance, and makes the edit harder to read."""


class Piece(CompactModel):
    kind: Kind
    text: str


def changes(before: str, after: str) -> list[Piece]:
    """The `same` and `added` pieces make up `after`; `same` and `removed` have `before`'s words."""
    blocks = _merged(_blocks(before, after, (LINES, WORDS)))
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


def _blocks(before: str, after: str, units: Sequence[re.Pattern[str]]) -> Iterator[Block]:
    """Whole lines are matched first, and then the words of the lines that differ."""
    if not (units and before and after):
        yield from [(False, before, after)] if before or after else []
        return
    old, new = units[0].findall(before), units[0].findall(after)
    matches = _matches(list(map(str.strip, old)), list(map(str.strip, new)))
    i = j = 0
    for a, b, size in [*sorted(matches), (len(old), len(new), 0)]:
        yield from _blocks("".join(old[i:a]), "".join(new[j:b]), units[1:])
        i, j = a + size, b + size
        yield from [(True, "".join(old[a:i]), "".join(new[b:j]))] if size else []


def _matches(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
    """Where each common stretch starts in the two, and its length. `difflib` is quadratic."""
    work_left = MOST_PASSES * (len(old) + len(new))
    pending = deque([(0, len(old), 0, len(new))])
    while pending:
        i, j, k, m = pending.popleft()
        head, tail, most = 0, 0, min(j - i, m - k)
        while head < most and old[i + head] == new[k + head]:
            head += 1
        while head + tail < most and old[j - tail - 1] == new[m - tail - 1]:
            tail += 1
        yield from [(i, k, head)] if head else []
        yield from [(j - tail, m - tail, tail)] if tail else []
        i, j, k, m = i + head, j - tail, k + head, m - tail
        ours, theirs, size = old[i:j], new[k:m], j - i + m - k
        if size > min(work_left, LONGEST_SEARCHED) or set(ours).isdisjoint(theirs):
            continue
        work_left -= size
        anchors = next(filter(None, (_anchors(ours, theirs, width) for width in WIDTHS)))
        cuts = [(i, k), *((i + a, k + b) for a, b in anchors), (j, m)]
        pending += [(a, c, b, d) for (a, b), (c, d) in pairwise(cuts)]


def _anchors(old: list[str], new: list[str], width: int) -> list[tuple[int, int]]:
    """Places at which the two go on alike. The nth of a repeated stretch is paired with the nth."""

    def stretches(units: list[str]) -> Iterator[tuple[int, int]]:
        """A hash takes less room, and an anchor only says where to compare."""
        return enumerate(map(hash, zip(*(units[n:] for n in range(width)), strict=False)))

    places = defaultdict(list)
    for b, stretch in reversed(list(stretches(new))):
        places[stretch].append(b)
    pairs = [(a, left.pop()) for a, stretch in stretches(old) if (left := places.get(stretch))]
    chain = _longest_rising(pairs)
    return [(a, b) for n, (a, b) in enumerate(chain) if not n or chain[n - 1] != (a - 1, b - 1)]


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs that are in order on both sides, by patience sorting."""
    lowest: list[int] = []
    piles = []
    for _, b in pairs:
        piles.append(pile := bisect_left(lowest, b))
        lowest[pile : pile + 1] = [b]
    chain: list[tuple[int, int]] = []
    for pair, pile in zip(reversed(pairs), reversed(piles), strict=True):
        if pile == len(lowest) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]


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
        head, tail = context * (n > 0), context * (n < len(pieces) - 1)
        if piece.kind == "same" and len(words := WORDS.findall(piece.text)) > head + tail + 2:
            words[head : len(words) - tail] = ["… "]
            short.append(Piece(kind="same", text="".join(words)))
        else:
            short.append(piece)
    return short
