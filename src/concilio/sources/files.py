"""Sources as people bring them: files, whole folders and standard input."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from concilio.errors import UsageError
from concilio.journal.values import SkippedFile, Source
from concilio.text.decoding import read_bytes
from concilio.text.secrets import refuse_secrets
from concilio.text.strings import fix_surrogates
lazy from concilio.sources.converter import Converter
lazy from concilio.sources.folders import walk
lazy from concilio.sources.formats import document_of
lazy from concilio.sources.git import repository_of

MAX_FILE_BYTES = 64 * 2**20
MAX_TEXT = 32 * 2**20
"""Characters in all of a run's sources and inputs: several times the longest context."""
MAX_SOURCES = 5000


def source_of_text(name: str, text: str) -> Source:
    text = fix_surrogates(text)
    if not text.strip():
        raise UsageError(f"the source `{name}` is empty")
    return Source(id=fix_surrogates(name), text=text, sha256=sha256(text.encode()).hexdigest())


def source_of_bytes(name: str, data: bytes, file: str) -> Source:
    """`file` is the name that the data came under, for messages and the record."""
    with Converter() as converter:
        return _source(name, data, file, converter)


def text_of(data: bytes, file: str) -> str:
    """For an input, which has no other place to say what was not read."""
    source = source_of_bytes(file, data, file)
    note = f"\n\n[Not read in {file}: {'; '.join(source.unread)}]" if source.unread else ""
    return source.text.lstrip("\n") + note


def read_sources(path: Path, name: str | None) -> tuple[list[Source], list[SkippedFile]]:
    """A file's id defaults to its stem. In a folder it is the path from the folder down."""
    path = path.expanduser()
    if not path.is_dir():
        source = source_of_bytes(name or path.stem, read_bytes(path, MAX_FILE_BYTES), path.name)
        if path.is_file():
            file = path.parent.resolve() / path.name
            source = _from(file, repository_of(file.parent), source, None)
        return [source], []
    sources, skipped, size = [], [], 0
    name, code = name or path.resolve().name, bool(repository_of(real := path.resolve()))
    root_of = cache(repository_of)
    with Converter() as converter:
        for file, reason in walk(path):
            inside = f"{name}/{file.relative_to(path).as_posix()}"
            found = reason or _in_a_folder(file, inside, converter, code)
            if isinstance(found, str):
                skipped.append(
                    SkippedFile(path=fix_surrogates(inside), reason=fix_surrogates(found))
                )
                continue
            place = real / file.relative_to(path)
            sources.append(_from(place, root_of(place.parent), found, name))
            if (size := size + len(found.text)) > MAX_TEXT or len(sources) > MAX_SOURCES:
                limits = f"{MAX_SOURCES:,} files or {MAX_TEXT >> 20} MiB of text"
                raise UsageError(f"{path} holds more than {limits}", "Name a smaller folder.")
    if not sources:
        raise UsageError(f"{path} holds no file with readable text ({len(skipped)} skipped)")
    return sources, skipped


def _from(path: Path, root: Path | None, source: Source, folder: str | None) -> Source:
    """`root` is the repository that holds it."""
    place = {"path": str(path), "in_repository": root and path.relative_to(root).as_posix()}
    safe = {
        name: fix_surrogates(str(it)) for name, it in (place | {"folder": folder}).items() if it
    }
    return source.model_copy(update=safe)


def _source(name: str, data: bytes, file: str, converter: Converter, code: bool = False) -> Source:
    document = document_of(data, file, converter, code=code)
    refuse_secrets(document.text, file)
    return Source(
        id=fix_surrogates(name),
        text=document.text,
        sha256=sha256(data).hexdigest(),
        origin=fix_surrogates(file),
        unit=document.unit,
        unread=tuple(document.unread),
    )


def _in_a_folder(file: Path, name: str, converter: Converter, code: bool) -> Source | str:
    """The file as a source, or why it is skipped."""
    try:
        return _source(name, read_bytes(file, MAX_FILE_BYTES), name, converter, code)
    except UsageError as error:
        binary = error.message == f"{name} is not text"
        return "binary" if binary else error.message.removeprefix(name).strip(": ")
