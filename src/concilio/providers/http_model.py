"""A model in a protocol that we speak ourselves: building the request, and recording it."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar

from msgspec import json

from concilio.ports import OnProgress, ProviderError, Reply
from concilio.prompts.prompt import Prompt
from concilio.providers.faults import Rejected
from concilio.providers.http import HttpClient, Json
from concilio.providers.lessons import field_refused
from concilio.providers.remote import Begun, ModelOptions, RemoteModel


class HttpModel(RemoteModel):
    path: ClassVar[str]
    headers: ClassVar[Mapping[str, str]] = {}
    decoder: ClassVar[json.Decoder[Any]]
    optional: ClassVar[Mapping[str, str]]
    """What we can do without, each with a pattern for an error that names it. `schema` is the
    reply's schema. No cap and no privacy setting is among them."""

    def __init__(self, http: HttpClient, name: str, options: ModelOptions | None = None) -> None:
        super().__init__(name, options)
        self.http = http

    @abstractmethod
    def settings(self, prompt: Prompt, stream: bool) -> Json: ...

    @abstractmethod
    def content(self, prompt: Prompt) -> Any: ...

    @abstractmethod
    async def read(self, values: AsyncIterator[Any], prompt: Prompt, heard: OnProgress) -> Reply:
        """The reply that these values of `decoder` make."""

    def takes(self, feature: str) -> bool:
        return feature not in self.lessons.refused

    def takes_schema(self, prompt: Prompt) -> bool:
        """A server that turns down one schema may well take the next."""
        wanted = bool(prompt.schema and prompt.enforced)
        return wanted and (not self.lessons.refused or self.takes(f"schema {prompt.schema}"))

    @property
    def extra(self) -> Mapping[str, Any]:
        return self.options.extra

    async def send(self, prompt: Prompt, heard: OnProgress | None, begun: Begun) -> Reply:
        stream = bool(heard or begun) if self.options.stream is None else self.options.stream
        settings = merged(self.settings(prompt, stream and self.takes("stream")), self.extra)
        sent = json.encode(settings).decode()
        body = {"model": self.name, "messages": [{"role": "user", "content": self.content(prompt)}]}
        request = self.http.request(self.path, body | settings, self.decoder, self.headers, heard)
        try:
            async with aclosing(request) as values:
                told = _telling(values, begun) if begun else values
                return replace(await self.read(told, prompt, heard or _unheard), sent=sent)
        except ProviderError as error:
            error.sent = sent
            raise

    def learn(self, error: Rejected, prompt: Prompt) -> bool:
        field = field_refused(error, self.optional, also_if_invalid=["schema", "logprobs"])
        if field is None or field in self.extra or (field == "schema" and not prompt.schema):
            return False
        self.lessons.refused.add(f"schema {prompt.schema}" if field == "schema" else field)
        return True


def merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Json:
    """Theirs win, but an object of theirs adds to ours of the same name."""
    both = {**ours, **theirs}
    for name in ours.keys() & theirs.keys():
        if isinstance(ours[name], dict) and isinstance(theirs[name], dict):
            whole = "type" in theirs[name]  # Then it is another kind of thing, with other fields.
            both[name] = theirs[name] if whole else merged(ours[name], theirs[name])
    return both


async def _telling(values: AsyncIterator[Any], begun: Begun) -> AsyncIterator[Any]:
    assert begun
    async for value in values:
        begun()
        yield value


def _unheard(_characters: int) -> None:
    pass
