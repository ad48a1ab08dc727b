"""Text as it is measured and mended."""

import re

LONGEST_WORD = 20
AVERAGE_WORD = 6
_PROSE = b"abcdefghijklmnopqrstuvwxyz "
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PIECE = re.compile(r"[^\w\s]?[^\W\d]{1,24}|\d{1,3}|[^\w\s]{1,64}")
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_INVISIBLE = re.compile(
    "(?P<flag>\U0001f3f4\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f)"
    "|(?P<tags>[\U000e0000-\U000e007f]+)"
    # One or two of these shape a script or an emoji. More, or after ASCII, they can carry text.
    f"|[\u200b-\u200f\u2060-\u2064\ufeff\u3164{_SELECTORS}]{{3,}}"
    "|(?<=[ -~])[\u200b-\u200d\u2060-\u2064\ufeff\u3164\U000e0100-\U000e01ef]+"
    "|(?<=[ A-Za-z])[\ufe00-\ufe0f]+"
)
_IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")


def fix_surrogates(text: str) -> str:
    """The text with U+FFFD in place of each lone surrogate, which UTF-8 cannot hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def estimate_tokens(text: str) -> int:
    """A rough count, for estimates and messages; a server's own count is what is recorded."""
    return (len(text) if text.isascii() else len(text.encode())) // 4 + 1


def min_token_count(text: str) -> int:
    """A count that no tokenizer gets far below: its words, groups of digits and runs of marks."""
    spaced, ideographs = (text, 0) if text.isascii() else _IDEOGRAPH.subn(" ", text)
    return ideographs // 2 + _PIECE.subn("", spaced)[1]


def max_token_count(text: str) -> int:
    """A count to budget by: two letters to a token, and a token for every other byte."""
    data = text.encode()
    others = len(data.translate(None, _PROSE))
    return others + (len(data) - others) // 2 + 1


def word_count(text: str) -> int:
    """Its length in words, also where few spaces part them.

    A Chinese or Japanese character counts as a word, and a long unbroken run by its length.
    """
    spaced, ideographs = (text, 0) if text.isascii() else _IDEOGRAPH.subn(" ", text)
    runs = map(len, spaced.split())
    return ideographs + sum(1 if run <= LONGEST_WORD else run // AVERAGE_WORD for run in runs)


def one_line(text: str) -> str:
    return " ".join(text.split())


def same_words(one: str, other: str) -> bool:
    return one.split() == other.split()


def stems(text: str) -> set[str]:
    """Each word by its first letters, so that "monolith" and "monolithic" are one."""
    return {word[:6] for word in re.findall(r"\w+", text.casefold())}


def excerpt(text: str, length: int) -> str:
    """The start of a text on one line, marked where it was cut."""
    line = one_line(text[: length * 4])
    cut = len(line) > length or len(text) > length * 4
    return line[: length - 1].rstrip() + "…" if cut else line


def first_few(items: list[str], most: int) -> list[str]:
    """Those past `most` give way to one item, such as "3 more"."""
    return items if len(items) <= most else [*items[:most], f"{len(items) - most:,} more"]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def escape_controls(text: str) -> str:
    """The text with each control character spelt out, and whatever else would be invisible."""
    text = text.replace("\r\n", "\n")
    if not text.isascii():
        text = _INVISIBLE.sub(_spelt_out, text)
    return _CONTROLS.sub(_escaped, text)


def _escaped(found: re.Match[str]) -> str:
    return ascii(found[0])[1:-1]


def _spelt_out(found: re.Match[str]) -> str:
    if found["flag"]:
        return found[0]
    if tags := found["tags"]:  # Each is an ASCII character that a model reads and nobody sees.
        return f"[hidden text: {''.join(chr(ord(tag) - 0xE0000) for tag in tags)}]"
    return _escaped(found)
