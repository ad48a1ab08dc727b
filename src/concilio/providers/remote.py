"""What every model behind a server shares, whichever protocol reaches it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from concilio.ports import Model, OnProgress, ProviderError, Reply
from concilio.prompts.prompt import Prompt
from concilio.providers.caching import Warming
from concilio.providers.faults import Rejected, try_again
from concilio.providers.lessons import Lessons
from concilio.text.strings import min_token_count

Begun = Callable[[], None] | None


@dataclass(frozen=True)
class ModelOptions:
    """The endpoint's settings that shape a request."""

    extra: Mapping[str, Any] = field(default_factory=dict)
    stream: bool | None = None
    effort: str | None = None
    context: int | None = None
    opens_reasoning: bool | None = None
    fixed_cap: bool = False
    """`extra` holds a cap on the reply, which ours must then equal."""


class RemoteModel(ABC):
    """What the server turns down is left out of the next attempt."""

    marks_cache: ClassVar[bool] = False
    """The service caches only what a request marks, or only once a reply to it has begun."""

    def __init__(self, name: str, options: ModelOptions | None = None) -> None:
        self.name, self.options = name, options or ModelOptions()
        self.lessons, self._warming = Lessons(), Warming()

    @abstractmethod
    async def send(self, prompt: Prompt, heard: OnProgress | None, begun: Begun) -> Reply:
        """One request. It must be streamed if there is anything to tell of its progress."""

    @abstractmethod
    def learn(self, error: Rejected, prompt: Prompt) -> bool:
        """Whether the next attempt will leave out what this error turned down."""

    async def ask(self, prompt: Prompt, heard: OnProgress | None = None) -> Reply:
        try:
            if self.marks_cache and prompt.worth_caching:
                async with self._warming.turn(prompt) as begun:
                    reply = await self.send(prompt := self.lessons.capped(prompt), heard, begun)
            else:
                reply = await self.send(prompt := self.lessons.capped(prompt), heard, None)
        except Rejected as error:
            lowered = not self.options.fixed_cap and self.lessons.lower_cap(error, prompt)
            if lowered or self.learn(error, prompt):
                try_again(error)
            raise
        _check_whole_prompt_was_read(prompt, reply)
        return reply


class EitherProtocol:
    """A model that is asked in one protocol, until its server says that it needs the other."""

    def __init__(
        self, first: Model, needs_other: Callable[[Rejected], bool], other: Callable[[], Model]
    ) -> None:
        self._first, self._needs_other, self._make_other = first, needs_other, other
        self._other: Model | None = None

    async def ask(self, prompt: Prompt, heard: OnProgress | None = None) -> Reply:
        if self._other is None:
            try:
                return await self._first.ask(prompt, heard)
            except Rejected as error:
                if not self._needs_other(error):
                    raise
            self._other = self._other or self._make_other()
        return await self._other.ask(prompt, heard)


def _check_whole_prompt_was_read(prompt: Prompt, reply: Reply) -> None:
    """Some servers drop the start of a prompt that is too long, and say so only in their log."""
    if reply.tokens is None or (read := reply.tokens.input) < 128:
        return
    size = sum(len(part) if part.isascii() else len(part.encode()) for part in prompt.parts)
    # What is kept fills a window or half of one, and windows are powers of two.
    fills_a_window = read > 1000 and (read + 8) % (1 << (read + 8).bit_length() - 1) <= 16
    likely = size if fills_a_window else size / 4
    if read + 200 < 0.9 * likely and read + 200 < 0.9 * min_token_count(prompt.text):
        raise ProviderError(
            "context",
            f"the server read only {read:,} tokens of the prompt and dropped the rest",
            "Raise its context: for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768.",
        )
