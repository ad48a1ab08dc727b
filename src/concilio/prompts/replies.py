"""Reading what a model wrote. What cannot be read is refused, never guessed at."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, get_args

from concilio.journal.values import Basis, Raised, Reaction, Severity
from concilio.text.json_values import Unreadable, label, label_in, read_object, words
from concilio.text.strings import same_words

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
ANSWERS = ("fixed", "rebutted", "accepted")
SIDES = ("A", "B")
DIGITS = tuple("123456789")


@dataclass(frozen=True, slots=True)
class ReplyText:
    """A complete reply without its reasoning, and the odds of each label at its verdict."""

    text: str
    odds: Mapping[str, float] | None = None


@dataclass(frozen=True, slots=True)
class Opinion:
    """A judge's verdict as a number from 0 to 1."""

    value: float
    basis: Basis
    reason: str


class LogprobToken(Protocol):
    token: str

    def alternatives(self) -> Mapping[str, float]:
        """The log probability of this token, and of the likeliest others in its place."""


def read_objections(reply: ReplyText) -> tuple[Raised, ...]:
    listed = read_object(reply.text).get("objections")
    if not isinstance(listed, list):
        raise Unreadable('"objections" must be a list')
    raised = dict.fromkeys(
        Raised(severity=label(item, "severity", SEVERITIES), text=words(item, "text"))  # type: ignore[arg-type]
        for item in listed
    )
    return tuple(sorted(raised, key=lambda r: SEVERITIES.index(r.severity)))


def read_revision(
    reply: ReplyText, objections: int, before: str
) -> tuple[str, str | None, tuple[Reaction, ...]]:
    """The new text, the position that it states, and the answer to each objection."""
    fields = read_object(reply.text)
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
    return text, words(fields, "position", required=False) or None, tuple(reactions)


def says_yes(fields: Any, name: str) -> bool:
    return label(fields, name, ("yes", "no")) == "yes"


def read_comparison(reply: ReplyText) -> Opinion:
    """The preference for A."""
    return _opinion(reply, "winner", {"A": 1.0, "B": 0.0})


def read_rating(reply: ReplyText) -> Opinion:
    scale = {digit: rank / (len(DIGITS) - 1) for rank, digit in enumerate(DIGITS)}
    return _opinion(reply, "score", scale)


def _opinion(reply: ReplyText, field: str, values: Mapping[str, float]) -> Opinion:
    """The value of the label in `field`, or its expected value where there are odds."""
    fields = read_object(reply.text)
    given = label(fields, field, values)
    reason = words(fields, "reason", required=False)
    odds = _by_label((reply.odds or {}).items(), values)
    if given in odds and (total := sum(odds.values())) > 0:
        expected = sum(values[option] * chance for option, chance in odds.items()) / total
        return Opinion(round(expected, 6), "logprobs", reason)
    return Opinion(values[given], "verdict", reason)


def _by_label(odds: Iterable[tuple[str, float]], labels: Collection[str]) -> dict[str, float]:
    """Summed over the spellings that a verdict may give each label."""
    summed: dict[str, float] = {}
    for spelling, chance in odds:
        if option := label_in(spelling, labels):
            summed[option] = summed.get(option, 0.0) + chance
    return summed


def odds_at(
    tokens: Sequence[LogprobToken], answer: str, field: str, labels: Collection[str]
) -> dict[str, float] | None:
    """The probability of each label at the token that gives `field` its value.

    Tokens differ in what they carry around the label (`A`, ` A`, `"A`), so those are summed.
    """
    text = "".join(token.token for token in tokens)
    after = max(text.rfind(answer), 0)  # The tokens may begin with the reasoning.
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
    odds = (
        (spelling.strip(' "').removeprefix(lead).strip(' ",}\n'), math.exp(logprob))
        for spelling, logprob in token.alternatives().items()
        if logprob < 1e-3  # NaN fails this too.
    )
    return _by_label(odds, labels) or None
