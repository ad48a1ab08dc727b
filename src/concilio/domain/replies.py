"""Reading what a model wrote. What cannot be read is refused, never guessed at."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, get_args

from concilio.domain.text import excerpt, same_words, whole
from concilio.domain.values import Basis, Raised, Reaction, Severity

MAX_OBJECTIONS = 3
MAX_DEPTH = 100
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
ANSWERS = ("fixed", "rebutted", "accepted")
SIDES = ("A", "B")
DIGITS = tuple("123456789")

_OPENS = re.compile(r"^[ \t]*<think(?:ing)?>", re.MULTILINE)
_CLOSES = re.compile(r"(?<!`)</think(?:ing)?>")
_JSON_STARTS = re.compile(
    r"(?:^|```(?:json)?)[ \t]*(?=\{|\[\s*[{\"])|\A(?=\[[^a-z]*\]\Z)", re.M | re.I
)
_PRESENTED = re.compile(r"(?:[^\n{\[]{1,60}:\s*)?(?:```\w*\s*)?[{\[].*[}\]](?:\s*```)?", re.DOTALL)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Unreadable(ValueError):
    """The reply is not what was asked for. The message tells the model what to mend."""


@dataclass(frozen=True, slots=True)
class Said:
    """A complete reply without its reasoning, and the odds of each label at its verdict."""

    text: str
    odds: Mapping[str, float] | None = None


@dataclass(frozen=True, slots=True)
class Opinion:
    """A judge's verdict as a number from 0 to 1."""

    value: float
    basis: Basis
    reason: str


class Token(Protocol):
    token: str

    def alternatives(self) -> Mapping[str, float]:
        """The log probability of this token, and of the likeliest others in its place."""


def split_reasoning(text: str) -> tuple[str, str | None]:
    """The answer, and any reasoning that a server left in front of it."""
    if "think" not in text or _bare_json(text):
        return text.strip(), None
    opens, closes = _OPENS.search(text), _CLOSES.search(text)
    if closes and (opens or "<think" not in text[: closes.start()]):
        return text[closes.end() :].strip(), _OPENS.sub("", text[: closes.start()]).strip()
    if opens:
        return "", text[opens.end() :].strip()
    return text.strip(), None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return fields


def _finite(literal: str) -> float:
    return number if math.isfinite(number := float(literal)) else _not_json(literal)


def _not_json(literal: str) -> NoReturn:
    raise ValueError(f"{literal} is not a JSON number")


_decoder = json.JSONDecoder(
    object_pairs_hook=_unique, parse_constant=_not_json, parse_float=_finite
)


def _bare_json(text: str) -> bool:
    try:
        _decoder.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _deeper_than(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(part, depth - 1) for part in parts)


def read_json(text: str, quoted: Iterable[str] = ()) -> Any:
    """The one JSON value in a reply: bare, in a fence, or on lines of its own.

    Amid prose, a value that also occurs in one of the `quoted` texts is taken for a quotation.
    """
    text, position = text.strip(), 0
    found: list[tuple[Any, str]] = []
    while len(found) < 20 and (start := _JSON_STARTS.search(text, position)):
        try:
            value, position = _decoder.raw_decode(text, start.end())
        except (ValueError, RecursionError) as error:
            raise Unreadable(f"its JSON is not valid: {excerpt(str(error), 200)}") from None
        found.append((value, text[start.end() : position]))
    if found and found[0][1] != text:
        others = ["".join(other.split()) for other in quoted]
        found = [f for f in found if not any("".join(f[1].split()) in o for o in others)]
    if len(found) != 1:
        raise Unreadable("it holds more than one JSON value" if found else "it is not JSON")
    value, literal = found[0]
    if literal.count("{") + literal.count("[") > MAX_DEPTH and _deeper_than(value, MAX_DEPTH):
        raise Unreadable(f"its JSON is nested more than {MAX_DEPTH} deep")
    if _SURROGATE.search(literal):
        return json.loads(whole(json.dumps(value, ensure_ascii=False)))
    return value


def read_document(text: str) -> Any:
    """A text that is JSON and says nothing else, but for a fence and a few words that present it.

    Programs act on these, so a value that a refusal merely quotes must not pass for one.
    """
    value = read_json(text)
    if not _PRESENTED.fullmatch(text.strip()):
        raise Unreadable("it holds prose besides the JSON")
    return value


