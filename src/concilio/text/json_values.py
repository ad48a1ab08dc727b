"""Reading the JSON in a model's text. What is ambiguous is refused, never guessed at."""

import json
import math
import re
from collections.abc import Collection, Iterable
from typing import Any, NoReturn

from concilio.text.strings import excerpt, fix_surrogates

MAX_DEPTH = 100
_JSON_STARTS = re.compile(
    r"(?:^|```(?:json)?)[ \t]*(?=\{|\[\s*[{\"])|\A(?=\[[^a-z]*\]\Z)", re.M | re.I
)
_PRESENTED = re.compile(r"(?:[^\n{\[]{1,60}:\s*)?(?:```\w*\s*)?[{\[].*[}\]](?:\s*```)?", re.DOTALL)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Unreadable(ValueError):
    """The reply is not what was asked for. The message tells the model what to mend."""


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


def is_json(text: str) -> bool:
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
        return json.loads(fix_surrogates(json.dumps(value, ensure_ascii=False)))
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


def spelt(value: Any) -> str:
    """A JSON value as a reader would write it: a string bare, and 100.0 as 100."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )


def comparable(text: str) -> str:
    """Equal for texts that differ only in case, spacing, closing punctuation or key order."""
    if is_json(text):
        text = spelt(json.loads(text))
    return " ".join(text.casefold().split()).rstrip(".!;,:。 ")
