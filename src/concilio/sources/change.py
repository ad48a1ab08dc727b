"""A change in a git repository as sources: a diff for each file, and the rest to search."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path, PurePosixPath

from concilio.errors import UsageError
from concilio.journal.values import WITHHELD, SkippedFile, Source
from concilio.sources.files import MAX_SOURCES, MAX_TEXT
from concilio.sources.folders import walk
from concilio.sources.formats import plain_text, refuse_secret_file
from concilio.sources.git import repository_of
from concilio.sources.revisions import (
    ABSENT,
    LINK,
    SUBMODULE,
    ChangedFile,
    blobs,
    changed_files,
    start_of,
)
from concilio.text.decoding import read_bytes
from concilio.text.diffs import hunks
from concilio.text.secrets import refuse_secrets
from concilio.text.strings import count, fix_surrogates, one_line

LONGEST_CHANGED = 4 * 2**20
LONGEST_OTHER = 2**20
MOST_OTHERS = 2000
OTHERS_IN_ALL = 8 * 2**20
"""Characters of the rest of the repository, all of which the run's record keeps."""


@dataclass(frozen=True)
class Change:
    scope: str
    """What it is, in a line."""
    sources: Sequence[Source | SkippedFile]
    """Under `change` and `repository`. Empty if nothing has changed."""


def read_change(folder: Path, base: str | None) -> Change:
    """The work tree against the commit at which it left `base`, or else against the last one."""
    if not (root := repository_of(folder.resolve())):
        raise UsageError(f"{folder.resolve()} is not in a git repository", "Run this inside one.")
    files = sorted(changed_files(root, start := start_of(root, base)))
    if len(files) > (most := MAX_SOURCES - MOST_OTHERS):
        raise UsageError(f"the change has more than {most:,} files", "Is the base the right one?")
    had = [it.old_blob for it in files if it.old_mode not in (ABSENT, SUBMODULE)]
    old = blobs(root, had, LONGEST_CHANGED)
    diffs = [diff for it in files if (diff := _diff(root, it, old.get(it.old_blob)))]
    against = f"The change against {base} ({start[:8]})" if base else "The uncommitted work"
    scope = fix_surrogates(f"{against} in {root.name}: {count(len(diffs), 'file')}")
    room = min(MAX_TEXT - sum(len(it.text) for it in diffs) - len(scope), OTHERS_IN_ALL)
    others = _others(root, files, room)
    unread = {f"repository/{it.origin}" for it in diffs if it.unread}
    shown = (it for it in others if isinstance(it, SkippedFile) or it.id not in unread)
    return Change(scope, [*diffs, *shown] if diffs else [])


def _text(data: bytes, path: str) -> str:
    """A lone carriage return is shown, since git starts no line at it."""
    refuse_secret_file(path)
    data = data if b"\0" in data else re.sub(rb"\r(?!\n)", rb"\\r", data)
    refuse_secrets(text := plain_text(data, path).text, path)
    return text


def _is_binary(path: Path) -> bool:
    """NULs alone do not make it so, or they would hide a script from its reviewers."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(8192)
        sample = start.replace(b"\0", b"").decode(errors="replace")
        odd = sum(it == "\ufffd" or not (it.isprintable() or it.isspace()) for it in sample)
        like_text = start.startswith(b"#!") or (len(sample) > 12 and odd <= len(sample) / 10)
        return b"\0" in start and not like_text
    return False


def _diff(root: Path, file: ChangedFile, old: bytes | None) -> Source | None:
    path, new, body, unread = root / file.path, b"", "", None
    try:
        if file.mode == LINK:
            new = os.fsencode(os.readlink(path))
        elif file.mode not in (ABSENT, SUBMODULE):
            new = read_bytes(path, LONGEST_CHANGED)
        if SUBMODULE in (file.mode, file.old_mode) and not new:
            unread = "what changed in this submodule"
        elif old is None and file.old_mode not in (ABSENT, SUBMODULE):
            raise UsageError(f"it was larger than the limit of {LONGEST_CHANGED >> 20} MiB")
        elif old != new:
            body = hunks(_text(old or b"", file.old_path), _text(new, file.path))
            if old and new and (b"\r\n" in old) != (b"\r\n" in new):
                body = f"Its lines now end in {'CRLF' if b'\r\n' in new else 'LF'}.\n{body}"
        elif (file.path, file.mode) == (file.old_path, file.old_mode):
            return None
        else:
            refuse_secret_file(file.old_path)
            refuse_secret_file(file.path)
    except UsageError as error:
        cause = one_line(error.message.replace(str(path), "it").replace(file.path, "it", 1))
        if file.mode not in (ABSENT, LINK) and _is_binary(path):
            unread = "it is binary"
        elif file.mode == ABSENT:
            unread = "what it held before it was deleted"
        else:
            unread = f"{WITHHELD}, since {cause}"
    rest = f"Not shown: {unread}." if unread else body or "No line changed."
    return Source(
        id=fix_surrogates(f"change/{file.path}"),
        origin=fix_surrogates(file.path),
        text=fix_surrogates(f"{_heading(file)}\n{rest}"),
        sha256=sha256(new).hexdigest(),
        unit="diff",
        unread=(fix_surrogates(unread),) if unread else (),
    )


def _heading(file: ChangedFile) -> str:
    kind = {LINK: "symbolic link", SUBMODULE: "submodule", "100755": "executable file"}.get
    now, before = kind(file.mode, "file"), kind(file.old_mode, "file")
    if ABSENT in (file.mode, file.old_mode):
        return f"Deleted {before}." if file.mode == ABSENT else f"New {now}."
    moved = f", renamed from {one_line(file.old_path)}" * (file.old_path != file.path)
    return f"Changed {before}{moved}{f', now {now}' * (now != before)}."


def _others(root: Path, files: Sequence[ChangedFile], room: int) -> Iterator[Source | SkippedFile]:
    """The repository as it now is. Where it is too large, the files nearest to the change."""
    near = {it for file in files for it in (PurePosixPath(file.path) / "_").parents}
    paths = [PurePosixPath(path.relative_to(root)) for path, skipped in walk(root) if not skipped]
    paths.sort(key=lambda path: -sum(it in near for it in (path, *path.parents)))
    for number, path in enumerate(paths):
        if number >= MOST_OTHERS or room < LONGEST_OTHER:
            reason = f"{count(len(paths) - number, 'file')} farthest from the change"
            yield SkippedFile(path="repository", reason=reason)
            return
        with suppress(UsageError):
            data, name = read_bytes(root / path, LONGEST_OTHER), fix_surrogates(str(path))
            if (text := _text(data, name)).strip():
                room, digest = room - len(text), sha256(data).hexdigest()
                yield Source(id=f"repository/{name}", origin=name, text=text, sha256=digest)
