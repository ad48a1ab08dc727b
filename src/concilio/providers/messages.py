"""Anthropic's messages protocol."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, Literal

from concilio.ports import OnProgress, ProviderError, Reply
from concilio.prompts.prompt import Prompt
from concilio.providers.http import Json
from concilio.providers.http_model import HttpModel, cut_short
from concilio.values import Tokens

API_VERSION = "2026-10-21"
CACHEABLE_CHARACTERS = 4096
"""About 1,024 tokens, below which no model caches a prefix."""
WORTH_WAITING_CHARACTERS = 16_384
CACHE_SECONDS = 270
LONGEST_WARMING = 20
STREAM_ABOVE_TOKENS = 16_000
"""Anthropic asks that replies which may take over ten minutes be streamed."""

ENDINGS: dict[str, Literal["complete", "truncated", "refused"]] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "refusal": "refused",
}
UNENFORCEABLE = ("minimum", "maximum", "minLength", "maxLength", "maxItems")


class Messages(HttpModel):
    path = "v1/messages"
    headers: ClassVar[Mapping[str, str]] = {"anthropic-version": API_VERSION}
    schema_field = "output_config"
    optional: ClassVar[Mapping[str, str]] = {"output_config": "(?i)output.(config|format)|schema"}

    @cached_property
    def _warming(self) -> dict[int, tuple[float, asyncio.Event]]:
        return {}

    async def ask(self, prompt: Prompt, heard: OnProgress | None = None) -> Reply:
        """A cached prefix is readable only once a reply has begun, so one call goes ahead."""
        if sum(map(len, prompt.shared)) < WORTH_WAITING_CHARACTERS:
            return await super().ask(prompt, heard)
        # A later step adds a little to the same sources, and finds those in the cache.
        prefix, now = hash(max(prompt.shared, key=len)), time.monotonic()
        for old in [key for key, (used, _) in self._warming.items() if now - used > CACHE_SECONDS]:
            del self._warming[old]
        first = prefix not in self._warming
        begun = asyncio.Event() if first else self._warming[prefix][1]
        self._warming[prefix] = now, begun
        if not first:
            with suppress(TimeoutError):
                await asyncio.wait_for(begun.wait(), LONGEST_WARMING)
            return await super().ask(prompt, heard)

        def hearing(characters: int) -> None:
            begun.set()
            if heard:
                heard(characters)

        try:
            return await super().ask(prompt, hearing)
        finally:
            begun.set()

    def content(self, prompt: Prompt) -> list[Json]:
        if sum(map(len, prompt.shared)) < CACHEABLE_CHARACTERS:
            return [{"type": "text", "text": prompt.text}]
        # A cache is read at the end of a block, so the sources get one that later steps repeat.
        largest = prompt.shared.index(max(prompt.shared, key=len)) + 1
        shared = ["".join(prompt.shared[:largest]), "".join(prompt.shared[largest:])]
        mark = {"cache_control": {"type": "ephemeral"}}
        blocks = [{"type": "text", "text": text, **mark} for text in shared if text]
        return [*blocks, {"type": "text", "text": "".join(prompt.own)}]

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        settings: Json = {"max_tokens": prompt.max_tokens}
        if prompt.schema:
            schema = {"type": "json_schema", "schema": _enforceable(prompt.schema)}
            settings["output_config"] = {"format": schema}
        if stream or (prompt.max_tokens or 0) > STREAM_ABOVE_TOKENS:
            settings["stream"] = True
        return settings

    async def read(self, values: AsyncIterator[Json], prompt: Prompt, heard: OnProgress) -> Reply:
        message: Json = {}
        usage: Json = {}
        text, thinking = [], []
        async for value in values:
            blocks = []
            match value["type"]:
                case "message" | "message_start":
                    message = value.get("message", value)
                    blocks, usage = message["content"], message.get("usage") or {}
                case "content_block_start" | "content_block_delta":
                    blocks = [value.get("delta") or value["content_block"]]
                case "message_delta":
                    message |= value["delta"]
                    usage |= {k: v for k, v in (value.get("usage") or {}).items() if v is not None}
            for block in blocks:
                text.append(block.get("text") or "")
                thinking.append(block.get("thinking") or "")
                heard(len(text[-1]) + len(thinking[-1]))
        if not (stop := message.get("stop_reason")):
            raise cut_short()
        if stop == "schema_enforcement_failed":
            raise ProviderError("upstream_error", "the server could not enforce the reply's schema")
        category = (
            (message.get("stop_details") or {}).get("category") if stop == "refusal" else None
        )
        return Reply(
            "".join(text) or category or "",
            ENDINGS.get(stop, "truncated"),
            reasoning="".join(thinking),
            served_by=str(message.get("model") or "") or None,
            tokens=_tokens(usage),
        )


def _enforceable(schema: Any) -> Any:
    """Without the bounds that Anthropic refuses. Replies are checked against them here."""
    if isinstance(schema, list):
        return [_enforceable(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _enforceable(value)
        for key, value in schema.items()
        if key not in UNENFORCEABLE or isinstance(value, dict)
    }


def _tokens(usage: Json) -> Tokens | None:
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return None
    cached, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    return Tokens(
        input=usage["input_tokens"] + (cached or 0) + (written or 0),  # Theirs leaves these out.
        output=usage["output_tokens"],
        cached=cached,
        cache_written=written,
    )
