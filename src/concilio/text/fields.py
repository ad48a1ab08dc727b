"""The JSON objects in a text, such as a result under a contract, as labelled fields."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from concilio.text.strings import escape_controls, fix_surrogates

LONGEST = 100_000
MOST_OBJECTS = 200
DEEPEST = 6

_LANDMARK = re.compile(r"(?m)^ {0,3}(?P<fence>`{3,}(?!.*`)|~{3,})|(?:\A\s*|(?<=\n\n))(?=\{)")
_LINE_END = re.compile(r"[ \t]*(?:\n|\Z)")
_NAME = re.compile(r"[a-z][a-z\d]*(?:_[a-z\d]+)*")


class Field(NamedTuple):
    label: str | None
    """None for an item of a list."""
    value: str | list[Field]


class _Object(tuple[tuple[str, Any], ...]):
    """Its pairs, of which a dictionary would lose one with a repeated key."""


_decoder = json.JSONDecoder(
    object_pairs_hook=_Object, parse_float=str, parse_int=str, parse_constant=str, strict=False
)


def split_fields(text: str) -> list[str | list[Field]]:
    """The text in parts: the objects that are paragraphs of their own, and what lies between.

    One in a code fence stays text. Control characters are spelt out in every part.
    """
    text, start, fence, tries = escape_controls(text), 0, "", 0
    parts: list[str | list[Field]] = []
    for found in _LANDMARK.finditer(text) if len(text) <= LONGEST and "{" in text else ():
        if found.start() < start:
            continue
        if mark := found["fence"]:
            fence = "" if fence and mark.startswith(fence) else fence or mark
        elif fence or (tries := tries + 1) > MOST_OBJECTS:
            continue
        elif read := _object_at(text, found.end()):
            parts += [text[start : found.start()], read[0]]
            start = read[1]
    return [it for it in (*parts, text[start:]) if not isinstance(it, str) or it.strip()]


def _object_at(text: str, start: int) -> tuple[list[Field], int] | None:
    try:
        value, end = _decoder.raw_decode(text, start)
        fields = _shown(value, DEEPEST)
    except ValueError, RecursionError:
        return None
    after = _LINE_END.match(text, end)
    return (fields, after.end()) if after and isinstance(fields, list) else None


def _shown(value: Any, depth: int) -> str | list[Field]:
    if depth < 0:
        raise ValueError("it is nested too deep to lay out")
    match value:
        case str():
            return _visible(value) or '""'
        case bool():
            return "yes" if value else "no"
        case _Object() if value:
            return [Field(_label(name), _shown(part, depth - 1)) for name, part in value]
        case list() if value:
            return [Field(None, _shown(part, depth - 1)) for part in value]
    return "(none)"


def _visible(text: str) -> str:
    return escape_controls(fix_surrogates(text))


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize() if _NAME.fullmatch(name) else _visible(name) or '""'


class Row(NamedTuple):
    depth: int
    label: str | None
    text: str


def outline(fields: list[Field], depth: int = 0) -> Iterator[Row]:
    """The fields as an outline. An item that has fields of its own is labelled with its number."""
    for number, (label, value) in enumerate(fields, 1):
        if isinstance(value, str):
            yield Row(depth, label, value)
        else:
            yield Row(depth, label or f"Item {number}", "")
            yield from outline(value, depth + 1)
