"""Span attribute values: which are private text, when those are exported, and truncation."""

from collections.abc import Mapping
from typing import Any

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
HOW_TO_CAPTURE = f"Traces hold no prompts or replies. To read the debate in them: {CAPTURE}=true"
LONGEST = 2048
"""Bytes. Tempo truncates a longer attribute, even in the middle of a character."""

Attributes = dict[str, Any]


class Private(str):
    """Text from a person, a model or a server. It is exported only if text capture is on."""

    __slots__ = ()


def private(text: str | None) -> Private | None:
    return Private(text[: LONGEST + 1]) if text else None


def captures(environment: Mapping[str, str]) -> bool:
    return environment.get(CAPTURE, "").lower() in ("true", "span_only", "span_and_event")


def cut(text: str, room: int) -> str:
    data = text[: room + 1].encode(errors="replace")
    return data.decode() if len(data) <= room else data[: room - 3].decode(errors="ignore") + "…"


def fitted(attributes: Attributes, room: int) -> Attributes:
    """Drop `None` values, and cut each private text to `room` bytes, or drop it if that is 0."""
    kept = {}
    for name, value in attributes.items():
        if isinstance(value, Private):
            if room:
                kept[name] = cut(value, room)
        elif value is not None:
            short = not isinstance(value, str) or len(value) * 4 <= LONGEST
            kept[name] = value if short else cut(value, LONGEST)
    return kept
