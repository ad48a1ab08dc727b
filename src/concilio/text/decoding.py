"""Reading a file that a person saved."""

import codecs
from pathlib import Path
from typing import BinaryIO

from concilio.errors import UsageError


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path), limit)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{path!r}: {error}") from None


def read_stream(file: BinaryIO, name: str, limit: int) -> bytes:
    if len(data := file.read(limit + 1)) > limit:
        raise UsageError(f"{name} is larger than the limit of {limit // 2**20} MiB")
    return data


def decode(data: bytes, name: str) -> str:
    """UTF-8, or UTF-16 where a byte-order mark says so. Any other encoding would be a guess."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}:{line}: this is not UTF-8 text", "Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{name} is not text: it holds NUL bytes", "Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
