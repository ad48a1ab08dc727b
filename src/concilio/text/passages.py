"""Cutting a long text into passages, and saying where in it each one lies."""

import re
from collections.abc import Iterator
from itertools import pairwise

from concilio.text.diffs import lines_of

SIZE = 900
"""Characters in a passage, at most."""
_BREAKS = ("\n\n\n", "\n\n", "\n", ". ", "。", " ")
_MARKS = {
    **{unit: re.compile(rf"^\[{unit} (.*)\]$", re.M) for unit in ("page", "slide", "sheet")},
    "section": re.compile(r"^#{1,6} +(.*)$", re.M),
}


def marks(text: str, unit: str) -> list[tuple[int, str]]:
    """Where each page, slide, sheet or section starts, and its number or name."""
    return [(it.start(), it[1]) for it in _MARKS[unit].finditer(text)] if unit in _MARKS else []


def cut(text: str, unit: str) -> Iterator[tuple[int, int]]:
    """Each ends at the strongest break in its second half, and none runs over two pages."""
    starts = [start for start, _ in marks(text, unit) if unit != "section"]
    for first, last in pairwise([0, *starts, len(text)]):
        start = first
        while last - start > SIZE:
            ends = (text.rfind(it, start + SIZE // 2, start + SIZE) + len(it) for it in _BREAKS)
            end = next((end for end in ends if end > start + SIZE // 2), start + SIZE)
            yield start, end
            start = end
        if text[start:last].strip():
            yield start, last


def around(text: str, start: int, end: int) -> tuple[int, int]:
    """A span widened to about a passage, from the start of a line or a word to the end of one."""
    low, high = max(start - SIZE // 3, 0), min(end + SIZE // 3, len(text))
    befores = (text.find(it, low, start) + 1 for it in "\n ")
    afters = (max(text.rfind(it, end, high), 0) for it in "\n ")
    return (
        low and next(filter(None, befores), low),
        high if high == len(text) else next(filter(None, afters), high),
    )


def place_in(text: str, unit: str, at: int) -> str:
    """Such as "line 12" or "page 3". Empty before a document's first heading."""
    if unit == "line":
        return f"line {text.count('\n', 0, at) + 1}"
    if unit == "diff":
        ends = (it for it in lines_of(text) if it.start + len(it.text) + 1 > at)
        return next((f"line {it.number}" for it in ends), "")
    opening, end = "#" if unit == "section" else f"[{unit} ", at + 8
    while (end := text.rfind(opening, 0, end)) >= 0:
        if end <= at and (mark := _MARKS[unit].match(text, end)):
            return f"{unit} {mark[1]}"
    return ""


def start_of(text: str, unit: str, place: str) -> int | None:
    """Where a line, a page and so on starts, by its number or its name."""
    wanted = re.sub(rf"^{unit}s? +", "", place.lower().strip())
    number = re.match(r"\d{1,9}", wanted)
    if unit != "line":
        names = {name.lower(): start for start, name in reversed(marks(text, unit))}
        return names.get(wanted, names.get(number[0]) if number else None)
    line = number and re.compile(rf"(?:.*+\n){{{max(int(number[0]) - 1, 0)}}}+").match(text)
    return line.end() if line else None


def columns_at(text: str, at: int, name: str) -> str | None:
    """The headings of the table that this place is inside, if they lie before it."""
    if name.lower().endswith((".csv", ".tsv")):
        top = 0
    elif text.startswith("|", at):
        top = text.rfind("\n\n", 0, at) + 1
    else:
        return None
    # A title or blank rows may come first, so it is the first of the fullest rows.
    rows = text[top : min(at, top + 4000)].split("\n")[:12]
    return max(rows, key=lambda row: len(re.findall(r"\w[^|,;\t]*", row)))[:500] or None
