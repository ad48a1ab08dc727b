"""Arguments that may stand for a file or for standard input."""

import sys
from collections.abc import Sequence
from pathlib import Path

from concilio.cli.terminal import say
from concilio.errors import UsageError
from concilio.journal.phrases import unread
from concilio.journal.values import SkippedFile, Source
from concilio.sources import files as files
from concilio.text.decoding import read_bytes, read_stream
from concilio.text.strings import count

SKIPPED_SHOWN = 10


def _standard_input() -> bytes:
    return read_stream(sys.stdin.buffer, "standard input", files.MAX_FILE_BYTES)


def text_argument(value: str) -> str:
    """`@FILE` is that file's text, `@-` standard input, and `@@` a literal `@`."""
    if value.startswith("@@") or not value.startswith("@"):
        return value.removeprefix("@")
    if value == "@-":
        return files.text_of(_standard_input(), "standard input")
    path = Path(value[1:]).expanduser()
    try:
        return files.text_of(read_bytes(path, files.MAX_FILE_BYTES), str(path))
    except UsageError as error:
        raise UsageError(
            error.message, error.fix or "For a text that starts with @, write @@."
        ) from None


def inputs_given(arguments: Sequence[str]) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not (equals and (name := name.strip())):
            raise UsageError(
                f"--input {argument[:60]} has no name", "Write NAME=TEXT or NAME=@FILE."
            )
        if name in inputs:
            raise UsageError(f"--input {name} is given twice")
        inputs[name] = text_argument(value)
    return inputs


def sources_given(arguments: Sequence[str]) -> list[Source | SkippedFile]:
    found: list[Source | SkippedFile] = []
    for argument in arguments:
        name, equals, place = argument.partition("=")
        if not equals or Path(argument).exists():
            name, place = "", argument
        if place == "-":
            found.append(
                files.source_of_bytes(name or "stdin", _standard_input(), "standard input")
            )
            continue
        sources, skipped = files.read_sources(Path(place), name or None)
        found += [*sources, *skipped]
        for file in skipped[:SKIPPED_SHOWN]:
            say(f"Skipped {file.path}: {file.reason}")
        if len(skipped) > SKIPPED_SHOWN:
            say(f"Skipped {count(len(skipped) - SKIPPED_SHOWN, 'more file')}; see the record.")
    for said in unread(it for it in found if isinstance(it, Source)):
        say(said)
    return found
