"""The chat-completions protocol: OpenAI, OpenRouter, vLLM, llama.cpp and the many like them."""

import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from msgspec import json

from concilio.ports import OnProgress, ProviderError, Reply
from concilio.prompts.prompt import Prompt
from concilio.prompts.reasoning import missing_opener, split_reasoning
from concilio.prompts.replies import odds_at
from concilio.providers.caching import shared_blocks
from concilio.providers.chat_wire import Choice, Completion, Details, Rendered, Token, Usage
from concilio.providers.faults import Rejected, cut_short
from concilio.providers.http import Json
from concilio.providers.http_model import HttpModel
from concilio.providers.lessons import field_refused
from concilio.text.strings import excerpt

Ending = Literal["complete", "truncated", "refused"]
ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "stop_sequence", "end_turn", "eos", "eos_token"), "complete"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "truncated"),
    "model_context_window_exceeded": "truncated",
    "repetition": "truncated",  # vLLM stopped a model that was looping.
    **dict.fromkeys(("content_filter", "sensitive", "safety", "recitation"), "refused"),
}
BROKEN = ("error", "abort", "network_error")
CACHEABLE_CHARACTERS = 2048
"""A shorter prompt is surely under the 1,024 tokens from which OpenAI caches."""


def ending_of(finish: str) -> Ending:
    """Only a reason that is known to mean so makes a reply complete."""
    if finish in BROKEN:
        raise cut_short()
    if ending := ENDINGS.get(finish.lower().partition(":")[0]):
        return ending
    cause = f"the reply ended with `{excerpt(finish, 60)}`, so it may not be whole"
    raise ProviderError("upstream_error", cause, "Check the server's log, or try another model.")


@dataclass(slots=True)
class _Heard:
    """The first choice of a reply, as far as it has come."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    logprobs: list[Token] = field(default_factory=list)
    finish: str | None = None

    def add(self, choice: Choice) -> int:
        """Returns how many characters are new. A `message` may repeat all that came before."""
        self.finish = choice.finish_reason or self.finish
        delta, whole, before = choice.delta, choice.message, 0
        if whole and not (delta and (delta.content or delta.thought)) and whole.content:
            if whole.text.startswith(so_far := "".join(self.text)):
                before = len(so_far)
                self.text.clear()
                self.reasoning = [] if whole.thought else self.reasoning
                self.logprobs = [] if choice.logprobs else self.logprobs
            delta = whole
        self.logprobs += (choice.logprobs and choice.logprobs.content) or ()
        if not (said := delta or whole):
            return 0
        self.text.append(said.text)
        self.reasoning.append(said.thought)
        self.refusal.append(said.refusal or "")
        return max(len(self.text[-1]) - before, 0) + len(self.reasoning[-1])


class Chat(HttpModel):
    decoder = json.Decoder(Completion)
    path = "chat/completions"
    caps: ClassVar[tuple[str, str]] = ("max_tokens", "max_completion_tokens")
    optional: ClassVar[Mapping[str, str]] = {
        "logprobs": "(?i)logprobs",
        "schema": "(?i)response_format|schema|grammar",
        "stream_options": "stream_options",
        "stream": r"\bstream(ing)?\b",
    }
    _template_end: str | None = None

    def content(self, prompt: Prompt) -> Any:
        # One user message and no system one, which several models' templates refuse.
        return prompt.text

    def effort(self, effort: str) -> Json:
        return {"reasoning_effort": effort}

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        cap = self.caps[not self.takes(self.caps[0])]
        settings: Json = {} if self.extra.keys() & self.caps else {cap: prompt.max_tokens}
        if self.takes_schema(prompt):
            schema = {"name": prompt.phase, "schema": prompt.schema, "strict": prompt.strict}
            settings["response_format"] = {"type": "json_schema", "json_schema": schema}
        if prompt.verdict and self.takes("logprobs"):
            settings |= {"logprobs": True, "top_logprobs": len(prompt.labels) + 3}
        if stream:
            usage = {"stream_options": {"include_usage": True}}
            settings |= {"stream": True} | (usage if self.takes("stream_options") else {})
        return settings | (self.effort(self.options.effort) if self.options.effort else {})

    def learn(self, error: Rejected, prompt: Prompt) -> bool:
        """A cap is never left out: it only changes its name."""
        if field_refused(error, {cap: cap for cap in self.caps}) == self.caps[0]:
            self.lessons.refused.add(self.caps[0])
            return not self.extra.keys() & self.caps
        return super().learn(error, prompt)

    async def read(
        self, values: AsyncIterator[Completion], prompt: Prompt, heard: OnProgress
    ) -> Reply:
        got, usage, served_by, closed = _Heard(), Usage(), None, False
        try:
            async for value in values:
                usage, closed = value.usage or usage, value.last
                if value.model:  # OpenRouter also names the host that it chose.
                    served_by = f"{value.model}{f' via {value.provider}' if value.provider else ''}"
                for choice in value.choices or ():
                    if not choice.index and (arrived := got.add(choice)):
                        heard(arrived)
        except Rejected:
            if got.finish != "length":  # OpenRouter follows that with an error.
                raise
        tokens, text = usage.tokens(), "".join(got.text)
        # Snowflake gives no reason. If its reply was closed, the tokens show whether it was cut.
        if not got.finish and not (got.text and closed):
            raise cut_short()
        at_the_cap = tokens and prompt.max_tokens and tokens.output >= prompt.max_tokens
        ending = ending_of(got.finish or ("length" if at_the_cap else "stop"))
        reasoning, refusal = "".join(got.reasoning), "".join(got.refusal)
        if not reasoning and (opener := missing_opener(text)) and await self._opens_with(opener):
            text = opener + text
        odds = None
        if prompt.verdict:
            odds = odds_at(got.logprobs, split_reasoning(text)[0], prompt.verdict, prompt.labels)
        return Reply(
            refusal or text,
            "refused" if refusal else ending,
            reasoning=reasoning,
            served_by=served_by,
            tokens=tokens,
            odds=odds,
            reasoning_tokens=(usage.completion_tokens_details or Details()).reasoning_tokens,
        )

    async def _opens_with(self, opener: str) -> bool:
        """Whether the model's chat template ends the prompt by opening the reasoning."""
        if self.options.opens_reasoning is not None:
            return self.options.opens_reasoning
        if self._template_end is None:
            self._template_end = await self.template_end()
        return self._template_end.endswith(opener)

    async def template_end(self) -> str:
        asked = {"model": self.name, "messages": [{"role": "user", "content": "."}]}
        asked |= {name: it for name, it in self.extra.items() if name == "chat_template_kwargs"}
        for path, more in (("/apply-template", {}), ("/tokenize", {"return_token_strs": True})):
            rendered = await self.http.fetch(path, asked | more, Rendered)
            if rendered and (text := rendered.prompt or "".join(rendered.token_strs or ())):
                return re.sub(r"(?:\s|[ĊĠ▁]|<0x0A>)+\Z", "", text[-200:])  # A tokenizer's blanks.
        return ""


