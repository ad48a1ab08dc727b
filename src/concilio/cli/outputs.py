"""Writing a file that the user named, but never over what Concilio itself depends on."""

import os
from pathlib import Path

from concilio.cli.terminal import say
from concilio.errors import UsageError
from concilio.settings import Settings

_KEPT = {b"SQLite format 3\0": "a database", b"-----BEGIN PRIVATE KEY": "a private key"}


def refuse_to_overwrite(output: Path) -> None:
    settings, path = Settings.load(), output.expanduser()
    store = os.path.realpath(os.path.expanduser(settings.store))
    ours = {
        **{store + suffix: "the store" for suffix in ("", "-wal", "-shm", "-journal")},
        str(settings.signing_key): "the signing key",
        str(settings.config): "the settings file",
        str(settings.tokens): "the tokens file",
    }
    what = next((it for file, it in ours.items() if same_file(path, file)), None)
    if not what and path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            start = file.read(32)
        what = next((it for sign, it in _KEPT.items() if start.startswith(sign)), None)
    if what:
        raise UsageError(f"{output} is {what}, which would be destroyed", "Give another --output.")


def same_file(one: Path, other: str) -> bool:
    if one.exists() and os.path.exists(other):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def write_output(output: Path, data: bytes) -> None:
    refuse_to_overwrite(output)
    try:
        output.expanduser().write_bytes(data)
    except OSError as error:
        raise UsageError(f"{output}: {error.strerror}", "Give another --output.") from None
    say(f"Wrote {output}")
