"""Reading the JSON in a model's text. What is ambiguous is refused, never guessed at."""

import json
import math
import re
from collections.abc import Collection
from typing import Any, NoReturn

from pydantic import BaseModel, ValidationError

from concilio.text.strings import excerpt, fix_surrogates

MAX_DEPTH = 100
_POLITE = r"(?:(?:sure|certainly|ok|okay|of course|understood)\W{1,3})?"
_PRESENTS = (
    r"(?:(?:here(?: is|['’]s| are)|below (?:is|are)|this is) (?:the|my|your|an?)"
    r"(?: (?!(?:not|no|wrong|bad|unsafe|dangerous|malicious|quoted|original)\b)\w+){1,2}"
    r"(?: (?:in|as) json(?: format)?| you (?:asked for|requested))?"
    r"|here(?: it is| you go| you are)?|(?:my )?(?:final )?(?:json|answer|response|output|verdict))"
)
"""These hand a value over. They cannot warn or set a condition, so they add no meaning to it."""
_OPENING = re.compile(
    rf"[\s*#]{{0,8}}{_POLITE}(?:{_PRESENTS}[\s*,.!:]{{1,8}})?\s*"
    r"(?P<fence>```(?:json\w?)?\s*)?(?=[{\[])",
    re.IGNORECASE,
)
_CLOSING = re.compile(
    r"(?:\s*(?:done|(?:i )?hope (?:this|that) helps"
    r"|(?:please )?let me know if you (?:need|want|have)"
    r" (?:anything else|more|any (?:\w+ )?(?:questions|changes|help)|(?:further|more) \w+))[.!]?)*",
    re.IGNORECASE,
)
_PROSE = "it holds other text besides one JSON value"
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


_decoder, _lenient_decoder = (
    json.JSONDecoder(
        object_pairs_hook=_unique, parse_constant=_not_json, parse_float=_finite, strict=strict
    )
    for strict in (True, False)
)


def is_json(text: str) -> bool:
    try:
        return not too_deep(_decoder.decode(text))
    except ValueError, RecursionError:
        return False


def too_deep(value: Any, limit: int = MAX_DEPTH) -> bool:
    """Python parses JSON that is nested far deeper than its functions can recurse."""
    if not isinstance(value, dict | list):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(too_deep(part, limit - 1) for part in parts)


def json_at(text: str, start: int, *, strict: bool) -> tuple[Any, int]:
    """The JSON value that starts here, and its end. Only `strict` refuses a raw line break."""
    try:
        value, end = (_decoder if strict else _lenient_decoder).raw_decode(text, start)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"its JSON is not valid: {excerpt(str(error), 200)}") from None
    if text.count("{") + text.count("[") > MAX_DEPTH and too_deep(value):
        raise Unreadable(f"its JSON is nested more than {MAX_DEPTH} deep")
    if _SURROGATE.search(text):
        return json.loads(fix_surrogates(json.dumps(value, ensure_ascii=False))), end
    return value, end


def bare_json(text: str, *, strict: bool) -> Any:
    """A text that a person or a program wrote as JSON, with nothing at all around the value."""
    value, end = json_at(text := text.strip(), 0, strict=strict)
    if text[end:]:
        raise Unreadable(_PROSE)
    return value


def read_json(text: str, *, strict: bool = False) -> Any:
    """A text that is JSON and says nothing else, but for a fence and words such as "Here it is:".

    Prose beside a value may quote it or warn against it, so a value is never searched for.
    """
    text = text.strip()
    if not (opening := _OPENING.match(text)):
        raise Unreadable(_PROSE if "{" in text else "it is not JSON")
    value, end = json_at(text, opening.end(), strict=strict)
    rest = text[end:].strip()
    if not _CLOSING.fullmatch(rest.removeprefix("```") if opening["fence"] else rest):
        raise Unreadable(_PROSE)
    return value


def read_object(text: str) -> dict[str, Any]:
    if not isinstance(value := read_json(text), dict):
        raise Unreadable("it is not a JSON object")
    return value


def read_model[T: BaseModel](text: str, model: type[T]) -> T:
    try:
        return model.model_validate_json(json.dumps(read_object(text)))
    except ValidationError as error:
        faults = (f"/{'/'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors()[:10])
        raise Unreadable("; ".join(faults)) from None


def words(fields: Any, name: str, *, required: bool = True) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    if isinstance(value, str) and value.strip():
        return value.strip()
    if required:
        raise Unreadable(f'"{name}" must be a string that is not blank')
    return ""


def label_in(spelling: str, labels: Collection[str]) -> str | None:
    given = spelling.strip().lower()
    return next((option for option in labels if option.lower() == given), None)


def label(fields: Any, name: str, labels: Collection[str]) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    if type(value) in (str, int) and (option := label_in(str(value), labels)):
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
