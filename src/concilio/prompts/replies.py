"""Reading what a model wrote. What cannot be read is refused, never guessed at."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, get_args

from concilio.journal.values import Basis, Raised, Reaction, Severity
from concilio.text.json_values import Unreadable, is_json, label, read_object, words
from concilio.text.strings import same_words

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
ANSWERS = ("fixed", "rebutted", "accepted")
SIDES = ("A", "B")
DIGITS = tuple("123456789")

_OPENS = re.compile(r"^[ \t]*<think(?:ing)?>", re.MULTILINE)
_CLOSES = re.compile(r"(?<!`)</think(?:ing)?>")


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


def split_reasoning(text: str) -> tuple[str, str | None]:
    """The answer, and any reasoning that a server left in front of it."""
    if "think" not in text or is_json(text):
        return text.strip(), None
    opens, closes = _OPENS.search(text), _CLOSES.search(text)
    if closes and (opens or "<think" not in text[: closes.start()]):
        return text[closes.end() :].strip(), _OPENS.sub("", text[: closes.start()]).strip()
    if opens:
        return "", text[opens.end() :].strip()
    return text.strip(), None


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


def read_comparison(reply: ReplyText, a: str, b: str) -> Opinion:
    """The preference for A."""
    return _opinion(reply, "winner", {"A": 1.0, "B": 0.0}, [a, b])


def read_rating(reply: ReplyText, text: str) -> Opinion:
    scale = {digit: rank / (len(DIGITS) - 1) for rank, digit in enumerate(DIGITS)}
    return _opinion(reply, "score", scale, [text])


def _opinion(
    reply: ReplyText, field: str, values: Mapping[str, float], quoted: Iterable[str]
) -> Opinion:
    """The value of the label in `field`, or its expected value where there are odds."""
    fields = read_object(reply.text, quoted)
    given = label(fields, field, values)
    reason = words(fields, "reason", required=False)
    if reply.odds and given in reply.odds and (total := sum(reply.odds.values())) > 0:
        expected = sum(values[option] * odds for option, odds in reply.odds.items()) / total
        return Opinion(round(expected, 6), "logprobs", reason)
    return Opinion(values[given], "verdict", reason)


def odds_at(
    tokens: Sequence[LogprobToken], field: str, labels: Collection[str]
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
