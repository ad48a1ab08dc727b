"""Sources as people bring them: text files, PDF, Word, whole folders and standard input."""

import io
import logging
from hashlib import sha256
from pathlib import Path

from concilio.errors import UsageError
from concilio.journal.values import SkippedFile, Source
from concilio.sources.folders import walk
from concilio.text.decoding import decode, read_bytes
from concilio.text.secrets import is_secret_file, refuse_secrets
from concilio.text.strings import excerpt, fix_surrogates

MAX_FILE_BYTES = 64 * 2**20
MAX_TEXT = 32 * 2**20
"""Characters in all of a run's sources and inputs: several times the longest context."""
MAX_SOURCES = 5000

_OTHER_ARCHIVES = (".zip", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".pages", ".epub")


def source_of_text(name: str, text: str) -> Source:
    text = fix_surrogates(text)
    if not text.strip():
        raise UsageError(f"the source `{name}` is empty")
    return Source(id=fix_surrogates(name), text=text, sha256=sha256(text.encode()).hexdigest())


def source_of_bytes(name: str, data: bytes, file: str) -> Source:
    """`file` is the name that the data came under, for messages and the record."""
    text = text_of(data, file)
    return Source(
        id=fix_surrogates(name),
        text=text,
        sha256=sha256(data).hexdigest(),
        origin=fix_surrogates(file),
    )


def text_of(data: bytes, file: str) -> str:
    if is_secret_file(file):
        fix = "They would reach the models and the record. Give a copy without them, renamed."
        raise UsageError(f"{file} is a kind of file that holds secrets", fix)
    if data.startswith(b"%PDF-"):
        text = _extracted("PDF", data, file)
    elif data.startswith(b"PK\x03\x04") and not file.lower().endswith(_OTHER_ARCHIVES):
        text = _extracted("Word", data, file)
    elif b"\0" in data[:4096] and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UsageError(f"{file} is not text", "Save it as text, CSV, PDF or .docx.")
    else:
        text = decode(data, file)
    if not text.strip():
        fix = "If it is a scan, run OCR on it first." if data.startswith(b"%PDF-") else ""
        raise UsageError(f"{file} has no readable text", fix)
    return fix_surrogates(text).strip("\n")


def read_sources(path: Path, name: str | None) -> tuple[list[Source], list[SkippedFile]]:
    """A file's id defaults to its stem. In a folder it is the path from the folder down."""
    path = path.expanduser()
    if not path.is_dir():
        return [_in_a_file(path, name or path.stem, path.name)], []
    sources, skipped, size = [], [], 0
    for file, reason in walk(path):
        inside = f"{name or path.resolve().name}/{file.relative_to(path).as_posix()}"
        found = reason or _in_a_folder(file, inside)
        if isinstance(found, str):
            skipped.append(SkippedFile(path=fix_surrogates(inside), reason=fix_surrogates(found)))
            continue
        sources.append(found)
        if (size := size + len(found.text)) > MAX_TEXT or len(sources) > MAX_SOURCES:
            limits = f"{MAX_SOURCES:,} files or {MAX_TEXT >> 20} MiB of text"
            raise UsageError(f"{path} holds more than {limits}", "Name a smaller folder.")
    if not sources:
        raise UsageError(f"{path} holds no file with readable text ({len(skipped)} skipped)")
    return sources, skipped


def _in_a_file(file: Path, name: str, origin: str) -> Source:
    source = source_of_bytes(name, read_bytes(file, MAX_FILE_BYTES), origin)
    refuse_secrets(source.text, origin)
    return source


def _in_a_folder(file: Path, name: str) -> Source | str:
    """The file as a source, or why it is skipped."""
    try:
        return _in_a_file(file, name, name)
    except UsageError as error:
        return (
            "binary"
            if error.message == f"{name} is not text"
            else error.message.removeprefix(name).strip(": ")
        )


def _extracted(kind: str, data: bytes, file: str) -> str:
    try:
        return _pdf(data) if kind == "PDF" else _word(data)
    except Exception as error:  # A damaged document can make its parser raise anything.
        fix = "Check that it opens and has no password, or save it as text."
        raise UsageError(
            f"{file} cannot be read as {kind}: {excerpt(str(error), 200)}", fix
        ) from error


def _pdf(data: bytes) -> str:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    return "\n\n".join(page.extract_text() for page in PdfReader(io.BytesIO(data)).pages)


def _word(data: bytes) -> str:
    from concilio.sources import word

    return word.text_of(data)
