"""Markdown as every view reads it: a mark lays text out only where it can mean nothing else."""

import re
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

LONGEST_LAID_OUT = 100_000
MOST_TOKENS = 10_000
DEEPEST = 12
"""Levels of quotes and lists. The parser drops what lies deeper than its own limit."""

_UNSPACED = "\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef"
"""Scripts in which emphasis may start and end inside a run of letters."""
_STARS = re.compile(r"\*+")
_OPENS = re.compile(rf"""(?<![^\s(\["'“‘«—–{_UNSPACED}])\*++(?![/.,;)\]])|(?<=[-/])\*\*(?=\w)""")
_CLOSES = re.compile(rf"(?<![\\(\[/])\*++(?![^\W{_UNSPACED}]|[(\[]|\.\w|-\d)")


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Stars count only at a word's edge, and underscores never: `25*12*40`, `__init__.py`."""
    start = state.pos
    if not ((stars := _STARS.match(state.src, start)) and emphasis.tokenize(state, silent)):
        return False
    for mark in state.delimiters[-len(stars[0]) :]:
        mark.open = mark.open and bool(_OPENS.match(state.src, start))
        mark.close = mark.close and bool(_CLOSES.match(state.src, start))
    return True


@cache
def parser(*, tables: bool = True) -> MarkdownIt:
    """It knows no HTML, link or image, and no escape, which would eat a path's backslashes."""
    made = MarkdownIt("commonmark", {"html": False, "breaks": True, "maxNesting": DEEPEST * 2})
    made.disable(["image", "link", "autolink", "reference", "entity", "escape"])
    made.inline.ruler.at("emphasis", _emphasis)
    return made.enable("table") if tables else made


def parse(text: str) -> list[Token] | None:
    """None for a text that is too long or too nested, or broken JSON. That is shown verbatim."""
    if len(text) > LONGEST_LAID_OUT or text.lstrip().startswith("{"):
        return None
    if _drops_cells(tokens := parser().parse(text), text):
        tokens = parser(tables=False).parse(text)
    levels = (each.level for token in tokens for each in (token, *(token.children or ())))
    return tokens if len(tokens) <= MOST_TOKENS and max(levels, default=0) <= DEEPEST else None


def _drops_cells(tokens: list[Token], text: str) -> bool:
    """A table's row loses the cells that its heading has no column for, as after `a || b`."""
    lines, columns = re.split(r"\r\n?|\n", text), 0
    for token in tokens:
        if token.type == "table_open":
            columns = 0
        elif token.type == "th_open":
            columns += 1
        elif token.type == "tr_open" and token.map and columns:
            row = lines[token.map[0]].lstrip("> \t").removeprefix("|")
            if any(map(str.strip, escapedSplit(row)[columns:])):
                return True
    return False


def unmarked(text: str) -> str:
    """Its words without the marks that lay them out."""
    if (tokens := parse(text)) is None:
        return text
    return "\n".join(
        "".join(it.content or "\n" * it.type.endswith("break") for it in token.children or [token])
        for token in tokens
        if token.content
    )
