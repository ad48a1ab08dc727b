"""Anthropic's messages protocol."""

from collections.abc import AsyncIterator, Mapping
from typing import Any, ClassVar, Literal

from msgspec import Struct, json, structs

from concilio.ports import OnProgress, ProviderError, Reply
from concilio.prompts.prompt import Prompt
from concilio.providers.caching import shared_blocks
from concilio.providers.faults import cut_short
from concilio.providers.http import Body, Json
from concilio.providers.http_model import HttpModel
from concilio.text.json_schema import Schema
from concilio.values import Tokens

API_VERSION = "2026-10-21"
STREAM_ABOVE_TOKENS = 16_000
"""Anthropic asks that replies which may take over ten minutes be streamed."""
ENDINGS: dict[str, Literal["complete", "truncated", "refused"]] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "refusal": "refused",
}
UNENFORCEABLE = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
)
_SCALARS = ("string", "number", "boolean")


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _StopDetails(Struct, gc=False):
    category: str | None = None


class _Value(Body, gc=False):
    """A whole message, an event of a stream, or a part of either: their fields do not clash."""

    type: str = ""
    model: str | None = None
    content: list[_Value] | _Value | str | None = None
    message: _Value | None = None
    content_block: _Value | None = None
    delta: _Value | None = None
    text: str | None = None
    thinking: str | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None
    usage: _Usage | None = None


class Messages(HttpModel):
    path = "v1/messages"
    headers: ClassVar[Mapping[str, str]] = {"anthropic-version": API_VERSION}
    decoder = json.Decoder(_Value)
    marks_cache = True
    optional: ClassVar[Mapping[str, str]] = {
        "schema": r"(?i)output.(config(?!\.effort)|format)|schema|structured output"
    }

    def content(self, prompt: Prompt) -> list[Json]:
        if not prompt.worth_caching:
            return [{"type": "text", "text": prompt.text}]
        mark = {"cache_control": {"type": "ephemeral"}}
        blocks = [{"type": "text", "text": text, **mark} for text in shared_blocks(prompt)]
        return [*blocks, {"type": "text", "text": "".join(prompt.own)}]

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        settings: Json = {"max_tokens": prompt.max_tokens}
        output: Json = {}
        if prompt.schema and self.takes_schema(prompt):
            output["format"] = {"type": "json_schema", "schema": enforceable(prompt.schema)}
        if (effort := self.options.effort) == "none":
            settings["thinking"] = {"type": "disabled"}
        elif effort:
            output["effort"] = "low" if effort == "minimal" else effort
        if stream or (prompt.max_tokens or 0) > STREAM_ABOVE_TOKENS:
            settings["stream"] = True
        return settings | ({"output_config": output} if output else {})

    async def read(self, values: AsyncIterator[_Value], prompt: Prompt, heard: OnProgress) -> Reply:
        last, usage, model, blocks = _Value(), dict[str, int](), None, list[_Value]()
        async for value in values:
            message = value.message or value
            model, new = message.model or model, message.content
            if value.type.startswith("content_block"):
                new = [value.delta or value.content_block or _Value()]
            if message.usage:
                usage |= {k: n for k, n in structs.asdict(message.usage).items() if n is not None}
            last = next((it for it in (value.delta, message) if it and it.stop_reason), last)
            for block in new if isinstance(new, list) else ():
                blocks.append(block)
                heard(len(block.text or "") + len(block.thinking or ""))
        if not (stop := last.stop_reason):
            raise cut_short()
        if stop == "schema_enforcement_failed":
            raise ProviderError("upstream_error", "the server could not enforce the reply's schema")
        category = last.stop_details.category if last.stop_details and stop == "refusal" else None
        return Reply(
            "".join(block.text or "" for block in blocks) or category or "",
            ENDINGS.get(stop, "truncated"),
            reasoning="".join(block.thinking or "" for block in blocks),
            served_by=model,
            tokens=_tokens(_Usage(**usage)),
        )


def enforceable(schema: Schema) -> Schema:
    """Within what Anthropic takes: closed objects, and no bounds. Replies are checked here."""
    kept = {name: value for name, value in schema.items() if name not in UNENFORCEABLE}
    for name, value in kept.items():
        if name in ("properties", "$defs", "definitions") and isinstance(value, dict):
            kept[name] = {key: _inner(part) for key, part in value.items()}
        elif name in ("anyOf", "allOf", "oneOf", "items"):
            kept[name] = list(map(_inner, value)) if isinstance(value, list) else _inner(value)
    if "oneOf" in kept:
        kept["anyOf"] = kept.pop("oneOf")
    if kept.get("minItems", 0) > 1:
        kept["minItems"] = 1
    if "properties" in kept:
        kept["additionalProperties"] = False
    elif isinstance(kinds := kept.get("type"), list) and "object" in kinds:
        # Any value, as a contract's required field is. A closed object would be empty.
        plain = [{"type": kind} for kind in _SCALARS]
        return {"anyOf": [*plain, {"type": "array", "items": {"anyOf": plain}}]}
    return kept


def _inner(schema: Any) -> Any:
    return enforceable(schema) if isinstance(schema, dict) else schema


def _tokens(usage: _Usage) -> Tokens | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    cached, written = usage.cache_read_input_tokens, usage.cache_creation_input_tokens
    return Tokens(
        input=usage.input_tokens + (cached or 0) + (written or 0),  # Theirs leaves these out.
        output=usage.output_tokens,
        cached=cached,
        cache_written=written,
    )
