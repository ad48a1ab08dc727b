"""Sources as people bring them: text files, PDF, Word, whole folders and standard input."""

import io
import logging
import os
import re
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from concilio.errors import UsageError
from concilio.journal.values import SkippedFile, Source
from concilio.text.decoding import decode, read_bytes
from concilio.text.strings import excerpt, fix_surrogates

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_FILE_BYTES = 64 * 2**20
MAX_TEXT = 32 * 2**20
"""Characters in all of a run's sources and inputs: several times the longest context."""
MAX_SOURCES = 5000

_OTHER_ARCHIVES = (".zip", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".pages", ".epub")
_PRIVATE_KEY = re.compile(r"^-----BEGIN [A-Z ]*PRIVATE KEY", re.MULTILINE)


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
    for file, reason in _walk(path, _ignores_above(path.resolve())):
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
    if _PRIVATE_KEY.search(source.text):
        fix = "It would reach the models and the record. Give a copy without it."
        raise UsageError(f"{origin} holds a private key", fix)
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


Ignores = list[tuple[Path, "GitIgnoreSpec"]]


def _ignore_file(folder: Path) -> Ignores:
    from pathspec import GitIgnoreSpec

    if not (file := folder / ".gitignore").is_file():
        return []
    lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    return [(folder.resolve(), GitIgnoreSpec.from_lines(lines))]


def _ignores_above(folder: Path) -> Ignores:
    """The rules between a folder and the root of its repository, unless they hide it whole."""
    chain = [folder, *folder.parents]
    root = next((n for n, parent in enumerate(chain) if (parent / ".git").exists()), 0)
    above = [rules for parent in reversed(chain[1 : root + 1]) for rules in _ignore_file(parent)]
    return [] if _ignored(folder, "/", above) else above


def _ignored(path: Path, slash: str, ignores: Ignores) -> bool:
    for base, rules in reversed(ignores):
        if (hit := rules.check_file(path.relative_to(base).as_posix() + slash).include) is not None:
            return hit
    return False


def _walk(folder: Path, ignores: Ignores) -> Iterator[tuple[Path, str | None]]:
    """Every file, and each file or folder that is passed over with the reason."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield folder, error.strerror
        return
    ignores, real = ignores + _ignore_file(folder), folder.resolve()
    for entry in entries:
        path = Path(entry.path)
        if entry.name.startswith((".", "~$")):
            yield path, "hidden"
        elif entry.is_symlink():
            yield path, "a link"
        elif _ignored(real / entry.name, "/" if entry.is_dir() else "", ignores):
            yield path, "ignored by .gitignore"
        elif entry.is_dir():
            yield from _walk(path, ignores)
        else:
            yield path, None if entry.is_file() else "not a regular file"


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
