"""A saved web page as its reader sees it, through html-to-markdown."""

import re
from typing import Any

import css_inline
import html_to_markdown
from lxml import html
from lxml.html import builder

from concilio.sources.document import Document, counted, raised_or_lowered


def read(text: str) -> Document:
    """Its style sheets are first applied to each element. None is fetched, or read from a file."""
    styled = css_inline.CSSInliner(link_tags="remove").inline(text)
    page = html.document_fromstring(
        styled.encode(), html.HTMLParser(encoding="utf-8", huge_tree=True)
    )
    for element in page.xpath("//script | //style | //template | //noscript"):
        element.drop_tree()
    hidden = _drop_hidden(page)
    for element in page.xpath("//body//*[contains(@style, 'line-through')]"):
        for part in [element] if element.tag != "tr" else element.xpath("td | th"):
            words = part.text_content()
            _replace(part, "")
            part.append(builder.S(words))
    for element in page.xpath("//sup | //sub"):
        _replace(element, raised_or_lowered(element.text_content(), element.tag == "sup"))
    for field in page.xpath("//select | //input[not(@type='hidden' or @type='password')]"):
        _replace(field, f" {_filled_in(field)} ")
    options = html_to_markdown.ConversionOptions(
        extract_metadata=False,
        compact_tables=True,
        skip_images=True,
        preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
    )
    converted = html_to_markdown.convert(html.tostring(page, encoding="unicode"), options)
    unread = {"hidden word": hidden, "picture": len(page.xpath("//img"))}
    return Document(converted.content or "", "section", counted(unread))


def _drop_hidden(page: Any) -> int:
    """Counts the words. A child may undo a size of 0 or `visibility`, but not `display: none`."""
    words, stack = 0, [(body, dict[str, str]()) for body in page.xpath("//body")]
    while stack:
        element, inherited = stack.pop()
        own = dict(re.findall(r"([\w-]+)\s*:\s*([^;!\s]+)", element.get("style", "").lower()))
        if own.get("display", "none" if element.get("hidden") is not None else "") == "none":
            words += len(element.text_content().split())
            _replace(element, "")
            continue
        style = inherited | {name: own[name] for name in ("visibility", "font-size") if name in own}
        if style.get("visibility") == "hidden" or re.match(
            r"0(?![.\d])", style.get("font-size", "")
        ):
            words += len(" ".join(element.xpath("text()")).split())
            element.text = ""
            for child in element:
                child.tail = ""
        stack += [(child, style) for child in element.iterchildren("*")]
    return words


def _filled_in(field: Any) -> str:
    if field.tag == "select":
        return ", ".join(it.text_content() for it in field.xpath(".//option[@selected]"))
    return f"[{'x' if field.checked else ' '}]" if field.checkable else field.get("value", "")


def _replace(element: Any, text: str) -> None:
    """With plain text. A cell stays a cell, so that its row keeps its columns."""
    kept = {name: element.get(name) for name in ("colspan", "rowspan") if element.get(name)}
    element.clear(keep_tail=True)
    element.attrib.update(kept)
    element.text = text
    element.tag = element.tag if element.tag in ("td", "th", "tr", "li", "p", "div") else "span"
