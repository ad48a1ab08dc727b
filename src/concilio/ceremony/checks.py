"""The built-in checks. They have the shape that users' own checks have."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
lazy from importlib.metadata import entry_points

from concilio.errors import UsageError
from concilio.text.json_values import Unreadable, read_json
from concilio.text.strings import word_count

Checks = Mapping[str, Callable[..., Any]]


def not_empty(text: str) -> bool | str:
    return bool(re.search(r"\w", text)) or "it holds no words"


def json(text: str) -> bool | str:
    try:
        read_json(text, strict=True)
    except Unreadable as error:
        return str(error)
    return True


def max_words(text: str, limit: int) -> bool | str:
    words = word_count(text)
    return words <= limit or f"it has {words} words, and the limit is {limit}"


def mentions(text: str, terms: list[str] | str) -> bool | str:
    terms = [terms] if isinstance(terms, str) else terms
    missing = [str(term) for term in terms if str(term).casefold() not in text.casefold()]
    return not missing or f"it does not mention {', '.join(missing)}"


BUILT_IN: dict[str, Callable[..., bool | str]] = {
    "not_empty": not_empty,
    "json": json,
    "max_words": max_words,
    "mentions": mentions,
}


GROUP = "concilio.validators"


def find_checks(names: Iterable[str], own: Checks | None = None) -> Checks:
    """Every check at hand. Installed packages are searched only for a name that is missing."""
    known = {**BUILT_IN, **(own or {})}
    if missing := set(names) - set(known):
        for point in entry_points(group=GROUP):
            try:
                known |= {point.name: point.load()} if point.name in missing else {}
            except (ImportError, AttributeError) as error:
                raise UsageError(f"the check `{point.name}` cannot be loaded: {error}") from error
    return known
