"""Telling what kind of file some bytes are, and getting their text."""

import re
from contextlib import suppress
from pathlib import PurePath

from concilio.errors import UsageError
from concilio.sources.converter import Converter
from concilio.sources.document import Document
from concilio.text.decoding import decode
from concilio.text.secrets import is_secret_file
from concilio.text.strings import fix_surrogates

OFFICE = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_ARCHIVES = (".zip", ".jar", ".whl", ".apk", ".npz", ".pages", ".numbers", ".key")
_MAIL = (".eml", ".msg", ".mbox", ".mht", ".mhtml")
_PAGE = re.compile(rb"\s*(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html)\b", re.IGNORECASE)
_CHARSET = re.compile(rb"""<meta[^<>]+charset=["']?([\w-]+)""", re.IGNORECASE)
_ANOTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}|[\xc0-\xff]{3}|[\x81\x8d\x8f\x90\x9d]")


def document_of(data: bytes, file: str, converter: Converter, *, code: bool = False) -> Document:
    """With `code`, HTML is a program's source, and is read as it is written."""
    suffix = PurePath(file).suffix.lower()
    refuse_secret_file(file)
    if suffix in _MAIL:
        raise UsageError(f"{file} is e-mail or MIME, which is mostly encoded", "Print it to PDF.")
    if b"%PDF-" in data[: 1024 if suffix == ".pdf" else 5]:
        document = converter.convert("PDF", data, file)
    elif data.startswith(OFFICE) and suffix not in _ARCHIVES:
        document = converter.convert("an Office file", data, file)
    elif b"\0" in data[:4096] and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UsageError(f"{file} is not text", "Save it as text, CSV, PDF or an Office file.")
    else:
        document = plain_text(data, file)
        if not code and (suffix in (".html", ".htm", ".xhtml") or _PAGE.match(data)):
            page = converter.convert("HTML", document.text.encode(), file)
            document = Document(page.text, page.unit, document.unread + page.unread)
    if not document.text.strip():
        fix = "If it is a scan, run OCR on it first." if document.unit == "page" else ""
        raise UsageError(f"{file} has no readable text", fix)
    document.text = fix_surrogates(document.text).rstrip("\n")
    return document


def refuse_secret_file(file: str) -> None:
    if is_secret_file(file):
        fix = "They would reach the models and the record. Give a copy without them, renamed."
        raise UsageError(f"{file} is a kind of file that holds secrets", fix)


def plain_text(data: bytes, file: str) -> Document:
    try:
        return Document(decode(data, file))
    except UsageError:
        with suppress(LookupError, UnicodeError):
            if declared := _CHARSET.search(data[:2048]):
                name = re.sub("(?i)^(iso-8859-1|latin1)$", "cp1252", declared[1].decode())
                return Document(decode(data.decode(name).encode(), file))
        if b"\0" in data or _ANOTHER_SCRIPT.search(data):
            raise
    note = "its encoding: it is not UTF-8, and was taken for Windows-1252"  # As Excel saves CSV.
    return Document(decode(data.decode("cp1252").encode(), file), unread=[note])
