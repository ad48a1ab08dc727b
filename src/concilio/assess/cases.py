"""The rows of a file as the inputs of a ceremony, all checked before any is run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from concilio.ceremony.model import Ceremony
from concilio.errors import UsageError, suggest
from concilio.sources.tables import Row, column_key, read_table
from concilio.text.json_values import spelt
from concilio.text.strings import excerpt


class Case(NamedTuple):
    row: Row
    inputs: dict[str, Any]
    expected: str | None


class Cases(NamedTuple):
    file: Path
    columns: list[str]
    cases: list[Case]
    unread: list[str]


def read_cases(
    file: Path, ceremony: Ceremony, shared: Mapping[str, str], expected: str | None
) -> Cases:
    """`shared` are inputs for every row that has none of its own."""
    declared = {column_key(it): it for it in (*ceremony.inputs.required, *ceremony.inputs.optional)}
    if not declared:
        fix = "Declare them under `inputs`."
        raise UsageError(f"`{ceremony.name}` has no inputs, so no column would reach it", fix)
    table = read_table(file, set(declared))
    keys, has = set(map(column_key, table.columns)), excerpt(", ".join(table.columns), 400)
    needed = [it for it in ceremony.inputs.required if it not in shared]
    missing = [it for it in needed if column_key(it) not in keys]
    if missing or keys.isdisjoint(declared):
        name = (missing or list(declared.values()))[0]
        fix = f"{suggest(name, table.columns)} Its columns are: {has}".strip()
        raise UsageError(f"{file} has no column for the input `{name}`", fix)
    answers = column_key(expected or "expected")
    if expected and answers not in keys:
        raise UsageError(f"{file} has no column `{expected}`", f"Its columns are: {has}")
    if expected and answers in declared:
        raise UsageError(f"`{expected}` is an input, so the seats would see the answers")

    def cases() -> Iterator[Case]:
        for row in table.rows:
            cells = {column_key(name): it for name, it in row.cells.items() if _is_filled(it)}
            if len(cells) < sum(map(_is_filled, row.cells.values())):
                raise UsageError(f"{file}, {row.place}: two keys differ only in case or spacing")
            own = {declared[key]: it for key, it in cells.items() if key in declared}
            own = {name: it.strip() if isinstance(it, str) else it for name, it in own.items()}
            answer = None if answers in declared else cells.get(answers)
            yield Case(row, {**shared, **own}, None if answer is None else spelt(answer).strip())

    return Cases(file, table.columns, list(cases()), table.unread)


def _is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None
