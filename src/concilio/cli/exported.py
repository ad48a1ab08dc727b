"""Arguments that name a stored run or an exported file."""

import os
import re
import sys
from pathlib import Path

from concilio.api.archive import Archive, record_in
from concilio.errors import Damaged, UsageError
from concilio.journal.record import Record
from concilio.journal.stored import Stored
from concilio.text.decoding import read_bytes, read_stream
lazy from concilio.verify import verification

LARGEST_EXPORT = 2**29


def names_a_run(target: str) -> bool:
    is_an_id = re.fullmatch(r"(?i)\s*(?:last|[0-9a-f]{1,32})\s*", target)
    return not os.path.exists(target) and bool(is_an_id or not re.search(r"[./]|^-$", target))


def is_export(file: Path) -> bool:
    """A decision record's JSON counts even if it is damaged. A link never does."""
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as opened:
        start = opened.read(200)
    is_numbered = re.match(r"\d{4}-", file.name) and file.with_suffix(".md").exists()
    return bool(is_numbered) or b'"concilio-export-' in start


def exported(name: str | Path) -> bytes:
    if name == "-":
        data = read_stream(sys.stdin.buffer, "standard input", LARGEST_EXPORT)
    elif os.path.isdir(name):
        fix = f"Name one JSON file in it. `concilio stale {name}` verifies them all."
        raise UsageError(f"{name} is a folder", fix)
    else:
        data = read_bytes(Path(name).expanduser(), LARGEST_EXPORT)
    if data.startswith((b"<!doctype", b"# ", b"---")):
        fix = "Only the JSON export holds the journal: concilio export RUN --format json"
        raise UsageError(f"{name} is a page or minutes, which cannot be verified", fix)
    return data


def opened(name: str | Path) -> tuple[Stored, Record]:
    """The run in an export, once it has been verified. No key was consulted for its record."""
    checked, stored = verification.open_export(exported(name))
    if stored is None or checked.record is None:
        fix = f"`concilio verify {name}` tells more."
        raise Damaged(f"{name} is not verified: {checked.faults[0]}", fix)
    return stored, checked.record


async def stored_at(archive: Archive, target: str) -> Stored:
    return await archive.stored(target) if names_a_run(target) else opened(target)[0]


async def record_at(archive: Archive, target: str) -> Record:
    return record_in(await stored_at(archive, target), archive.trusted_keys)
