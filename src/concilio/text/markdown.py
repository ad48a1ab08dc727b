"""Markdown as every view reads it: a mark lays text out only where it can mean nothing else."""

import re
from collections.abc import Iterator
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
_LANGUAGE = re.compile(r"[\w+#.-]{0,20}")
_MORE_THAN = re.compile(r"[^>]*> ?[=\d$€£]")
_NUMBER_OF = re.compile(r"\s*# of ")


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
def parser(without: frozenset[str] = frozenset()) -> MarkdownIt:
    """It knows no HTML, link or image, and no escape, which would eat a path's backslashes."""
    made = MarkdownIt("commonmark", {"html": False, "breaks": True, "maxNesting": DEEPEST * 2})
    made.disable(["image", "link", "autolink", "reference", "entity", "escape"])
    made.inline.ruler.at("emphasis", _emphasis)
    return made.enable("table").disable(without)


def parse(text: str) -> list[Token] | None:
    """None for a text that is too long or too nested, or broken JSON. That is shown verbatim."""
    if len(text) > LONGEST_LAID_OUT or text.lstrip().startswith("{"):
        return None
    tokens, without = parser().parse(text), frozenset[str]()
    while misread := set(_misread(tokens, text)):
        tokens = parser(without := without | misread).parse(text)
    for token in (it for it in tokens if it.type == "fence"):
        if not _LANGUAGE.fullmatch(said := token.info.strip()):  # No view shows a fence's own line.
            token.content, token.info = f"{said}\n{token.content}", ""
    levels = (each.level for token in tokens for each in (token, *(token.children or ())))
    return tokens if len(tokens) <= MOST_TOKENS and max(levels, default=0) <= DEEPEST else None


def _misread(tokens: list[Token], text: str) -> Iterator[str]:
    """The rules whose layout would drop or alter what was written."""
    lines, columns, numbers = re.split(r"\r\n?|\n", text), 0, dict[int, list[int]]()
    for token in tokens:
        line = lines[token.map[0]] if token.map else ""
        match token.type:
            case "table_open":
                columns = 0
            case "th_open":
                columns += 1
            case "tr_open" if columns:  # A cell with no column is lost, as after `a || b`.
                row = line.lstrip("> \t").removeprefix("|")
                if any(map(str.strip, escapedSplit(row)[columns:])):
                    yield "table"
            case "bullet_list_open" if token.markup == "+":  # As in "+ cheap" above "- heavy".
                yield "list"
            case "list_item_open" if token.info:
                numbers.setdefault(token.level, []).append(int(token.info))
            case "ordered_list_close":  # Its items are numbered anew from the first.
                own = numbers.pop(token.level + 1)
                if set(own) != {1} and own != list(range(own[0], own[0] + len(own))):
                    yield "list"
            case "blockquote_open" if _MORE_THAN.match(line):
                yield "blockquote"
            case "heading_open" if token.markup == "#" and _NUMBER_OF.match(line):
                yield "heading"


def unmarked(text: str) -> str:
    """Its words without the marks that lay them out."""
    if (tokens := parse(text)) is None:
        return text
    return "\n".join(
        "".join(it.content or "\n" * it.type.endswith("break") for it in token.children or [token])
        for token in tokens
        if token.content
    )
