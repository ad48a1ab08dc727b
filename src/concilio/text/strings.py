"""Text as it is measured and mended."""

import re
from collections.abc import Iterable

SHORTEST_SECRET = 8
_PROSE = b"abcdefghijklmnopqrstuvwxyz "
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def fix_surrogates(text: str) -> str:
    """The text with U+FFFD in place of each lone surrogate, which UTF-8 cannot hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def estimate_tokens(text: str) -> int:
    """A rough count, for estimates and messages; a server's own count is what is recorded."""
    return (len(text) if text.isascii() else len(text.encode())) // 4 + 1


def max_token_count(text: str) -> int:
    """A count to budget by: two letters to a token, and a token for every other byte."""
    data = text.encode()
    others = len(data.translate(None, _PROSE))
    return others + (len(data) - others) // 2 + 1


def one_line(text: str) -> str:
    return " ".join(text.split())


def same_words(one: str, other: str) -> bool:
    return one.split() == other.split()


def excerpt(text: str, length: int) -> str:
    """The start of a text on one line, marked where it was cut."""
    line = one_line(text[: length * 4])
    cut = len(line) > length or len(text) > length * 4
    return line[: length - 1].rstrip() + "…" if cut else line


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def masked(text: str, keys: Iterable[str]) -> str:
    """The text without these keys. One as short as "none" or "ollama" is a word, not a secret."""
    for key in keys:
        if len(key) >= SHORTEST_SECRET:
            text = text.replace(key, "[key]")
    return text


def escape_controls(text: str) -> str:
    """The text with each control character spelt out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
