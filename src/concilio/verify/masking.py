"""Finding a phrase in every spelling that a run's texts may give it, and masking it."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html.entities import html5
from itertools import count
from typing import Any, Final

from concilio.ceremony.model import Ceremony
from concilio.ceremony.part import RENAMED
from concilio.errors import UsageError
from concilio.journal.values import REDACTED
from concilio.text.strings import one_line

MASK = REDACTED
LONGEST = 10_000
SHORTEST_CUT = 4
"""Characters of a phrase from which its start is masked, where a text was cut short."""
_ESCAPE = r"\\{1,8}"
"""A reply is JSON, and may itself hold JSON or be quoted in some."""
_SPACES = " \t\n\xa0"
_ALIKE = (
    "'’‘ʼ′`´‛＇ʻ",
    '"“”„«»″',
    "-‐‑‒–—−",
)
"""Typography turns any of a group into another."""
_LIGATURES = {"ffi": "ﬃ", "ffl": "ﬄ", "ff": "ﬀ", "fi": "ﬁ", "fl": "ﬂ", "...": "…"}
_UNSEEN = "\xad\u200b\u200c\u200d\u2060\ufeff"
_MARKUP = (
    rf"(?:[*_~`{_UNSEEN}]|{_ESCAPE}u(?:00ad|200[bcd]|2060)|&shy;|-\n(?=\w)"
    r"|</?[a-z]{1,8}(?: [^<>]{0,300})?>|\[|\](?:\([^()\s]{0,300}\))?){0,8}"
)
"""What may stand between two characters of a phrase and leave it readable."""
_GUARD_CHECK = re.compile(r"step_status:.*|all_steps_completed|manual_approval")


class Phrases:
    """Matches in any case, across line breaks, typography, emphasis and escapes.

    With `quoted`, a phrase counts only between quotation marks, or as a whole text.
    """

    def __init__(
        self, phrases: Sequence[str], *, whole_words: bool = False, quoted: bool = False
    ) -> None:
        if not phrases or not all(phrase.strip() for phrase in phrases):
            raise UsageError("the text to redact is blank", "Give it as --text TEXT.")
        if max(map(len, phrases)) > LONGEST:
            raise UsageError(f"a text to redact has at most {LONGEST:,} characters", "Split it.")
        normal: Final = ("NFC", "NFD", "NFKC")
        forms = {unicodedata.normalize(form, p.strip()) for p in phrases for form in normal}
        # Positions are compared in this form, in which "ß" is "ss".
        forms |= {form.casefold() for form in forms if form.casefold() != form.lower()}
        pattern = "|".join(map(_spellings, sorted(forms, key=len, reverse=True)))
        if whole_words:
            pattern = rf"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{{4}}))(?:{pattern})(?![^\W_])"
        if quoted:
            pattern = rf"""(?:\A|(?<=["“]))(?:{pattern})(?=\\*["”]|\Z)"""
        self._pattern = re.compile(f"(?P<phrase>{pattern})|{re.escape(MASK)}", re.IGNORECASE)
        self._renamed: dict[str, str] = {}
        self._lines = {one_line(form).lower() for form in forms if not quoted}

    def occur_in(self, text: str) -> bool:
        return any(match["phrase"] for match in self._pattern.finditer(text))

    def places_in(self, text: str) -> list[tuple[int, int]]:
        return [match.span() for match in self._pattern.finditer(text) if match["phrase"]]

    def words_in(self, text: str) -> Iterator[str]:
        """Each occurrence, with the rest of any word that it starts or ends in."""
        for match in self._pattern.finditer(text):
            if match["phrase"]:
                before = re.split(r"\W", text[max(0, match.start() - 20) : match.start()])[-1]
                yield before + match[0] + re.split(r"\W", text[match.end() : match.end() + 20])[0]

    def keep_apart(self, names: Iterable[str]) -> None:
        """Number those that masking would make alike, since one would then hide the other."""
        masked = {name: self.mask(name) for name in names}
        taken, last = set(masked.values()), dict[str, int]()
        for name, new in sorted(masked.items(), key=lambda pair: pair[0] != pair[1]):
            if new in last:
                last[new] = next(n for n in count(last[new] + 1) if f"{new} {n}" not in taken)
                self._renamed[name] = f"{new} {last[new]}"
            last.setdefault(new, 1)

    def mask(self, text: str) -> str:
        if text in self._renamed:
            return self._renamed[text]
        text = self._pattern.sub(lambda match: MASK if match["phrase"] else match[0], text)
        *cut, rest = text.split("…")
        return "…".join([*map(self._with_its_end_masked, cut), rest])

    def _with_its_end_masked(self, excerpt: str) -> str:
        """A position or a message may be the start of a text, cut off in the midst of a phrase."""
        for line in self._lines:
            opening = re.compile(rf"(?i)(?<![a-z\d]){re.escape(line[:SHORTEST_CUT])}")
            for found in opening.finditer(excerpt, max(len(excerpt) - len(line), 0)):
                if line.startswith(excerpt[found.start() :].lower()):
                    return excerpt[: found.start()] + MASK
        return excerpt

    def mask_definition(self, definition: str) -> str:
        """The author's words are masked, and the language's own kept so that it still parses."""
        parsed = json.loads(definition)
        masked = self._masked("", parsed)
        if masked == parsed:
            return definition
        return json.dumps(masked, ensure_ascii=False, separators=(",", ":"))

    def _masked(self, key: str, value: Any) -> Any:
        keys, choices = _vocabulary()
        match value:
            case dict():
                return {
                    name if name in keys else self.mask(name): self._masked(name, inner)
                    for name, inner in value.items()
                }
            case list():
                return [self._masked(key, inner) for inner in value]
            case str() if (key, value) in choices:
                return value
            case str():
                return value if key == "check" and _GUARD_CHECK.match(value) else self.mask(value)
            case int() | float() if key not in keys and self.occur_in(str(value)):
                return self.mask(str(value))
        return value


def _spellings(phrase: str) -> str:
    ligatures = "|".join(map(re.escape, _LIGATURES))
    return _MARKUP.join(map(_spelling, re.findall(rf"(?i)\s+|\\+|{ligatures}|.", phrase)))


def _spelling(unit: str) -> str:
    if unit.isspace():
        escaped = f"{_ESCAPE}(?:[nrt]|u00a0|u202f|u2009)|{_references(_SPACES)}"
        return rf"(?:\s|{escaped}|<br ?/?>|(?<=\s)>)+"
    if unit.startswith("\\"):
        return rf"\\{{1,{len(unit) * 8}}}"
    if ligature := _LIGATURES.get(unit.lower()):
        return f"(?:{_MARKUP.join(map(_spelling, unit))}|{_spelling(ligature)})"
    if unit.isascii() and unit.isalnum():
        return unit
    cases = [case for case in dict.fromkeys((unit, unit.lower(), unit.upper())) if len(case) == 1]
    cases = list(next((group for group in _ALIKE if unit in group), cases))
    ways = [_references("".join(cases)), rf"\\{{0,8}}[{re.escape(''.join(cases))}]"]
    for case in cases:
        halves = case.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        ways.append("".join(f"{_ESCAPE}u{half}" for half in halves))
    return f"(?:{'|'.join(dict.fromkeys(ways))})"


def _references(characters: str) -> str:
    """HTML's ways to write any of them: by number, in either base, and by name."""
    numbers = [f"#0*{ord(one)}|#x0*{ord(one):x}" for one in characters]
    names = dict.fromkeys(name for one in characters for name in _html_names()[one])
    return f"&(?:{'|'.join([*numbers, *names])});"


@cache
def _html_names() -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, character in html5.items():
        names[character].append(name.removesuffix(";").lower())
    return names


@cache
def _vocabulary() -> tuple[set[str], set[tuple[str, str]]]:
    """The keys of the ceremony language, and each key with each value of a closed set."""
    schema = Ceremony.model_json_schema()
    parts = [schema, *schema["$defs"].values()]
    fields = [field for part in parts for field in part["properties"].items()]
    choices = {
        (key, choice)
        for key, field in fields
        for option in field.get("anyOf", [field])
        for choice in option.get("enum", [option.get("const")])
    }
    choices |= {(old, choice) for old in RENAMED for key, choice in choices if key == RENAMED[old]}
    return {*RENAMED, *(key for key, _ in fields)}, choices
