"""Sanitises a model's Markdown: formatting is kept; HTML, links, images and mentions are not."""

import re
from collections.abc import Iterable

from markdown_it.common.utils import escapeHtml
from markdown_it.tree import SyntaxTreeNode
from markupsafe import Markup

from concilio.text.fields import Field, outline, split_fields
from concilio.text.markdown import parse, parser, unmarked
from concilio.text.strings import escape_controls, excerpt, one_line

MOST_COLUMNS_ON_PAPER = 8

_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_OPENS_A_BLOCK = re.compile(r"^(\d*)((?<!\d)[#+=:-]|(?<=\d)[.)](?!\S))")
_CODE_SPAN = re.compile(r"(?<!`)(`[^`|]+`)(?!`)")
"""It is kept as it is. A bar in one would end a table's cell."""
_NOTIFIES = re.compile(r"(?<!\w)@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)")


def as_html(text: str) -> Markup:
    parts = split_fields(text)
    return Markup("".join(_html(it) if isinstance(it, str) else _labelled(it) for it in parts))


def _html(text: str) -> str:
    if (tokens := parse(text)) is None:
        return Markup("<pre>{}</pre>").format(text)
    for token in tokens:
        token.attrs.pop("style", None)  # The page's CSP forbids inline styles.
        if token.type.startswith("heading_"):  # Keep them out of the page's outline.
            token.tag, token.attrs = "p", {"class": "heading"} if token.nesting > 0 else {}
    for node in SyntaxTreeNode(tokens).walk():
        if node.type == "table":
            _make_readable(node)
    return str(parser().renderer.render(tokens, parser().options, {}))


def _make_readable(table: SyntaxTreeNode) -> None:
    """A keyboard can scroll it. Paper cannot, so each cell of a wide one knows its heading."""
    table.attrs["tabindex"] = "0"
    headings, *body = (row.children for part in table.children for row in part.children)
    if len(headings) <= MOST_COLUMNS_ON_PAPER:
        return
    table.attrs["class"] = "wide"
    # With no bracket in it, no label is taken for a citation and linked.
    labels = [
        gist(it.children[0].content, 80).replace("[", "(").replace("]", ")") for it in headings
    ]
    for cells in body:
        for cell, label in zip(cells, labels, strict=True):
            cell.attrs["data-label"] = label


def _labelled(fields: list[Field]) -> str:
    values = [escapeHtml(it) if isinstance(it, str) else _labelled(it) for _, it in fields]
    if fields[0].label is None:
        return f"<ul>{''.join(f'<li>{it}</li>' for it in values)}</ul>"
    labels = (escapeHtml(it.label or "") for it in fields)
    pairs = (f"<dt>{label}</dt><dd>{it}</dd>" for label, it in zip(labels, values, strict=True))
    return f'<dl class="labelled">{"".join(pairs)}</dl>'


def as_markdown(text: str) -> str:
    """Safe Markdown, rebuilt from the parse tree so that no other parser finds markup we missed."""
    parts = split_fields(text)
    return "\n\n".join(_rebuilt(it) if isinstance(it, str) else _listed(it) for it in parts)


def _rebuilt(text: str) -> str:
    return fenced(text) if (tokens := parse(text)) is None else _blocks(SyntaxTreeNode(tokens))


def _listed(fields: list[Field]) -> str:
    items = []
    for depth, label, text in outline(fields):
        opening = f"**{literal(label)}:**" if label else ""
        item = f"{opening}\n{fenced(text)}" if "\n" in text else f"{opening} {literal(text)}"
        indent = "  " * depth
        items.append(f"{indent}- " + item.strip().replace("\n", f"\n{indent}  "))
    return "\n".join(items)


def gist(text: str, length: int = 200) -> str:
    """The opening of a text on one line, without its layout."""
    parts = (
        unmarked(part[: length * 8])
        if isinstance(part, str)
        else " ".join(
            f"{label + ':' if label else ''} {value}{' ·' * bool(value)}"
            for _, label, value in outline(part)
        ).removesuffix(" ·")
        for part in split_fields(text)
    )
    return excerpt(" ".join(parts), length)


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
            each = (row for part in node.children for row in part.children)
            cells = [[_inline(cell, in_table=True) for cell in row.children] for row in each]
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
