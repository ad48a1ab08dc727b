"""Ollama's own chat protocol. Only that can set the context, and forbid cutting the prompt."""

from collections.abc import AsyncIterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

from msgspec import Struct, json

from concilio.ports import OnProgress, Reply
from concilio.prompts.prompt import Prompt
from concilio.prompts.reasoning import missing_opener, split_reasoning
from concilio.prompts.replies import odds_at
from concilio.providers.chat import ending_of
from concilio.providers.chat_wire import Token
from concilio.providers.faults import Rejected, cut_short
from concilio.providers.http import Body, Json
from concilio.providers.http_model import HttpModel, merged
from concilio.text.strings import estimate_tokens, max_token_count, min_token_count
from concilio.values import Tokens

LEAST_CONTEXT = 8192
OPTIONS = {
    "max_tokens": "num_predict",
    **{name: name for name in ("temperature", "top_p", "top_k", "min_p", "seed", "stop")},
    **{name: name for name in ("frequency_penalty", "presence_penalty", "num_ctx")},
}
"""The fields of a chat-completions request, which this protocol takes under `options`."""


class _Message(Struct, gc=False):
    content: str = ""
    thinking: str = ""


class _Chunk(Body, gc=False):
    model: str = ""
    message: _Message | None = None
    done: bool = False
    done_reason: str = "stop"
    prompt_eval_count: int | None = None
    eval_count: int | None = None
    logprobs: list[Token] | None = None


class Ollama(HttpModel):
    path = "/api/chat"
    decoder = json.Decoder(_Chunk)
    optional: ClassVar[Mapping[str, str]] = {"logprobs": "logprobs", "schema": "(?i)format|schema"}
    _context = LEAST_CONTEXT
    """It only grows, since every change makes Ollama load the model again."""

    @cached_property
    def extra(self) -> Mapping[str, Any]:
        given = self.options.extra
        options = {OPTIONS[name]: value for name, value in given.items() if name in OPTIONS}
        return merged({"options": options}, {k: v for k, v in given.items() if k not in OPTIONS})

    def content(self, prompt: Prompt) -> str:
        return prompt.text

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        likely = max(estimate_tokens(prompt.text), min_token_count(prompt.text)) * 5 // 4
        self._make_room(likely + (prompt.max_tokens or 0))
        options = {
            "num_ctx": self.options.context or self._context,
            "num_predict": prompt.max_tokens,
        }
        settings: Json = {"stream": stream, "truncate": False, "shift": False, "options": options}
        if self.takes_schema(prompt):
            settings["format"] = prompt.schema
        if prompt.verdict and self.takes("logprobs"):
            settings |= {"logprobs": True, "top_logprobs": len(prompt.labels) + 3}
        if effort := self.options.effort or self.options.extra.get("reasoning_effort"):
            levels = {"none": False, "minimal": "low", "xhigh": "high"}
            settings["think"] = levels.get(effort, effort)
        return settings

    def _make_room(self, tokens: int) -> None:
        self._context = max(self._context, 1 << (tokens - 1).bit_length())

    def learn(self, error: Rejected, prompt: Prompt) -> bool:
        if error.failure.kind != "context" or self.options.context:
            return super().learn(error, prompt)
        self._make_room(max_token_count(prompt.text) + (prompt.max_tokens or 0))
        return self._context > int(json.decode(error.sent or "")["options"]["num_ctx"])

    async def read(self, values: AsyncIterator[_Chunk], prompt: Prompt, heard: OnProgress) -> Reply:
        last, said, logprobs = _Chunk(), list[_Message](), list[Token]()
        async for last in values:
            said.append(last.message or _Message())
            logprobs += last.logprobs or ()
            heard(len(said[-1].content) + len(said[-1].thinking))
        if not last.done:
            raise cut_short()
        text, odds = "".join(part.content for part in said), None
        if self.options.opens_reasoning:
            text = (missing_opener(text) or "") + text
        if prompt.verdict:
            odds = odds_at(logprobs, split_reasoning(text)[0], prompt.verdict, prompt.labels)
        read, written = last.prompt_eval_count, last.eval_count
        return Reply(
            text,
            ending_of(last.done_reason),
            reasoning="".join(part.thinking for part in said),
            served_by=last.model or None,
            tokens=Tokens(input=read, output=written) if read and written is not None else None,
            odds=odds,
        )


def has_only_chat_completions(error: Rejected) -> bool:
    """A gateway before Ollama may pass on nothing but `/v1`."""
    return error.failure.status in (404, 405) and "model" not in error.said
