"""A batch's results as a file: each row as it came, and then its result. No cell is a formula."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy import openpyxl

from concilio.assess.cases import Cases
from concilio.assess.results import Result
from concilio.errors import UsageError
from concilio.sources.files import MAX_FILE_BYTES
from concilio.sources.tables import column_key, read_table
from concilio.text.json_values import spelt
from concilio.text.strings import escape_controls

type Rows = Iterator[list[Any]]
LONGEST_IN_EXCEL = 32_767
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_AFTER_A_SEPARATOR = re.compile(r'(?<=[;\t\n])(?="?(?:[=@]|[+-](?![ \d])))')


def rows_of(cases: Cases, results: Sequence[Result]) -> Rows:
    """The headings first. One of ours that the file also has gets `council_` before it."""
    scored = any(case.expected is not None for case in cases.cases)
    headings = list(cases.columns)
    for name in Result().cells(scored):
        while column_key(name) in map(column_key, headings):
            name = f"council_{name}"  # noqa: PLW2901
        headings.append(name)
    yield headings
    for case, result in zip(cases.cases, results, strict=True):
        yield [*map(case.row.cells.get, cases.columns), *result.cells(scored).values()]


def holds_results(file: Path) -> bool:
    """Whether an earlier batch wrote it."""
    if file.stat().st_size > MAX_FILE_BYTES:
        with file.open("rb") as large:
            return b"run_id" in large.readline()
    with suppress(UsageError):
        return any(it.endswith("run_id") for it in read_table(file, {"run id"}).columns)
    return False


def _as_text(cell: Any) -> str:
    """Where a spreadsheet splits at semicolons or tabs, what follows one starts a cell too."""
    text = "" if cell is None else spelt(cell)
    is_a_number = re.fullmatch(r"[+-]?[\d.,]+%?", text)
    return "'" * bool(_FORMULA.match(text) and not is_a_number) + _AFTER_A_SEPARATOR.sub("'", text)


def _csv(rows: Rows) -> bytes:
    csv.writer(text := io.StringIO()).writerows(map(_as_text, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel takes it for Windows-1252.


def _json_lines(rows: Rows) -> bytes:
    headings = next(rows)
    return "".join(f"{json.dumps(dict(zip(headings, it, strict=True)))}\n" for it in rows).encode()


def _workbook(rows: Rows) -> bytes:
    sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet("Results")

    def cell(value: Any) -> Any:
        if not isinstance(value, str | list | dict):
            return value
        text = escape_controls(spelt(value))
        made = openpyxl.cell.WriteOnlyCell(sheet, excerpt(text) if text else None)
        made.data_type = "s" if text else "n"
        return made

    def excerpt(text: str) -> str:
        return text if len(text) <= LONGEST_IN_EXCEL else f"{text[: LONGEST_IN_EXCEL - 1]}…"

    sheet.freeze_panes = "A2"
    for row in rows:
        sheet.append(list(map(cell, row)))
    book.save(data := io.BytesIO())
    return data.getvalue()


WRITERS: dict[str, Callable[[Rows], bytes]] = {
    ".csv": _csv,
    ".xlsx": _workbook,
    ".jsonl": _json_lines,
}
