"""Which files of a folder may be read. The rest are passed over, each with a reason."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from concilio.sources.git import GitFailed, git, repository_of

INSTALLED = ("node_modules", "bower_components", "site-packages", "__pycache__")
ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")


def walk(folder: Path, only: Sequence[str] = ()) -> Iterator[tuple[Path, str | None]]:
    """Every file, and each file or folder that is passed over with the reason.

    With `only`, just the entries along that path.
    """
    root = repository_of(real := folder.resolve())
    return _walk(folder, real, _not_ignored(real, root) if root and root != real else None, only)


def reason_to_skip(folder: Path, inside: PurePath) -> str | None:
    """Why reading the folder would pass this file or folder over, if it would."""
    path, reason = next(walk(folder, inside.parts), (folder, None))
    return reason if (folder / inside).is_relative_to(path) else None


def _walk(
    folder: Path, real: Path, kept: set[Path] | None, only: Sequence[str]
) -> Iterator[tuple[Path, str | None]]:
    try:
        entries = {entry.name: entry for entry in os.scandir(folder)}
    except OSError as error:
        yield folder, error.strerror
        return
    if ".git" in entries or (kept is None and ".gitignore" in entries):
        kept = _not_ignored(real, real)
    for name in sorted(entries.keys() & only[:1] if only else entries):
        entry, path = entries[name], folder / name
        if name.startswith((".", "~$")):
            yield path, "hidden"
        elif entry.is_symlink():
            yield path, "a link"
        elif not (entry.is_dir() or entry.is_file()):
            yield path, "not a regular file"
        elif entry.is_dir() and _holds_packages(path):
            yield path, "installed packages"
        elif kept is not None and real / name not in kept:
            if entry.is_file() or any(files for _, _, files in os.walk(path)):
                yield path, "ignored by git"
        elif entry.is_dir():
            yield from _walk(path, real / name, kept, only[1:])
        else:
            yield path, None


def _holds_packages(folder: Path) -> bool:
    return folder.name in INSTALLED or any(os.path.exists(folder / s) for s in ENVIRONMENT_SIGNS)


def _not_ignored(folder: Path, root: Path) -> set[Path]:
    """The files under a folder that no rule of git's ignores, and the folders that lead to them.

    The folder itself was named, so a rule that hides it is overruled. All others apply, and with
    an empty index they apply to tracked files too.
    """
    inside = folder.relative_to(root)
    named = [re.sub(r"[][*?\\]", r"\\\g<0>", it.as_posix()) for it in (inside, *inside.parents)]
    rules = [*(f"{name}/" for name in INSTALLED), *(f"!/{it}/" for it in named[:-1])]
    listing = ["ls-files", "-z", "--others", "--exclude-standard", *(f"-x{it}" for it in rules)]
    with TemporaryDirectory() as scratch:

        def ask(repository: Path | str) -> bytes:
            places = f"--git-dir={repository}", f"--work-tree={root}"
            return git(folder, *places, *listing, GIT_INDEX_FILE=f"{scratch}/index")

        try:
            listed = ask(root / ".git")
        except GitFailed:
            if (root / ".git" / "config").exists():
                raise
            git(folder, "init", "--bare", "--template=", scratch)  # No repository, only rules.
            listed = ask(scratch)
    kept = {folder}
    for name in filter(None, listed.split(b"\0")):
        path = folder / os.fsdecode(name)
        while path not in kept:
            kept.add(path)
            path = path.parent
    return kept
