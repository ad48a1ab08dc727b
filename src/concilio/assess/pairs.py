"""Pairs of answers of which one is known to be better, from JSON Lines or CSV."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from concilio.errors import UsageError
from concilio.sources.tables import column_key, read_table
from concilio.text.strings import excerpt

EXAM = Path(__file__).with_name("exam.jsonl")
FIELDS = ("task", "a", "b", "better")
SHAPE = "Each pair needs task, a, b, and better (a or b)."


@dataclass(frozen=True)
class ExamPair:
    task: str
    a: str
    b: str
    better: Literal["a", "b"]
    kind: str | None = None
    """What sets the two apart. Accuracy is also reported for each kind."""


def read_pairs(path: Path) -> list[ExamPair]:
    table = read_table(path, set(FIELDS))
    if table.unread:
        raise UsageError(f"not read in {path}: {table.unread[0]}", "Save it as CSV in UTF-8.")
    return [_pair(f"{path}, {row.place}", row.cells) for row in table.rows]


def _pair(place: str, row: Mapping[str, Any]) -> ExamPair:
    fields = {column_key(name): cell for name, cell in row.items()}
    texts = {n: str(v).strip() for n, v in fields.items() if type(v) in (str, int, float)}
    # An empty answer is one that a judge can be asked about; an empty task is not.
    if missing := [n for n in FIELDS if n not in texts or (n == "task" and not texts[n])]:
        raise UsageError(f"{place}: `{missing[0]}` is missing", SHAPE)
    if (better := texts["better"].lower()) not in ("a", "b"):
        raise UsageError(f"{place}: `better` is `{excerpt(better, 40)}`, not a or b")
    return ExamPair(
        texts["task"],
        texts["a"],
        texts["b"],
        "a" if better == "a" else "b",
        texts.get("kind") or None,
    )
