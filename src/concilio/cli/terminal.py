"""Writing to a terminal. Text from users and models is shown, and never obeyed."""

import sys
from collections.abc import Iterable
from typing import Annotated, Any

from cyclopts import Parameter
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text
lazy from pydantic_core import to_json
lazy from rich.table import Table

from concilio.errors import BadCeremony, ConcilioError
from concilio.text.strings import escape_controls
lazy from concilio.cli.markdown_view import laid_out
lazy from concilio.text.fields import Field, outline, split_fields

Json = Annotated[bool, Parameter(help="Print JSON.")]
By = Annotated[str | None, Parameter(help="Your name, if not the one you log in with.")]
Run = Annotated[str, Parameter(help="An id, the start of one, or `last`.")]
RunOrFile = Annotated[str, Parameter(help="An id, the start of one, `last`, or a JSON export.")]

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)

STYLES = {
    **dict.fromkeys(("completed", "clear", "done", "fixed", "approved"), "green"),
    **dict.fromkeys(("running", "lean", "uncontested"), "cyan"),
    **dict.fromkeys(("waiting", "interrupted", "tied", "unjudged", "major"), "yellow"),
    "unconfirmed": "yellow",
    **dict.fromkeys(("failed", "rejected", "no_quorum", "no_valid_proposal", "blocker"), "red"),
}


def line(*parts: str | tuple[str, str] | Text | None) -> Text:
    """Parts, each plain or with a style, as one safe text."""
    safe = [
        escape_controls(part)
        if isinstance(part, str)
        else (escape_controls(part[0]), part[1])
        if isinstance(part, tuple)
        else part
        for part in parts
        if part
    ]
    return Text.assemble(*safe)


def badge(word: str | None, label: str | None = None) -> Text:
    """A status, an outcome or a severity in its colour."""
    return line((label or word or "", STYLES.get(word or "", "dim")))


def prose(text: str) -> RenderableType:
    """A model's answer, with a contract's fields labelled. Only a terminal gets it laid out."""
    parts = split_fields(text)
    if not out.is_terminal:
        lines = (line(it.strip("\n")) if isinstance(it, str) else _labelled(it) for it in parts)
        return line("\n\n").join(lines)
    shown = [laid_out(it) if isinstance(it, str) else _labelled(it) for it in parts]
    return Padding(Group(*[each for it in shown for each in ("", it)][1:]), (0, 2))


def _labelled(fields: list[Field]) -> Text:
    return line("\n").join(
        line(
            indent := "  " * depth,
            (f"{label}:", "bold") if label else "-",
            text and " " + text.replace("\n", f"\n{indent}  "),
        )
        for depth, label, text in outline(fields)
    )


def grid(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, show_header=any(headings), header_style="dim")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def emit(parts: Iterable[RenderableType], console: Console = out) -> None:
    """Lines are wrapped only for a terminal, so that a pipe gets them whole."""
    for part in parts:
        whole = not console.is_terminal
        console.print(part, soft_wrap=whole and isinstance(part, Text))


def print_json(value: Any) -> None:
    sys.stdout.write(to_json(value, indent=2, ensure_ascii=True).decode() + "\n")


def say(message: str) -> None:
    err.print(line((message, "dim")), soft_wrap=not err.is_terminal)


def print_error(error: ConcilioError) -> None:
    label = None if isinstance(error, BadCeremony) else ("error: ", "bold red")
    err.print(line(label, str(error)), soft_wrap=True)


if not out.is_terminal:
    out.width = max(out.width, 200)
