"""Asking git. A repository's own settings can name programs, and none of those is ever run."""

import os
import subprocess
from pathlib import Path

from concilio.errors import UsageError

TIMEOUT = 120
_SAFE = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", "--no-optional-locks")


class GitFailed(UsageError):
    """Git ran, and refused."""


def git(folder: Path, *arguments: str | Path, given: bytes = b"", **variables: str) -> bytes:
    """What git prints. Variables that a calling hook set, such as GIT_DIR, are not passed on."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    try:
        done = subprocess.run(
            ["git", *_SAFE, *arguments],
            cwd=folder,
            env=inherited | {"GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"} | variables,
            input=given,
            capture_output=True,
            timeout=TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        fix = "Install git, which is needed to tell which files are meant."
        raise UsageError(f"git cannot be run in {folder}: {error}", fix) from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise GitFailed(f"git failed in {folder}: {said.removeprefix('fatal: ')}")
    return done.stdout


def repository_of(path: Path) -> Path | None:
    """The top of the work tree that holds this resolved path."""
    return next((it for it in (path, *path.parents) if os.path.lexists(it / ".git")), None)