def read_object(text: str, quoted: Iterable[str] = ()) -> dict[str, Any]:
    if not isinstance(value := read_json(text, quoted), dict):
        raise Unreadable("it is not a JSON object")
    return value


def words(fields: Any, name: str, *, required: bool = True) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    if isinstance(value, str) and value.strip():
        return value.strip()
    if required:
        raise Unreadable(f'"{name}" must be a string that is not blank')
    return ""


def label(fields: Any, name: str, labels: Collection[str]) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    given = str(value).strip().lower() if type(value) in (str, int) else None
    for option in labels:
        if option.lower() == given:
            return option
    raise Unreadable(f'"{name}" must be one of {", ".join(labels)}')


def read_objections(said: Said) -> tuple[Raised, ...]:
    listed = read_object(said.text).get("objections")
    if not isinstance(listed, list):
        raise Unreadable('"objections" must be a list')
    raised = dict.fromkeys(
        Raised(severity=label(item, "severity", SEVERITIES), text=words(item, "text"))  # type: ignore[arg-type]
        for item in listed
    )
    return tuple(sorted(raised, key=lambda r: SEVERITIES.index(r.severity))[:MAX_OBJECTIONS])


def read_revision(said: Said, objections: int, before: str) -> tuple[str, tuple[Reaction, ...]]:
    fields = read_object(said.text)
    if isinstance(fields.get("rewritten"), dict | list):
        text = json.dumps(fields["rewritten"], ensure_ascii=False, indent=2)
    else:
        text = words(fields, "rewritten")
    answers = fields.get("responses")
    reactions, unchanged = [], same_words(text, before)
    for number in range(1, objections + 1):
        given = answers.get(f"o{number}") if isinstance(answers, dict) else None
        try:
            answer = label(given, "answer", ANSWERS)
        except Unreadable:
            answer = "ignored"
        note = words(given, "note", required=False)
        if answer == "fixed" and unchanged:
            answer, note = "ignored", f"Called fixed, but the text did not change. {note}".strip()
        reactions.append(Reaction(answer=answer, note=note))  # type: ignore[arg-type]
    return text, tuple(reactions)


def read_comparison(said: Said, a: str, b: str) -> Opinion:
    """The preference for A."""
    return _opinion(said, "winner", {"A": 1.0, "B": 0.0}, [a, b])


def read_rating(said: Said, text: str) -> Opinion:
    scale = {digit: rank / (len(DIGITS) - 1) for rank, digit in enumerate(DIGITS)}
    return _opinion(said, "score", scale, [text])


def _opinion(said: Said, field: str, values: Mapping[str, float], quoted: Iterable[str]) -> Opinion:
    """The value of the label in `field`, or its expected value where there are odds."""
    fields = read_object(said.text, quoted)
    given = label(fields, field, values)
    reason = words(fields, "reason", required=False)
    if said.odds and given in said.odds and (total := sum(said.odds.values())) > 0:
        expected = sum(values[option] * odds for option, odds in said.odds.items()) / total
        return Opinion(round(expected, 6), "logprobs", reason)
    return Opinion(values[given], "verdict", reason)


def odds_at(
    tokens: Sequence[Token], field: str, labels: Collection[str]
) -> dict[str, float] | None:
    """The probability of each label at the token that gives `field` its value.

    Tokens differ in what they carry around the label (`A`, ` A`, `"A`), so those are summed.
    """
    text = "".join(token.token for token in tokens)
    after = closes.end() if (closes := _CLOSES.search(text)) else 0
    places = list(re.compile(rf'(?<!\\)"{field}"\s*:\s*"?\s*').finditer(text, after))
    if len(places) != 1:
        return None
    offset = places[0].end()
    for token in tokens:
        if offset < len(token.token):
            break
        offset -= len(token.token)
    else:
        return None
    lead = token.token[:offset].strip(' "')
    odds: dict[str, float] = {}
    for spelling, logprob in token.alternatives().items():
        option = spelling.strip(' "').removeprefix(lead).strip(' ",}\n')
        if option in labels and logprob < 1e-3:  # NaN fails this too.
            odds[option] = odds.get(option, 0.0) + math.exp(logprob)
    return odds or None
