"""A Word file's text as its reader sees it, with tracked changes accepted."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn

MAX_UNPACKED_BYTES = 256 * 2**20

_PARAGRAPH, _RUN, _ROW, _CELL, _BOX, _ID = (
    qn(f"w:{name}") for name in ("p", "r", "tr", "tc", "txbxContent", "id")
)
_COPY_FOR_OLD_READERS = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_UNSEEN = (qn("w:del"), qn("w:moveFrom"), _COPY_FOR_OLD_READERS)

Notes = Mapping[tuple[str, str], str]
"""By the tag and the id that refer to them."""


def text_of(data: bytes) -> str:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
    document = docx.Document(io.BytesIO(data))

    def parts(kind: str) -> list[Any]:
        related = [r for r in document.part.rels.values() if r.reltype.endswith(f"/{kind}")]
        return [_seen(parse_xml(r.target_part.blob)) for r in related]

    def margin(kind: str) -> list[str]:
        """Each section may repeat it."""
        return list(dict.fromkeys(x for part in parts(kind) for x in _lines(part, {}) if x.strip()))

    notes = {}
    for kind in ("footnote", "endnote"):
        for note in chain.from_iterable(parts(f"{kind}s")):
            text = " ".join(_lines(note, {})).strip()
            notes[qn(f"w:{kind}Reference"), note.get(_ID)] = f" [{kind}: {text}]"
    body = _lines(_seen(document.element.body), notes)
    return "\n".join([*margin("header"), *body, *margin("footer")])


def _seen(root: Any) -> Any:
    for element in list(root.iter(*_UNSEEN)):
        element.getparent().remove(element)
    return root


def _lines(element: Any, notes: Notes) -> Iterator[str]:
    """Tracked insertions and content controls hold text that `Document.paragraphs` misses."""
    for child in element:
        if child.tag == _PARAGRAPH:
            boxes = list(child.iter(_BOX))
            for box in boxes:
                box.getparent().remove(box)
            yield "".join(
                run.text + "".join(notes.get((part.tag, part.get(_ID)), "") for part in run)
                for run in child.iter(_RUN)
            )
            yield from _lines(boxes, notes)
        elif child.tag == _ROW:
            yield " | ".join(" ".join(_lines(cell, notes)) for cell in child.iterchildren(_CELL))
        else:
            yield from _lines(child, notes)
