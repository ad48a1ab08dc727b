"""A PDF's text layer, page by page. liteparse finds its columns, tables and forms; OCR is off."""

import ctypes
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import pypdfium2 as pdfium
from liteparse import LiteParse
from liteparse.types import ParsedPage

from concilio.sources.document import Document, numbered, raised_or_lowered
from concilio.sources.pdf_unseen import Box, unseen_phrases, without_phrases

MOST_PAGES = 10_000
STAMP = 100
"""Characters. A page that is one picture with fewer than these on it is a scan with a stamp."""
_COMMENTS = {
    getattr(pdfium.raw, f"FPDF_ANNOT_{kind}")
    for kind in ("TEXT", "FREETEXT", "INK", "STAMP", "CARET")
}


def read(data: bytes) -> Document:
    document = pdfium.PdfDocument(data)
    if len(document) > MOST_PAGES:
        raise ValueError(f"it has more than {MOST_PAGES:,} pages")
    parser = LiteParse(
        ocr_enabled=False,
        quiet=True,
        max_pages=MOST_PAGES,
        output_format="markdown",
        keep_headers_footers=True,
        extract_links=False,
        include_complexity=True,
        extract_form_fields=True,
        extract_text_metadata=True,
        extract_vector_graphics=True,
    )
    pages, unread = [], defaultdict[str, list[int]](list)
    for page in parser.parse(data).pages:
        text, lacks = _page(page, document[page.page_num - 1])
        for what in lacks:
            unread[what].append(page.page_num)
        pages += [f"[page {page.page_num}]\n{text}"] if text else []
    said = [what.format(numbered("page", numbers)) for what, numbers in unread.items()]
    return Document("\n\n".join(pages), "page", said)


def _page(page: ParsedPage, drawn: Any) -> tuple[str, set[str]]:
    about, lacks = page.complexity, set()
    assert about
    text = re.sub(r"!\[\]\(img_\S*\)|```text\s*```", "", page.markdown)
    text = re.sub(r"(?m)^\[(?=page \d+\]$)", r"\\[", text)  # It must not pass for our own mark.
    has_ocr_layer = "invisible-text-layer" in about.reasons
    if about.full_page_image and len(page.text) < STAMP and not has_ocr_layer:
        lacks.add("scanned {}")
    elif about.is_garbled or "vector-text" in about.reasons:
        lacks.add("text with no readable letters on {}")
    if about.image_block_count:
        lacks.add("pictures on {}")
    letters = drawn.get_textpage()
    unseen = unseen_phrases(drawn, letters)
    text = without_phrases(text, unseen, letters)
    if unseen or (not has_ocr_layer and _has_invisible_text(drawn)):
        lacks.add("hidden text on {}")
    notes = list(_annotations(drawn))
    if any(kind in _COMMENTS for kind, _ in notes):
        lacks.add("comments on {}")
    strikes = [box for kind, box in notes if kind == pdfium.raw.FPDF_ANNOT_STRIKEOUT]
    marked = list(_marked_words(page, letters, strikes))
    for plain in dict.fromkeys(word for word, as_drawn in marked if word != as_drawn):
        forms = [as_drawn for word, as_drawn in marked if word == plain]
        pieces = re.split(rf"(?<![^\s|*]){re.escape(plain)}(?![^\s|*])", text)
        if len(pieces) == len(forms) + 1:
            text = "".join(piece + form for piece, form in zip(pieces, [*forms, ""], strict=True))
        else:
            lacks.add("the marks of raised or struck text on {}")
    boxes = (field for field in page.form_fields or () if field.checked)
    ticked = "".join(f"\nTicked: {it.alternate_name or it.name} ({it.value})" for it in boxes)
    return (text.strip() + ticked).strip(), lacks


def _annotations(drawn: Any) -> Iterator[tuple[int, Box]]:
    """Each one's kind, with each box that it covers."""
    raw, box, quad = pdfium.raw, pdfium.raw.FS_RECTF(), pdfium.raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFPage_GetAnnotCount(drawn)):
        kind = raw.FPDFAnnot_GetSubtype(note := raw.FPDFPage_GetAnnot(drawn, index))
        for line in range(lines := raw.FPDFAnnot_CountAttachmentPoints(note)):
            raw.FPDFAnnot_GetAttachmentPoints(note, line, quad)
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            yield kind, (min(xs), min(ys), max(xs), max(ys))
        if not lines and raw.FPDFAnnot_GetRect(note, box):
            yield kind, (box.left, box.bottom, box.right, box.top)
        raw.FPDFPage_CloseAnnot(note)


def _has_invisible_text(drawn: Any) -> bool:
    texts = drawn.get_objects([pdfium.raw.FPDF_PAGEOBJ_TEXT])
    modes = map(pdfium.raw.FPDFTextObj_GetTextRenderMode, texts)
    return pdfium.raw.FPDF_TEXTRENDERMODE_INVISIBLE in modes


def _marked_words(page: ParsedPage, letters: Any, strikes: list[Box]) -> Iterator[tuple[str, str]]:
    """Each word that may be raised or struck in part, as liteparse gives it and as it is drawn."""
    lines = page.vector_graphics.lines if page.vector_graphics else []
    level = [(page.height - it.y1, *sorted((it.x1, it.x2))) for it in lines if it.y1 == it.y2]
    rules = [
        (y, left, right)
        for y, left, right in level
        if any(0.3 < (page.height - y - it.y) / (it.height or 1) < 0.75 for it in page.text_items)
    ]
    text, x, y = letters.get_text_range(), ctypes.c_double(), ctypes.c_double()
    for word in re.finditer(r"\S+", text):
        if not (rules or strikes or re.search(r".\d", word[0])):
            continue
        styles, base = [], None
        for index in range(*word.span()):
            pdfium.raw.FPDFText_GetCharOrigin(letters, index, x, y)
            left, bottom, right, top = letters.get_charbox(index, loose=True)
            base, high = y.value if base is None else base, top - bottom
            struck = any(
                0.15 < (at - y.value) / (high or 1) < 0.5 and start < (left + right) / 2 < end
                for at, start, end in rules
            )
            x_middle, y_middle = (left + right) / 2, (bottom + top) / 2
            struck |= any(a < x_middle < c and b < y_middle < d for a, b, c, d in strikes)
            upright = not pdfium.raw.FPDFText_GetCharAngle(letters, index)
            styles.append(
                "struck" if struck else "raised" * (upright and y.value - base > high / 5)
            )
        runs = groupby(zip(styles, word[0], strict=True), lambda pair: pair[0])
        yield word[0], "".join(_marked(style, "".join(c for _, c in run)) for style, run in runs)


def _marked(style: str, text: str) -> str:
    return f"~~{text}~~" if style == "struck" else raised_or_lowered(text, True) if style else text
