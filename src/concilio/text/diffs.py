"""One file's change as a unified diff, and which line of the file each line of that is."""

import re
from collections.abc import Iterator
from difflib import unified_diff
from typing import NamedTuple

CONTEXT_LINES = 25
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,(\d+))? @@")


class Line(NamedTuple):
    sign: str
    """`+`, `-` or a space."""
    text: str
    start: int
    """Where it is in the diff."""
    number: int
    """In the new file. A deleted line has that of the line now in its place, if there is one."""
    old_number: int


def hunks(old: str, new: str) -> str:
    sides = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    return "\n".join([*unified_diff(next(sides), next(sides), n=CONTEXT_LINES, lineterm="")][2:])


def lines_of(diff: str) -> Iterator[Line]:
    old = new = last = None
    for row in re.finditer(r"(?m)^.+", diff):
        if hunk := _HUNK.match(row[0]):
            old, new = int(hunk[1]), int(hunk[2])
            last = new + int(hunk[3] or 1) - 1
        elif old is not None and new is not None:
            sign = row[0][0]
            yield Line(sign, row[0][1:], row.start(), min(new, last) if new and last else old, old)
            old, new = old + (sign != "+"), new + (sign != "-")
