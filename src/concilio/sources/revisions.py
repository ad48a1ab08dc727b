"""Which files of a work tree differ from a commit, and what they held before."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from concilio.errors import UsageError
from concilio.sources.git import GitFailed, git

ABSENT, LINK, SUBMODULE = "000000", "120000", "160000"
_ENTRY = re.compile(rb":(\d+) (\d+) (\w+) \w+ (?:[RC]\d*\0([^\0]+)\0([^\0]+)|[A-Z]\d*\0([^\0]+))\0")
_FETCH = "A CI job must fetch the history, as with `fetch-depth: 0`."


class ChangedFile(NamedTuple):
    path: str
    old_path: str
    mode: str
    old_mode: str
    old_blob: str = ""


def _ask(root: Path, *arguments: str) -> str | None:
    with suppress(GitFailed):
        return git(root, *arguments).decode().strip()
    return None


def start_of(root: Path, base: str | None) -> str:
    """Where the change began: the commit at which HEAD left `base`, or else the empty tree."""
    if base is not None and not base.strip():
        raise UsageError("the base is blank", "Is the variable that names it set?")
    git(root, "rev-parse", "--git-dir")  # It says why, if git will not work here.
    head = _ask(root, "rev-parse", "--verify", "HEAD^{commit}")
    first_commit = base in ("HEAD^", "HEAD~", "HEAD~1") and (
        "\nparent " not in (_ask(root, "cat-file", "commit", "HEAD") or "").partition("\n\n")[0]
    )
    if first_commit or (not head and base in (None, "HEAD")):
        return git(root, "hash-object", "-t", "tree", "--stdin").decode().strip()
    named = _ask(root, "rev-parse", "--verify", "--end-of-options", f"{base or 'HEAD'}^{{commit}}")
    if not named:
        raise UsageError(f"the base `{base}` is not a commit in {root}", _FETCH)
    if not (shared := _ask(root, "merge-base", named, "HEAD")):
        raise UsageError(f"the base `{base}` and HEAD have no commit in common here", _FETCH)
    return shared


def changed_files(root: Path, start: str) -> Iterator[ChangedFile]:
    """Git only lists them, so no attribute can hide a file's text or have a filter run."""
    settings = _ask(root, "config", "--name-only", "--get-regexp", r"^filter\..*\.") or ""
    filters = {name.rpartition(".")[0] for name in settings.splitlines()}
    off = [f"{name}.{key}" for name in filters for key in ("clean", "process", "required")]
    switches = [word for name in off for word in ("--config-env", f"{name}=CONCILIO_OFF")]
    listing = ["--raw", "-z", "--no-abbrev", "-M", "--no-ext-diff", "--no-textconv"]
    listed = git(
        root, *switches, "diff", *listing, "--ignore-submodules=dirty", start, "--", CONCILIO_OFF=""
    )
    tracked: dict[str, ChangedFile] = {}
    for entry in _ENTRY.findall(listed):
        old_mode, mode, blob, old_path, path, only = map(os.fsdecode, entry)
        tracked[path or only] = ChangedFile(path or only, old_path or only, mode, old_mode, blob)
    for name in git(root, "ls-files", "-z", "--others", "--exclude-standard").split(b"\0")[:-1]:
        file = root / (path := os.fsdecode(name).removesuffix("/"))
        mode = LINK if file.is_symlink() else SUBMODULE if file.is_dir() else "100644"
        if path in tracked:  # As after `git rm --cached`.
            tracked[path] = tracked[path]._replace(mode=mode)
        elif file.lstat().st_size:  # An empty one may be where the review is being written.
            yield ChangedFile(path, path, mode, ABSENT)
    yield from tracked.values()


def blobs(root: Path, names: Sequence[str], longest: int) -> dict[str, bytes]:
    """Those that are no longer than that."""
    sizes = git(root, "cat-file", "--batch-check", given="\n".join(names).encode()).splitlines()
    small = [it[0] for it in map(bytes.split, sizes) if it[1] == b"blob" and int(it[2]) <= longest]
    data, found, at = git(root, "cat-file", "--batch", given=b"\n".join(small)), {}, 0
    for name in small:
        start = data.index(b"\n", at) + 1
        at = start + int(data[at:start].split()[2]) + 1
        found[name.decode()] = data[start : at - 1]
    return found
