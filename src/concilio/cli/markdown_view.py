"""Markdown on a terminal, with nothing of it cut off."""

from typing import ClassVar

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import Markdown, MarkdownElement, TableElement
from rich.table import Table
from rich.text import Text

from concilio.text.markdown import parse


class _FoldingTable(TableElement):
    """Rich would end a word that is wider than its column with an ellipsis."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Page(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "table_open": _FoldingTable
    }


def laid_out(text: str) -> RenderableType:
    """`text` must hold no control characters."""
    if (tokens := parse(text)) is None:
        return Text(text)
    for token in (each for block in tokens for each in block.children or ()):
        if token.type == "softbreak":  # As on the page, a line ends where its writer ended it.
            token.type = "hardbreak"
    page = _Page("", hyperlinks=False)
    page.parsed = tokens
    return page
