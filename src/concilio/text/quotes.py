"""Finding a quotation in a text, whatever its case, spacing and typography."""

import re
import unicodedata

LONGEST_ELISION = 600
_ALIKE = str.maketrans("‘’‚′“”„«»‐‑‒–—−İ", "'" * 4 + '"' * 5 + "-" * 6 + "i")
_LIGATURES = {"ffi": "ﬃ", "ffl": "ﬄ", "ff": "ﬀ", "fi": "ﬁ", "fl": "ﬂ"}
_SPELT_OUT = str.maketrans({ligature: letters for letters, ligature in _LIGATURES.items()})
_LAYOUT = (
    r"\n[ \t]*+(?:#++|//++|>|[*-](?= )|\d++\.(?= ))",  # The margin of a comment or a list.
    r"[\s\xad\u200b`|]|-\n",
    r"\\(?=\W)|\\[nt]",  # Escapes, in Markdown and in JSON.
    r"\*\*|(?<![\w*])\*(?=\w)|(?<=[\w.,])\*(?![\w*])",
    r"\[(?=[^\]\n]{1,200}\]\()|\]\([^)\s]*\)",  # Around a link's words.
    r"~~[^~\n]{1,200}~~",
)
_GAP = f"(?:{'|'.join(_LAYOUT)})"
"""What may stand between two characters of a quotation without being quoted."""
_LETTER = "[a-zà-ɏͰ-֏Ḁ-῿]"
"""Of the scripts whose words stand apart."""
_INSIDE = re.compile(
    rf"(?<={_LETTER})(?:{_LETTER}|'t\b)|(?<=\bnon-)\w|(?<=\d)[.,^]?\d|(?<=\d[.,])\d"
    r"|(?<=[\s(|$€£][-.])\d|(?<=^[-.])\d"
)
_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(?:[ \xa0\u202f]\d{3})+(?!\d)")
_MARKUP = re.compile(r"\*\*|[`\xad\u200b]|\\(?=\W)")
_ELLIPSIS = re.compile(r"\[?(?:\.\.\.|…)\]?")


def folded(text: str) -> str:
    """In lower case and plain marks. Every character keeps its place."""
    return text.lower() if text.isascii() else text.translate(_ALIKE).lower()


def find_quote(text: str, quote: str) -> tuple[int, int] | None:
    """Where a `folded` text holds these words. An ellipsis may stand for a few more."""
    parts = [
        re.sub(r"^[.,;:]+(?!\d)", "", it.strip()).rstrip(".,;:")
        for it in _ELLIPSIS.split(folded(quote).translate(_SPELT_OUT))
    ]
    if not (parts := [part for part in parts if any(map(str.isalnum, part))]):
        return None
    start = text.find(parts[0]) if len(parts) == 1 else -1
    if start >= 0 and _is_whole(text, start, end := start + len(parts[0])):
        return start, end
    # The whole pattern takes a fifth of a millisecond a letter to compile, so it comes last.
    if _lacks_a_word(text, " ".join(parts).split()):
        return None
    rewrapped = r"\s{1,200}".join(map(re.escape, _MARKUP.sub("", parts[0]).split()))
    if len(parts) == 1 and (found := re.search(rewrapped, text)) and _is_whole(text, *found.span()):
        return found.span()
    elision = f"(?s:.{{0,{LONGEST_ELISION}}}?)"
    for form in dict.fromkeys(unicodedata.normalize(it, "\0".join(parts)) for it in ("NFC", "NFD")):
        for found in re.finditer(elision.join(map(_pattern, form.split("\0"))), text):
            if _is_whole(text, *found.span()):
                return found.span()
    return None


def _lacks_a_word(text: str, words: list[str]) -> bool:
    """True only if it surely does. A word that is not there as it is spelt may hold a gap."""
    plain = (word for word in words if word.isascii() and word.isalpha())
    doubtful = next((word for word in plain if word not in text), None)
    return doubtful is not None and not re.search(_pattern(doubtful), text)


def _pattern(words: str) -> str:
    units = re.findall(r"(?<=\d)\s+(?=\d)|ff[il]?|f[il]|\S", _MARKUP.sub("", words))
    pattern, last = "", ""
    for unit in units:
        if unit.isspace():  # "1 2" is not 12.
            pattern += _GAP
        else:
            pattern += f"{_GAP}{{0,200}}" if last and not (last + unit).isdigit() else ""
            ligature = _LIGATURES.get(unit)
            pattern += f"(?:{f'{_GAP}*?'.join(unit)}|{ligature})" if ligature else re.escape(unit)
        last = unit
    return pattern


def _is_whole(text: str, start: int, end: int) -> bool:
    """ "Safe" is not in "unsafe", nor 400 in 1,400, and struck text says nothing."""
    if _INSIDE.match(text, start) or _INSIDE.match(text, end):
        return False
    for at in (start, end):
        numbers = _THOUSANDS.finditer(text, max(at - 24, 0), at + 24)
        if any(it.start() < at < it.end() for it in numbers):
            return False
    line = text[max(start - 400, 0) : start].rpartition("\n")[2]
    return not (line.count("~~") % 2 and "~~" in text[start : start + 400].partition("\n")[0])
