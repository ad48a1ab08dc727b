"""Words as the search of runs sees them: what is indexed, what is asked for, and what matched.

Both databases are given the terms that are made here, so both find the same runs.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from threading import Lock
from typing import Any

lazy import Stemmer

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
"""Scripts whose words no space parts. Each character is a term, and a word is a phrase."""
_COMMON = (
    "a about an and any are as at be by can could did do does for from has have how i if in is it "
    "its of on or our say says should so than that the their them then there these this to us was "
    "we were what when where which who why will with would you your"
)
COMMON = frozenset(_COMMON.split())
LONGEST_TERM = 64
MOST_TERMS = 32
"""Of a search. The rest are ignored."""
SHORTEST_START = 3
"""Letters. A shorter word, or a common one, finds only itself and not the words that it starts."""
BEFORE, EXTRACT = 50, 180
"""Characters: those shown before the first match, and in all."""

_ACCENTS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u0652\xad"
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "ħ": "h"}
)
_STEMMING = Lock()


@cache
def _word() -> re.Pattern[str]:
    """Compiled when first needed, since its ranges take milliseconds."""
    return re.compile(f"[{UNSPACED}]\u3099?|(?:[^\\W_{UNSPACED}]|[{_ACCENTS}{_VOWEL_SIGNS}])+")


@cache
def _stemmer() -> Any:
    return Stemmer.Stemmer("english", 0)


def _plain_words(text: str) -> list[str]:
    """In lower case, without accents."""
    if text.isascii():
        words = re.findall("[a-z0-9]+", text.lower())
    else:
        bare = re.sub(f"[{_ACCENTS}]", "", unicodedata.normalize("NFKD", text).casefold())
        words = _word().findall(unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS))
    return [word[:LONGEST_TERM] for word in words]


def _stems(text: str) -> str:
    words = _plain_words(text)
    with _STEMMING:
        stem, stems = _stemmer().stemWord, _stemmer().stemWords(words)
        # Snowball makes "rebal" of "rebalance", but "rebalanc" of "rebalancing".
        return " ".join(stem(f"{it}e") if it.endswith(("anc", "enc")) else it for it in stems)


class _KnownStems(dict[str, str]):
    """`_stems` with a memory. It is asked for each word of a run, and `lru_cache` is far slower."""

    def __missing__(self, word: str) -> str:
        if len(self) >= 2**16:
            self.clear()
        stems = _stems(word)
        if len(word) <= LONGEST_TERM:
            self[word] = stems
        return stems


_stems_of = _KnownStems().__getitem__


def terms_of(text: str) -> str:
    """The stem of each word, with one space between. They hold only letters and digits."""
    return " ".join(filter(None, map(_stems_of, text.split())))


@dataclass(frozen=True)
class Phrase:
    """One term, or several that must be next to each other."""

    terms: tuple[str, ...]
    start: str | None = None
    """If set, a term that starts with this will also do."""

    def is_in(self, terms: str) -> bool:
        spaced, (whole, start) = f" {terms} ", self._spaced
        return whole in spaced or start in spaced

    @cached_property
    def _spaced(self) -> tuple[str, str]:
        whole = f" {' '.join(self.terms)} "
        return whole, f" {self.start}" if self.start else whole

    def is_at(self, terms: Sequence[str], place: int) -> bool:
        starts = self.start is not None and terms[place].startswith(self.start)
        return starts or tuple(terms[place : place + len(self.terms)]) == self.terms


def phrases_of(typed: str) -> list[Phrase]:
    """What a search asks for. Only quotation marks mean anything, and one left open runs on."""
    phrases, room = [], MOST_TERMS
    for number, part in enumerate(re.split('["“”„«»「」]', typed)):
        quoted = number % 2 == 1
        for piece in [part] if quoted else re.split("[\\s,;\u3001\u3002\uff0c\uff1b]+", part):
            if room and (terms := terms_of(piece).split()[:room]):
                word = _plain_words(piece)[0]
                telling = len(word) >= SHORTEST_START and word not in COMMON
                may_start = telling and not quoted and len(terms) == 1
                phrases.append(Phrase(tuple(terms), word if may_start else None))
                room -= len(terms)
    return list(dict.fromkeys(phrases))


def extract(text: str, phrases: Sequence[Phrase]) -> tuple[list[tuple[str, bool]], set[Phrase]]:
    """The stretch of a line that holds most of the phrases, and which of them it holds.

    The stretch comes in parts, each with whether it matched.
    """
    found = list(_occurrences(text, phrases))

    def held(number: int) -> set[Phrase]:
        near, limit = found[number : number + MOST_TERMS], found[number][0] + EXTRACT - BEFORE
        return {phrase for start, _, phrase in near if start < limit}

    if not found:
        return [], set()
    best = max(range(min(len(found), 200)), key=lambda number: len(held(number)))
    at, end = _window(text, *found[best][:2])
    parts = [("…" * (at > 0), False)]
    for start, stop, _ in found:
        if stop > at and start < end:
            parts += [(text[at : max(at, start)], False), (text[max(at, start) : stop], True)]
            at = stop
    parts += [(text[at:end], False), ("…" * (max(at, end) < len(text)), False)]
    return parts, held(best)


def _occurrences(text: str, phrases: Sequence[Phrase]) -> Iterator[tuple[int, int, Phrase]]:
    """Where each starts and ends in the text, in order."""
    words = [(it, term) for it in _word().finditer(text) for term in _stems_of(it[0]).split()]
    terms = [term for _, term in words]
    firsts = tuple(it for phrase in phrases for it in (phrase.terms[0], phrase.start) if it)
    for place in (place for place, term in enumerate(terms) if term.startswith(firsts)):
        for phrase in (phrase for phrase in phrases if phrase.is_at(terms, place)):
            yield words[place][0].start(), words[place + len(phrase.terms) - 1][0].end(), phrase


def _window(text: str, start: int, stop: int) -> tuple[int, int]:
    """Some context on either side of a match, cut at spaces where there are any."""
    first = max(0, min(start - BEFORE, len(text) - EXTRACT))
    last = max(stop, first + EXTRACT)
    if first and (space := text.find(" ", first, start)) >= 0:
        first = space + 1
    if last < len(text) and (space := text.rfind(" ", max(stop, last - 20), last)) >= 0:
        last = space
    return first, last
