"""A file of cases as rows of text: CSV, a workbook, or JSON Lines."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from concilio.errors import UsageError
from concilio.sources.converter import Converter
from concilio.sources.files import MAX_FILE_BYTES
from concilio.sources.formats import OFFICE, plain_text
from concilio.text.decoding import read_bytes
from concilio.text.json_values import Unreadable, bare_json
from concilio.text.strings import count

MOST_ROWS = 100_000


class Row(NamedTuple):
    place: str
    """Such as "line 12"."""
    cells: dict[str, Any]


class Table(NamedTuple):
    columns: list[str]
    rows: list[Row]
    unread: list[str]


def column_key(name: str) -> str:
    """Equal for "Order ID", "order-id" and "order_id"."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", " ", name).strip().casefold()


def read_table(path: Path, wanted: set[str]) -> Table:
    """The headings are the row with most `wanted` keys, so a title may stand above them."""
    data, name = read_bytes(path.expanduser(), MAX_FILE_BYTES), str(path)
    if data.startswith(OFFICE):
        with Converter() as converter:
            book = converter.convert("a workbook", data, name)
        grids = [[(f"row {n}", row) for n, row in enumerate(it, 1)] for it in book.tables]
        table = _headed(name, grids, wanted)._replace(unread=book.unread)
    else:
        text = plain_text(data, name)
        suffix = path.suffix.lower()
        if "json" in suffix or (suffix not in (".csv", ".tsv") and text.text.lstrip()[:1] == "{"):
            rows = list(_json_rows(text.text, name))
            table = Table(list({key: None for it in rows for key in it.cells}), rows, [])
        else:
            table = _headed(name, [list(_csv_rows(text.text, name, wanted))], wanted)
        table = table._replace(unread=text.unread)
    if not 0 < len(table.rows) <= MOST_ROWS:
        raise UsageError(f"{name} has {count(len(table.rows), 'case')}, not 1 to {MOST_ROWS:,}")
    return table


def _json_rows(text: str, name: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.strip().lstrip("\ufeff")):
            continue
        try:
            if not isinstance(cells := bare_json(line, strict=False), dict):
                raise Unreadable("it is not one JSON object")
        except Unreadable as error:
            raise UsageError(
                f"{name}:{number}: {error}", "Write one object on each line."
            ) from None
        yield Row(f"line {number}", cells)


def _csv_rows(text: str, name: str, wanted: set[str]) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(MAX_FILE_BYTES)
    stated = re.match(r'(?i)"?sep=(.)"?\n', text)

    def fit(separator: str) -> tuple[int, int]:
        top = csv.reader(text[:20_000].split("\n")[:20], delimiter=separator, skipinitialspace=True)
        return max((_fit(row, wanted) for row in top), default=(0, 0))

    separator = stated[1] if stated else max(",;\t|", key=fit)
    text = text.replace(stated[0], "\n", 1) if stated else text
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    # A lenient reader would join rows at a stray mark. A space after a closing one is harmless.
    tidied = io.StringIO(re.sub(rf'(?m)" +(?={re.escape(separator)}|$)', '"', text))
    strict, line = csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for _, row in zip(strict, rows, strict=False):
            yield f"line {line}", row
            line = rows.line_num + 1
    except csv.Error:
        said = f"{name}:{line}: a quotation mark is never closed, or not at the end of its cell"
        raise UsageError(said, 'Put marks around the cell, and write each " in it twice.') from None


def _fit(row: list[str], wanted: set[str]) -> tuple[int, int]:
    """How like the headings a row is: the inputs that it names, and then its filled cells."""
    named = len(wanted.intersection(map(column_key, row)))
    return named, sum(bool(cell.strip()) for cell in row) if named else 0


def _headed(name: str, grids: list[list[tuple[str, list[str]]]], wanted: set[str]) -> Table:
    def top_of(grid: list[tuple[str, list[str]]]) -> int | None:
        fits = [_fit(row, wanted) for _, row in grid[:20]]
        return fits.index(max(fits)) if any(map(any, fits)) else None

    found = [grid[top:] for grid in grids if (top := top_of(grid)) is not None]
    if found[1:]:
        raise UsageError(f"{name} has cases on {len(found)} sheets", "Put them on one.")
    filled = [it for it in (found or grids or [[]])[0] if any(map(str.strip, it[1]))]
    (_, headings), *rest = filled or [("", [])]
    headings, rows = [it.strip() for it in headings], []
    used = {n for _, row in rest for n, cell in enumerate(row) if cell.strip()}
    columns = {n: it or f"column {n + 1}" for n, it in enumerate(headings) if it or n in used}
    keys = [column_key(it) for it in columns.values()]
    if twice := next((it for it in keys if keys.count(it) > 1), None):
        raise UsageError(f"{name} has two columns named `{twice}`", "Rename one.")
    for place, row in rest:
        if any(map(str.strip, row[len(headings) :])):
            said = (
                f"{name}, {place}: {len(row)} cells stand under {count(len(headings), 'heading')}"
            )
            raise UsageError(said, "Put quotation marks around a cell that holds the separator.")
        if [it.strip() for it in row] != headings:  # As where two files were joined.
            rows.append(
                Row(place, {it: row[n] if n < len(row) else "" for n, it in columns.items()})
            )
    return Table(list(columns.values()), rows, [])
