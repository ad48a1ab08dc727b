"""Pairs of answers of which one is known to be better, from JSON Lines or CSV."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from concilio.errors import UsageError
from concilio.text.decoding import decode, read_bytes
from concilio.text.strings import excerpt, fix_surrogates

EXAM = Path(__file__).with_name("exam.jsonl")
FIELDS = ("task", "a", "b", "better")
MAX_BYTES = 64 * 2**20
MAX_PAIRS = 100_000
SHAPE = "Each pair needs task, a, b, and better (a or b)."

Row = tuple[int, Mapping[str, Any]]


@dataclass(frozen=True)
class ExamPair:
    task: str
    a: str
    b: str
    better: Literal["a", "b"]
    kind: str | None = None
    """What sets the two apart. Accuracy is also reported for each kind."""


def read_pairs(path: Path) -> list[ExamPair]:
    text = decode(read_bytes(path, MAX_BYTES), str(path))
    rows = _json_lines if text.lstrip().startswith(("{", "[")) else _csv
    pairs = [_pair(f"{path}:{line}", row) for line, row in rows(text, path)]
    if not 0 < len(pairs) <= MAX_PAIRS:
        raise UsageError(f"{path} must hold from 1 to {MAX_PAIRS:,} pairs", SHAPE)
    return pairs


def _json_lines(text: str, path: Path) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except ValueError, RecursionError:
            row = None
        if not isinstance(row, dict):
            raise UsageError(
                f"{path}:{number}: this line is not a JSON object", "Put one on each line."
            )
        yield number, row


def _csv(text: str, path: Path) -> Iterator[Row]:
    """The header is the first row that names the fields, and it shows the delimiter."""
    lines = text.split("\n")
    csv.field_size_limit(MAX_BYTES)
    for above, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            header = [name.strip(' "').lower() for name in line.split(delimiter)]
            if set(FIELDS) <= set(header):
                yield from _rows("\n".join(lines[above + 1 :]), header, delimiter, above + 1, path)
                return
    raise UsageError(f"{path} has no header row with {', '.join(FIELDS)}", SHAPE)


def _rows(text: str, header: list[str], delimiter: str, above: int, path: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error("this row has more cells than the header")
            if any(cell.strip() for cell in cells) and [c.strip().lower() for c in cells] != header:
                yield above + reader.line_num, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        fix = f"Put quotes around a text that holds {delimiter!r} or a line break."
        raise UsageError(f"{path}:{above + reader.line_num}: {error}", fix) from None


def _pair(place: str, row: Mapping[str, Any]) -> ExamPair:
    fields = {name: row.get(name) for name in (*FIELDS, "kind")}
    texts = {
        n: fix_surrogates(str(v)).strip() for n, v in fields.items() if type(v) in (str, int, float)
    }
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
