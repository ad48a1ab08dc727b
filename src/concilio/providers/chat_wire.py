"""What a chat-completions server sends, with the ways in which the many of them differ."""

from typing import Any

from msgspec import DecodeError, Raw, Struct, json

from concilio.providers.http import Body
from concilio.values import Tokens


class Token(Struct, gc=False):
    """Log probabilities are most of a verdict's bytes, and one token's alone are ever read."""

    token: str
    logprob: float | None = None
    top_logprobs: Raw = Raw(b"null")

    def alternatives(self) -> dict[str, float]:
        try:
            others = json.decode(self.top_logprobs, type=list[Token] | None) or []
        except DecodeError:
            return {}
        return {t.token: t.logprob for t in [self, *others] if t.logprob is not None}


class Logprobs(Struct, gc=False):
    content: list[Token] | None = None


class Part(Struct, gc=False):
    type: str = "text"
    text: str | None = None
    thinking: str | list[Part] | None = None


def _joined(content: str | list[Part] | None) -> str:
    if isinstance(content, list):
        return "".join(part.text or "" for part in content if part.type == "text")
    return content or ""


class Message(Struct, gc=False):
    content: str | list[Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None

    @property
    def text(self) -> str:
        return _joined(self.content)

    @property
    def thought(self) -> str:
        if isinstance(self.content, list):  # Mistral's thinking is a part of the content.
            return "".join(_joined(part.thinking) for part in self.content)
        return self.reasoning or self.reasoning_content or ""


class Choice(Struct, gc=False):
    index: int | None = 0
    message: Message | None = None
    delta: Message | None = None
    finish_reason: str | None = None
    logprobs: Logprobs | None = None


class Details(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None

    def tokens(self) -> Tokens | None:
        if not (read := self.prompt_tokens) or self.completion_tokens is None:
            return None
        details = self.prompt_tokens_details or Details()
        return Tokens(
            input=read,
            # Gemini counts thinking in the total alone.
            output=max(self.completion_tokens, (self.total_tokens or 0) - read),
            cached=details.cached_tokens,
            cache_written=details.cache_write_tokens,
        )


class Completion(Body, gc=False):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    model: Any = None
    provider: Any = None


class Rendered(Body):
    """A prompt in the model's chat template, as llama.cpp or vLLM gives it."""

    prompt: str = ""
    token_strs: list[str] | None = None


class ModelCard(Struct):
    id: str = ""
    max_model_len: int | None = None
    context_length: int | None = None
    context_window: int | None = None


class ModelList(Body):
    data: list[ModelCard] = []

    def context_of(self, model: str) -> int | None:
        cards = (card for card in self.data if card.id == model or len(self.data) == 1)
        return next(
            (it.max_model_len or it.context_length or it.context_window for it in cards), None
        )


class ModelDetails(Body):
    """What Ollama tells of a model."""

    model_info: dict[str, Any] = {}

    @property
    def context(self) -> int | None:
        return next(
            (n for key, n in self.model_info.items() if key.endswith(".context_length")), None
        )
