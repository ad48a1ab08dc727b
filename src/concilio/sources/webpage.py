"""A saved web page as its reader sees it, through html-to-markdown."""

import re
from typing import Any

import html_to_markdown
from lxml import html
from lxml.html import builder

from concilio.sources.document import Document, counted, raised_or_lowered

_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden|font-size\s*:\s*0(?![.\d])", re.I)
_CLASS_RULE = re.compile(r"(?:^|(?<=[}>]))\s*\.([\w-]+)\s*\{([^{}]*)\}")


def read(text: str) -> Document:
    page = html.document_fromstring(
        text.encode(), html.HTMLParser(encoding="utf-8", huge_tree=True)
    )
    # Rules inside `@media` hold for some screens only.
    sheets = re.sub(
        r"@[^{};]*\{(?:[^{}]*\{[^{}]*\})*\s*\}", "", " ".join(page.xpath("//style/text()"))
    )
    classes, hidden = dict(_CLASS_RULE.findall(sheets)), 0
    for element in page.xpath("//script | //style | //template | //noscript"):
        element.drop_tree()
    for element in page.xpath("//body//*[@style or @class or @hidden]"):
        style = ";".join(
            [element.get("style", ""), *(classes.get(it, "") for it in element.classes)]
        )
        if element.get("hidden") is not None or _HIDDEN.search(style):
            hidden += len(element.text_content().split())
            _replace(element, "")
        elif "line-through" in style:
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
