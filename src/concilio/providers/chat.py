"""The chat-completions protocol: OpenAI, vLLM, Ollama, llama.cpp and the many that follow them."""

from collections.abc import AsyncIterator, Mapping
from typing import Any, ClassVar, Literal, TypedDict

from msgspec import Raw, Struct, json

from concilio.ports import OnProgress, Reply
from concilio.prompts.prompt import Prompt
from concilio.prompts.replies import odds_at
from concilio.providers.http import Json
from concilio.providers.http_model import HttpModel, cut_short
from concilio.values import Tokens

ENDINGS: dict[str, Literal["complete", "truncated", "refused"]] = {
    "length": "truncated",
    "repetition": "truncated",  # vLLM stopped a model that was looping.
    "content_filter": "refused",
}
BROKEN = ("error", "abort")


class _Token(Struct, gc=False):
    """Log probabilities are most of a verdict's bytes, and one token's alone are ever read."""

    token: str
    logprob: float | None = None
    top_logprobs: Raw = Raw(b"null")

    def alternatives(self) -> dict[str, float]:
        others = json.decode(self.top_logprobs, type=list[_Token] | None) or []
        return {t.token: t.logprob for t in [self, *others] if t.logprob is not None}


class _Logprobs(TypedDict, total=False):
    content: list[_Token] | None


class _Choice(TypedDict, total=False):
    message: Any
    delta: Any
    finish_reason: Any
    logprobs: _Logprobs | None


class _Completion(TypedDict, total=False):
    choices: list[_Choice] | None
    usage: Any
    model: Any
    provider: Any
    error: Any


class Chat(HttpModel):
    decoder = json.Decoder(_Completion)
    path = "chat/completions"
    schema_field = "response_format"
    caps: ClassVar[tuple[str, str]] = ("max_tokens", "max_completion_tokens")
    optional: ClassVar[Mapping[str, str]] = {
        "max_tokens": "max_tokens",
        "max_completion_tokens": "max_completion_tokens",
        "logprobs": "(?i)logprobs",
        "top_logprobs": "(?i)logprobs",
        "response_format": "(?i)response_format|schema|grammar",
        "stream_options": "stream_options",
        "stream": r"\bstream(ing)?\b",
        "store": r"\bstore\b",
    }

    def content(self, prompt: Prompt) -> str:
        # One user message and no system one, which several models' templates refuse.
        return prompt.text

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        settings: Json = {self.caps[self.caps[0] in self.refused]: prompt.max_tokens}
        if prompt.schema:
            schema = {"name": prompt.phase, "schema": prompt.schema, "strict": prompt.strict}
            settings["response_format"] = {"type": "json_schema", "json_schema": schema}
        if prompt.verdict:
            settings |= {"logprobs": True, "top_logprobs": len(prompt.labels) + 3}
        if stream:
            settings |= {"stream": True, "stream_options": {"include_usage": True}}
        return settings

    async def read(self, values: AsyncIterator[Json], prompt: Prompt, heard: OnProgress) -> Reply:
        text, reasoning, refusal = [], [], []
        logprobs: list[_Token] = []
        finish = usage = served_by = None
        async for value in values:
            usage = value.get("usage") or usage
            if model := value.get("model"):
                # OpenRouter also names the host that it chose.
                served_by = (
                    f"{model} via {value['provider']}" if value.get("provider") else str(model)
                )
            for choice in (value["choices"] if not usage else value.get("choices") or ())[:1]:
                said = choice.get("message") or choice.get("delta") or {}
                text.append(_text_of(said.get("content")))
                reasoning.append(said.get("reasoning") or said.get("reasoning_content") or "")
                refusal.append(said.get("refusal") or "")
                logprobs += (choice.get("logprobs") or {}).get("content") or ()
                finish = choice.get("finish_reason") or finish or ("message" in choice and "stop")
                if arrived := len(text[-1]) + len(reasoning[-1]):
                    heard(arrived)
        if not finish or finish in BROKEN:
            raise cut_short()
        refused = "".join(refusal)
        return Reply(
            refused or "".join(text),
            "refused" if refused else ENDINGS.get(finish, "complete"),
            reasoning="".join(reasoning),
            served_by=served_by,
            tokens=_tokens(usage or {}),
            odds=odds_at(logprobs, prompt.verdict, prompt.labels) if prompt.verdict else None,
        )


class OpenAI(Chat):
    caps = ("max_completion_tokens", "max_tokens")

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        # Left out, `store` follows the project's logging setting, which may be on.
        return super().settings(prompt, stream) | {"store": False}


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _tokens(usage: Json) -> Tokens | None:
    read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if not read or written is None:
        return None
    details = usage.get("prompt_tokens_details") or {}
    return Tokens(
        input=read,
        # Gemini counts thinking in the total alone.
        output=max(written, (usage.get("total_tokens") or 0) - read),
        cached=details.get("cached_tokens"),
        cache_written=details.get("cache_write_tokens"),
    )
