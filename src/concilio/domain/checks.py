"""The built-in checks. They have the shape that users' own checks have."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from concilio.domain.replies import Unreadable, read_document

Checks = Mapping[str, Callable[..., Any]]


def not_empty(text: str) -> bool | str:
    return bool(re.search(r"\w", text)) or "it holds no words"


def json(text: str) -> bool | str:
    try:
        read_document(text)
    except Unreadable as error:
        return str(error)
    return True


def max_words(text: str, limit: int) -> bool | str:
    words = len(text.split())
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
