"""Sanitises a model's Markdown: formatting is kept; HTML, links, images and mentions are not."""

import re
from collections.abc import Iterable
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from markupsafe import Markup

from concilio.text.strings import escape_controls, one_line

LONGEST_LAID_OUT = 100_000
MOST_TOKENS = 10_000
DEEPEST = 12
"""Levels of quotes and lists. The parser drops what lies deeper than its own limit."""

_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_OPENS_A_BLOCK = re.compile(r"^(\d*)((?<!\d)[#+=:-]|(?<=\d)[.)](?!\S))")
_CODE_SPAN = re.compile(r"(?<!`)(`[^`|]+`)(?!`)")
"""It is kept as it is. A bar in one would end a table's cell."""
_NOTIFIES = re.compile(r"(?<!\w)@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)")


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "maxNesting": DEEPEST * 2})
    return parser.enable("table").disable(["image", "link", "autolink", "reference", "entity"])


def _tree(text: str) -> SyntaxTreeNode | None:
    """Parse Markdown. None for JSON, or a text too long or too nested, which is shown verbatim."""
    if len(text) > LONGEST_LAID_OUT or text.lstrip().startswith("{"):
        return None
    tokens = _parser().parse(text)
    if len(tokens) > MOST_TOKENS:
        return None
    levels = (each.level for token in tokens for each in (token, *(token.children or ())))
    return SyntaxTreeNode(tokens) if max(levels, default=0) <= DEEPEST else None


def as_html(text: str) -> Markup:
    if (tree := _tree(text := escape_controls(text))) is None:
        return Markup("<pre>{}</pre>").format(text)
    tokens, parser = tree.to_tokens(), _parser()
    for token in tokens:
        token.attrs.pop("style", None)  # The page's CSP forbids inline styles.
        if token.type.startswith("heading_"):  # Keep them out of the page's outline.
            token.tag, token.attrs = "p", {"class": "heading"} if token.nesting > 0 else {}
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def as_markdown(text: str) -> str:
    """Safe Markdown, rebuilt from the parse tree so that no other parser finds markup we missed."""
    tree = _tree(text := escape_controls(text))
    return fenced(text) if tree is None else _blocks(tree)


def literal(text: str) -> str:
    """Escape text as one Markdown line. Word joiners stop a code host's autolinks and mentions."""
    parts = _CODE_SPAN.split(one_line(escape_controls(text)))
    parts[::2] = map(_escaped, parts[::2])
    return _OPENS_A_BLOCK.sub(r"\1\\\2", "".join(parts))


def _escaped(text: str) -> str:
    return _NOTIFIES.sub(r"\g<0>&NoBreak;", _SPECIAL.sub(r"\\\g<0>", text))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{language}\n{escape_controls(text).rstrip()}\n{fence}"


def quoted(markdown: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in markdown.split("\n"))


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def document(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def table(headings: list[str], rows: list[list[str]]) -> str:
    """A Markdown table. The cells must already be escaped."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _blocks(node: SyntaxTreeNode, between: str = "\n\n") -> str:
    return between.join(map(_block, node.children))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "fence" | "code_block":
            return fenced(node.content)
        case "blockquote":
            return quoted(_blocks(node))
        case "bullet_list" | "ordered_list":
            return "\n".join(map(_item, node.children))
        case "table":
            rows = [row for part in node.children for row in part.children]
            cells = [[_inline(cell, in_table=True) for cell in row.children] for row in rows]
            return table(cells[0], cells[1:])
        case "hr":
            return "___"
    lines = (_OPENS_A_BLOCK.sub(r"\1\\\2", line) for line in _inline(node).split("\n"))
    text = "\\\n".join(lines)
    return f"**{text}**" if node.type == "heading" and text and "*" not in text else text


def _item(node: SyntaxTreeNode) -> str:
    marker = f"{node.info}. " if node.info else "- "
    return marker + _blocks(node).replace("\n", "\n" + " " * len(marker))


def _inline(node: SyntaxTreeNode, in_table: bool = False) -> str:
    match node.type:
        case "text":
            return _escaped(node.content)
        case "softbreak" | "hardbreak":
            return "\n"
        case "code_inline" if "`" in node.content or (in_table and "|" in node.content):
            return _escaped(node.content)
        case "code_inline":
            return f"`{node.content}`"
    mark = {"strong": "**", "em": "*"}.get(node.type, "")
    return mark + "".join(_inline(child, in_table) for child in node.children) + mark
