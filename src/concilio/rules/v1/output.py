"""What a guard reads as a step's `output`. Stored runs are verified by it, so it never changes."""

import re
from contextlib import suppress
from typing import Any

from concilio.text.json_values import Unreadable, json_at

_STARTS = re.compile(r"(?:^|```(?:json)?)[ \t]*(?=\{|\[\s*[{\"])|\A(?=\[[^a-z]*\]\Z)", re.M | re.I)
_PRESENTED = re.compile(r"(?:[^\n{\[]{1,60}:\s*)?(?:```\w*\s*)?[{\[].*[}\]](?:\s*```)?", re.DOTALL)


def output_of(text: str) -> Any:
    """The text's one JSON value, which any short line may introduce, or else an empty object."""
    text = text.strip()
    if _PRESENTED.fullmatch(text) and (start := _STARTS.search(text)):
        with suppress(Unreadable):
            value, end = json_at(text, start.end(), strict=True)
            return {} if _STARTS.search(text, end) else value
    return {}
