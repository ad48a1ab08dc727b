"""A file's text, and what of the file is not in it."""

from collections.abc import Iterable
from itertools import groupby
from typing import Literal

from msgspec import Struct

from concilio.text.strings import count


class Document(Struct):
    text: str
    unit: Literal["line", "page", "slide", "sheet", "section"] = "line"
    unread: list[str] = []
    tables: list[list[list[str]]] = []
    """Each sheet's rows of cells, where a workbook was read for those and not for its text."""


def counted(found: dict[str, int]) -> list[str]:
    """Such as "2 pictures", for each noun of which there are any."""
    return [count(number, noun) for noun, number in found.items() if number]


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """Such as "pages 2-10, 14"."""
    numbers = sorted(set(numbers))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda it: it[1] - it[0])]
    spans = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(spans[:20])}{'…' * (len(spans) > 20)}"


def raised_or_lowered(text: str, raised: bool) -> str:
    """Set apart, so that ten to the sixth is not read as 106. An ordinal's ending needs none."""
    if not text.strip() or text.strip() in ("st", "nd", "rd", "th", "®", "™"):
        return text
    return f"{'^' if raised else '_'}{text if text.strip().isalnum() else f'({text})'}"