class _Hosted(Chat):
    """A service that caches what a request marks."""

    marks_cache = True
    mark: ClassVar[Json]

    def content(self, prompt: Prompt) -> Any:
        if not (prompt.worth_caching and self.takes("cache")):
            return prompt.text
        blocks = [{"type": "text", "text": text, **self.mark} for text in shared_blocks(prompt)]
        return [*blocks, {"type": "text", "text": "".join(prompt.own)}]


class OpenAI(_Hosted):
    caps = ("max_completion_tokens", "max_tokens")
    optional: ClassVar[Mapping[str, str]] = {**Chat.optional, "cache": "prompt_cache_"}
    mark: ClassVar[Json] = {"prompt_cache_breakpoint": {"mode": "explicit"}}

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        # Left out, `store` follows the project's logging setting, which may be on.
        settings = super().settings(prompt, stream) | {"store": False}
        if self.takes("cache") and sum(map(len, prompt.parts)) >= CACHEABLE_CHARACTERS:
            # Else each whole prompt is written to the cache, at a surcharge, and never read.
            settings["prompt_cache_options"] = {"mode": "explicit"}
        return settings

    def learn(self, error: Rejected, prompt: Prompt) -> bool:
        if field_refused(error, {**self.optional, "store": r"\bstore\b"}) == "store":
            remedy = (
                "`store: false` keeps prompts out of OpenAI's logs, and is always sent. If this "
                'is another service, give its endpoint `protocol = "chat"`.'
            )
            error.failure = error.failure.model_copy(update={"remedy": remedy})
            return False
        return super().learn(error, prompt)


class OpenRouter(_Hosted):
    mark: ClassVar[Json] = {"cache_control": {"type": "ephemeral"}}

    def effort(self, effort: str) -> Json:
        return {"reasoning": {"effort": effort}}

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        # Else it may drop the middle of a prompt that is too long.
        return super().settings(prompt, stream) | {"transforms": []}

    async def template_end(self) -> str:
        return ""
