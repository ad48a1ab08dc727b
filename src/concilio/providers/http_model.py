"""What both wire protocols share: sending only what a server accepts, and checking its reply."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from msgspec import json

from concilio.ports import OnProgress, ProviderError, Reply
from concilio.prompts.prompt import Prompt
from concilio.providers.http import HttpClient, Json, Rejected

_TOO_MUCH_ROOM = re.compile(r"too large|at most|maximum|exceed|less than", re.IGNORECASE)
_ROOM = re.compile(r"max_(completion_)?tokens|in the completion|output tokens")
LEAST_ROOM = 256
MOST_CEILINGS = 10_000


class HttpModel(ABC):
    """A model behind a server. What the server turns down is left out of the next attempt."""

    path: ClassVar[str]
    headers: ClassVar[Mapping[str, str]] = {}
    decoder: ClassVar[json.Decoder[Any]] = json.Decoder(Json)
    schema_field: ClassVar[str]
    optional: ClassVar[Mapping[str, str]]
    """The fields that we can do without, each with a pattern for an error that names it."""

    def __init__(
        self,
        http: HttpClient,
        name: str,
        extra: Mapping[str, Any] | None = None,
        stream: bool | None = None,
    ) -> None:
        self.http, self.name = http, name
        self.refused: set[str] = set()
        self._extra, self._stream = extra or {}, stream
        self._ceilings: dict[int | None, int] = {}
        """The most room for a reply: after a prompt of this size, or under None after any."""

    @abstractmethod
    def settings(self, prompt: Prompt, stream: bool) -> Json: ...

    @abstractmethod
    def content(self, prompt: Prompt) -> Any: ...

    @abstractmethod
    async def read(
        self, values: AsyncIterator[Json], prompt: Prompt, heard: OnProgress
    ) -> Reply: ...

    async def ask(self, prompt: Prompt, heard: OnProgress | None = None) -> Reply:
        size = sum(map(len, prompt.parts))
        if ceilings := [self._ceilings[n] for n in (None, size) if n in self._ceilings]:
            prompt = replace(prompt, max_tokens=min(prompt.max_tokens or LEAST_ROOM, *ceilings))
        stream = bool(heard) if self._stream is None else self._stream
        settings = self.settings(prompt, stream and "stream" not in self.refused)
        if self.refused:
            settings = {
                k: v for k, v in settings.items() if self._as_learnt(k, prompt) not in self.refused
            }
        settings |= self._extra
        sent = json.encode(settings).decode()
        body = {"model": self.name, "messages": [{"role": "user", "content": self.content(prompt)}]}
        try:
            async with self.http.post(
                self.path, body | settings, self.headers, self.decoder.decode
            ) as values:
                reply = await self.read(values, prompt, heard or _unheard)
            _check_whole_prompt_was_read(prompt, size, reply)
        except ProviderError as error:
            error.sent = sent
            if isinstance(error, Rejected) and self._learn(error, settings, prompt, size):
                error.failure = error.failure.model_copy(update={"kind": "unsupported"})
            raise
        return replace(reply, sent=sent)

    def _as_learnt(self, field: str, prompt: Prompt) -> str:
        """A server that turns down one schema may well take the next."""
        return f"{field} {prompt.schema}" if field == self.schema_field else field

    def _learn(self, error: Rejected, settings: Json, prompt: Prompt, size: int) -> bool:
        if error.failure.status not in (400, 403, 422):
            return False
        if _ROOM.search(error.detail) and _TOO_MUCH_ROOM.search(error.detail):
            if (room := (prompt.max_tokens or 0) // 2) >= LEAST_ROOM:
                if len(self._ceilings) > MOST_CEILINGS:
                    self._ceilings.clear()
                self._ceilings[size if "context" in error.detail else None] = room
            return room >= LEAST_ROOM
        named = [
            field
            for field, pattern in self.optional.items()
            if field in settings and field not in self._extra and re.search(pattern, error.detail)
        ]
        self.refused.update(self._as_learnt(field, prompt) for field in named)
        return bool(named)


def _unheard(_characters: int) -> None:
    pass


def _check_whole_prompt_was_read(prompt: Prompt, size: int, reply: Reply) -> None:
    """Ollama drops the start of a prompt that is too long, and says so only in its own log."""
    if reply.tokens is None or not 128 <= (read := reply.tokens.input) < size / 5:
        return
    text = prompt.text
    words = len(text.split()) + (len(text.encode()) - size) // 6  # Some scripts have no spaces.
    if read + 200 < 0.9 * min(words, size / 5):
        raise ProviderError(
            "context",
            f"the server read only {read:,} tokens of the prompt and dropped the rest",
            "Raise its context: for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768.",
        )


def cut_short() -> ProviderError:
    return ProviderError("transport", "the reply broke off", "Check that the server is healthy.")
