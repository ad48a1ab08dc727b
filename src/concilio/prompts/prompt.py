"""A prompt, and the quoting that keeps other people's text inside its delimiters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

from concilio.journal.values import Phase
from concilio.text.json_schema import Schema

WORTH_CACHING = 16_384
"""Characters of shared text: about 4,096 tokens, below which some hosted models cache nothing."""


@dataclass(frozen=True, slots=True)
class Quoted:
    """Text from a user or a model. It goes into a prompt unchanged."""

    tag: str
    text: str
    attributes: Mapping[str, str] = field(default_factory=dict)


def weave(*items: str | Quoted | None) -> tuple[str, ...]:
    """The parts of a prompt: each quoted text by itself, so that it is stored only once."""
    parts, ours = [], ""
    for item in filter(None, items):
        if isinstance(item, str):
            ours += f"{item}\n\n"
            continue
        tag, lowered, suffix = item.tag, item.text.lower(), 0
        while f"</{tag}" in lowered:
            suffix = suffix * 10 + len(item.text) % 9 + 1
            tag = f"{item.tag}-{suffix}"
        attributes = "".join(f' {k}="{escape(v)}"' for k, v in item.attributes.items())
        parts += [f"{ours}<{tag}{attributes}>\n", item.text]
        ours = f"\n</{tag}>\n\n"
    return (*parts, ours) if ours else tuple(parts)


def bulleted(tag: str, lines: Iterable[str]) -> Quoted | None:
    text = "\n".join(f"- {line}" for line in lines)
    return Quoted(tag, text) if text else None


@dataclass(frozen=True, slots=True)
class Prompt:
    """One request to a model. Shared text comes first, so that servers' prefix caches hit."""

    phase: Phase
    shared: tuple[str, ...]
    own: tuple[str, ...]
    schema: Schema | None = None
    """The JSON Schema of the reply, if it is to be JSON."""
    strict: bool = True
    """The schema is ours, not a user's, and within what providers can enforce."""
    verdict: str | None = None
    """The field of the reply whose log probabilities are wanted."""
    max_tokens: int | None = None
    subject: Any = None
    """What the prompt is about, as a Python value: for a function, which reads no instructions."""
    closing: bool = False
    """A reply in prose is to close with the line that states its position."""
    enforced: bool = True
    """False where the text holds the schema, and the server is not to be given it."""
    on_sources: bool = True
    """Its step's sources are to be put before it, whole or in passages."""
    searches: bool = False
    """It holds its own part of the sources, and the model may search them all."""
    offer: tuple[str, ...] = ()
    """Words that invite the model to look things up before it answers."""

    @property
    def worth_caching(self) -> bool:
        return sum(map(len, self.shared)) >= WORTH_CACHING

    @property
    def parts(self) -> tuple[str, ...]:
        return self.shared + self.own

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def labels(self) -> list[str]:
        """The values that the verdict may take."""
        if not (self.schema and self.verdict):
            return []
        return [str(option) for option in self.schema["properties"][self.verdict]["enum"]]
