"""Models in protocols that we do not speak, through pydantic-ai and with its retries off."""

import json
import ssl
import warnings
from typing import Any, Literal

from pydantic_ai import exceptions as faults
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    CachePoint,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition

from concilio.errors import causes_of
from concilio.ports import OnProgress, ProviderError, Reply
from concilio.prompts.prompt import Prompt
from concilio.providers.caching import shared_blocks
from concilio.providers.faults import Rejected, cut_short, proxy_refusal, try_again
from concilio.providers.lessons import field_refused
from concilio.providers.remote import Begun, ModelOptions, RemoteModel
from concilio.providers.sdk_clients import SdkClient
from concilio.text.json_schema import Schema
from concilio.text.strings import excerpt
from concilio.values import Tokens

ENDINGS: dict[str | None, Literal["complete", "truncated", "refused"]] = {
    "stop": "complete",
    "length": "truncated",
    "content_filter": "refused",
}
OPTIONAL = {
    "schema": r"(?i)schema|output.?config|text\.format|json mode",
    "cache": r"(?i)cach(e|ing)",
    "stream": r"\bstream(ing)?\b",
}

warnings.simplefilter("ignore", faults.UnsupportedSettingWarning)


class SdkModel(RemoteModel):
    marks_cache = True

    def __init__(self, client: SdkClient, name: str, options: ModelOptions) -> None:
        super().__init__(name, options)
        self._client = client

    def learn(self, error: Rejected, prompt: Prompt) -> bool:
        if field := field_refused(error, OPTIONAL, also_if_invalid=["schema"]):
            self.lessons.refused.add(f"schema {prompt.schema}" if field == "schema" else field)
        return bool(field)

    async def send(self, prompt: Prompt, heard: OnProgress | None, begun: Begun) -> Reply:
        key = await self._client.key.value()
        settings: Any = self._client.settings | {"max_tokens": prompt.max_tokens}
        if effort := self.options.effort:
            settings["thinking"] = effort != "none" and effort
        settings |= self.options.extra
        refused = self.lessons.refused
        stream = bool(heard or begun) if self.options.stream is None else self.options.stream
        stream &= "stream" not in refused
        enforced = prompt.enforced and f"schema {prompt.schema}" not in refused
        schema = prompt.schema if enforced else None
        sent = json.dumps(settings | {"stream": stream, "schema": schema})
        try:
            model = await self._client.model(self.name, key)
            request = self._request(model, prompt, schema, settings)
            response = await (
                _streamed(request, heard, begun) if stream else model_request(**request)
            )
        except faults.ContentFilterError as error:
            return Reply(error.message, "refused", sent=sent)
        except faults.OutputTokenLimitExceeded:
            return Reply("", "truncated", sent=sent)
        except Exception as error:
            # The client knows its library's errors only once it has imported that library.
            if not isinstance(
                error, (faults.AgentRunError, faults.UserError, *self._client.faults)
            ):
                raise
            failure = self._explained(error, key)
            failure.sent = sent
            raise failure from None
        self._client.key.accepted()
        if response.finish_reason not in ENDINGS:
            raise cut_short()
        usage = response.usage
        tokens = Tokens(
            input=usage.input_tokens,
            output=usage.output_tokens,
            cached=usage.cache_read_tokens,
            cache_written=usage.cache_write_tokens,
        )
        return Reply(
            response.text or "",
            ENDINGS[response.finish_reason],
            reasoning=response.thinking,
            served_by=response.model_name,
            tokens=tokens if tokens.input else None,
            sent=sent,
        )

    def _request(
        self, model: Model, prompt: Prompt, schema: Schema | None, settings: dict[str, Any]
    ) -> dict[str, Any]:
        content: list[UserContent] = [prompt.text]
        if prompt.worth_caching and "cache" not in self.lessons.refused:
            content = []
            for text in shared_blocks(prompt):
                content += [text, CachePoint()]
            content.append("".join(prompt.own))
        parameters = ModelRequestParameters()
        if schema:
            native = model.profile.get("supports_json_schema_output")
            parameters = ModelRequestParameters(
                output_mode="native" if native else "prompted",
                output_object=OutputObjectDefinition(schema, prompt.phase, strict=prompt.strict),
            )
        return {
            "model": model,
            "messages": [ModelRequest([UserPromptPart(content)])],
            "model_settings": settings | {"extra_headers": dict(self._client.headers)},
            "model_request_parameters": parameters,
            "instrument": False,
        }

    def _explained(self, error: Exception, key: str | None) -> ProviderError:
        client, causes = self._client, list(causes_of(error))
        said = excerpt(client.key.hidden_in(str(error)), 400)
        if isinstance(error, faults.ModelHTTPError):
            body = client.key.hidden_in(json.dumps(error.body, default=str))
            status = 200 if error.in_stream and error.status_code >= 500 else error.status_code
            rejected = Rejected(client.place, status, body, error.headers or {}, client.names)
            return try_again(rejected) if status == 401 and client.key.renew(key) else rejected
        if untrusted := [it for it in causes if isinstance(it, ssl.SSLCertVerificationError)]:
            return client.names.untrusted(client.place, untrusted[0].verify_message)
        if any("Proxy" in type(it).__name__ and "407" in str(it) for it in causes):
            return proxy_refusal(407)
        if isinstance(error, (faults.ModelAuthenticationError, *client.faults)):
            return client.names.error("unauthorized", said, free=True)
        if isinstance(error, faults.UserError):
            return client.names.error("bad_request", said, free=True)
        if any(type(it).__name__ in ("ConnectError", "EndpointConnectionError") for it in causes):
            return client.names.error("unreachable", f"cannot connect to {client.place}: {said}")
        broke = isinstance(error, faults.ModelConnectionError)
        return client.names.error("transport" if broke else "upstream_error", said)


async def _streamed(
    request: dict[str, Any], heard: OnProgress | None, begun: Begun
) -> ModelResponse:
    async with model_request_stream(**request) as events:
        async for event in events:
            if begun:
                begun()
            if heard and isinstance(event, PartDeltaEvent):
                heard(len(getattr(event.delta, "content_delta", None) or ""))
        return events.get()
