"""The words of a PDF's page that nobody can see: too small, lost in their ground, or covered."""

import ctypes
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import pypdfium2 as pdfium

type Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""

SMALLEST_TYPE = 2
SCALE = 2
LEAST_CONTRAST = 12
"""Out of 255."""


class Phrase(NamedTuple):
    start: int
    words: list[str]


def unseen_phrases(page: Any, letters: Any) -> list[Phrase]:
    """The page is drawn, and a word is unseen if its place comes out in one shade."""
    if not _may_hide_text(page):
        return []
    picture = page.render(scale=SCALE, grayscale=True)
    shades, to_pixel = bytes(picture.buffer), picture.get_posconv(page).to_bitmap

    def is_unseen(word: re.Match[str]) -> bool:
        lefts, bottoms, rights, tops = zip(
            *map(letters.get_charbox, range(*word.span())), strict=True
        )
        if (
            max(max(tops) - min(bottoms), (max(rights) - min(lefts)) / len(word[0]))
            < SMALLEST_TYPE * 0.75
        ):
            return True
        corners = to_pixel(min(lefts), min(bottoms)), to_pixel(max(rights), max(tops))
        (left, right), (top, bottom) = map(sorted, zip(*corners, strict=True))
        left, right = max(left, 0), max(min(right, picture.width), 0)
        rows = (picture.stride * row for row in range(max(top, 0), min(bottom, picture.height)))
        seen = set(b"".join(shades[row + left : row + right] for row in rows))
        return not seen or max(seen) - min(seen) < LEAST_CONTRAST

    words = re.finditer(r"[^\W_]\S*", letters.get_text_range())
    runs = (list(run) for unseen, run in groupby(words, is_unseen) if unseen)
    return [Phrase(run[0].start(), [word[0] for word in run]) for run in runs]


def _may_hide_text(page: Any) -> bool:
    """Drawing takes time, and most pages have only dark text of a fair size."""
    colour = [ctypes.c_uint() for _ in range(4)]
    for it in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_TEXT, pdfium.raw.FPDF_PAGEOBJ_PATH]):
        pdfium.raw.FPDFPageObj_GetFillColor(it, *colour)
        shade, (_, bottom, _, top) = min(part.value for part in colour[:3]), it.get_bounds()
        if it.type == pdfium.raw.FPDF_PAGEOBJ_PATH:
            if shade < 64 and top - bottom > 4:
                return True
        elif shade > 200 or not colour[3].value or top - bottom < SMALLEST_TYPE:
            return True
    return bool(pdfium.raw.FPDFPage_GetAnnotCount(page))


def without_phrases(text: str, unseen: list[Phrase], letters: Any) -> str:
    """Where the same words are also on view, the one that goes is told by its place on the page."""
    drawn, cuts = letters.get_text_range(), set[int]()
    for phrase in unseen:
        for start, words in _pieces(phrase, text, drawn):
            pattern = _pattern(words)
            if found := list(pattern.finditer(text)):
                boxes = {
                    it.start(): letters.get_charbox(it.start(), True)
                    for it in pattern.finditer(drawn)
                }
                down_the_page = sorted(boxes, key=lambda at: (-round(boxes[at][1]), boxes[at][0]))
                rank = down_the_page.index(start) if start in boxes else 0
                if rank < len(found) and len(found) >= len(boxes):
                    cuts.update(range(*found[rank].span()))
    kept = (
        "".join(it for at, it in enumerate(text) if at not in cuts or it in "|\n") if cuts else text
    )
    return kept.replace("<u></u>", "")


def _pieces(phrase: Phrase, text: str, drawn: str) -> Iterator[Phrase]:
    """The phrase; or its words one by one, if the layout has parted them."""
    if _pattern(phrase.words).search(text):
        yield phrase
        return
    at = phrase.start
    for word in phrase.words:
        yield Phrase(at := drawn.index(word, at), [word])
        at += len(word)


def _pattern(words: list[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){r'\W*'.join(map(re.escape, words))}(?![^\W_])")
