"""Which endpoints are ready, and what one cheap call shows of a model."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from concilio.api.wiring import Wiring
from concilio.ceremony.casting import provider_of
from concilio.ceremony.steps import DeliberateConfig
from concilio.engine.calls.retry import ATTEMPTS
from concilio.errors import ConcilioError
from concilio.ports import Deployment, OnProgress, ProviderError, Reply
from concilio.prompts.deliberation import Prompts, with_schema_in_words
from concilio.prompts.prompt import Prompt
from concilio.prompts.reasoning import split_reasoning
from concilio.prompts.replies import ReplyText, read_comparison
from concilio.providers.table import PROTOCOLS
from concilio.settings import RESERVED
from concilio.text.json_values import Unreadable
from concilio.text.secrets import masked_in_error
from concilio.values import CompactModel, Tokens
lazy from concilio.providers.chat_wire import ModelDetails, ModelList

PROBE_TOKENS = 4096
SAMPLE = 1000
"""Tokens, few enough that no price for long prompts applies."""


class EndpointStatus(CompactModel):
    name: str
    place: str
    """Its address or its program."""
    lacks: str | None
    fix: str | None
    signs_in: bool
    """It uses this machine's own credentials, which only a call can check."""


class ModelReport(CompactModel):
    model: str
    served_by: str | None
    seconds: float
    judges: bool
    """Its verdict on a plain pair of answers was readable, and right."""
    schemas: bool
    """Its server was given the reply's schema, and took it."""
    logprobs: bool
    streams: bool
    thinks: bool
    tokens: Tokens | None
    cost: float | None
    context: int | None
    prices: dict[str, float] | None
    """US dollars for a million tokens of `input`, of `cached` input and of `output`."""


def endpoint_statuses(wiring: Wiring) -> list[EndpointStatus]:
    """Nothing is contacted."""
    statuses = []
    for name in wiring.settings.endpoint_names:
        endpoint = wiring.settings.endpoint(name)
        lacks, fix = wiring.endpoints.lacks(name) or (None, None)
        place = endpoint.command[0] if endpoint.command else (endpoint.url or "").partition("?")[0]
        signs_in = wiring.settings.signs_in(name)
        statuses.append(
            EndpointStatus(name=name, place=place, lacks=lacks, fix=fix, signs_in=signs_in)
        )
    return statuses


async def probe(wiring: Wiring, name: str) -> ModelReport:
    deployment = await wiring.deploy(name, {})
    prompt = Prompts(DeliberateConfig(prompt="What is 2 + 2?"), fast=True).compare("5", "4")
    prompt = replace(prompt, max_tokens=max(PROBE_TOKENS, deployment.least_cap))
    prompt = with_schema_in_words(prompt) if deployment.schemas == "in_words" else prompt
    heard, began = list[int](), time.monotonic()
    try:
        reply = await asyncio.wait_for(_ask(deployment, prompt, heard.append), deployment.timeout)
    except TimeoutError:
        raise ConcilioError(f"`{name}` gave no reply within {deployment.timeout:g} s") from None
    except ProviderError as error:
        cause = masked_in_error(error.failure.cause, wiring.settings.keys)
        raise ConcilioError(f"`{name}`: {cause}", error.failure.remedy) from None
    seconds, price = time.monotonic() - began, deployment.price
    text, inline = split_reasoning(reply.text)
    judges = False
    with suppress(Unreadable):
        judges = read_comparison(ReplyText(text)).value == 0
    samples = {
        "input": Tokens(input=SAMPLE, output=0),
        "cached": Tokens(input=SAMPLE, output=0, cached=SAMPLE),
        "output": Tokens(input=0, output=SAMPLE),
    }
    prices = price and {of: round(price(it) * 1e6 / SAMPLE, 6) for of, it in samples.items()}
    return ModelReport(
        model=name,
        served_by=reply.served_by,
        seconds=round(seconds, 2),
        judges=judges,
        schemas="winner" in (reply.sent or ""),
        logprobs=bool(reply.odds),
        streams='"stream":true' in (reply.sent or "").replace(" ", ""),
        thinks=bool(reply.reasoning or reply.reasoning_tokens or inline),
        tokens=reply.tokens,
        cost=price(reply.tokens) if price and reply.tokens else None,
        context=deployment.context or await _served_context(wiring, name),
        prices=prices or None,
    )


async def _ask(deployment: Deployment, prompt: Prompt, heard: OnProgress) -> Reply:
    """A request that is turned down for one of its fields costs nothing, and is sent without it."""
    for _ in range(ATTEMPTS["unsupported"] - 1):
        try:
            return await deployment.model.ask(prompt, heard)
        except ProviderError as error:
            if error.failure.kind != "unsupported":
                raise
    return await deployment.model.ask(prompt, heard)


async def _served_context(wiring: Wiring, name: str) -> int | None:
    if provider_of(name) in RESERVED:
        return None
    provider, model, endpoint = wiring.endpoints.parse(name)
    if endpoint.command or PROTOCOLS[endpoint.protocol].package:
        return None
    http = wiring.endpoints.client(provider, endpoint.protocol)
    with suppress(ProviderError, TimeoutError):
        async with asyncio.timeout(10):
            if endpoint.protocol == "ollama":
                details = await http.fetch("/api/show", {"model": model}, ModelDetails)
                return details and details.context  # type: ignore[no-any-return]
            listed = await http.fetch("models", None, ModelList)
            return listed and listed.context_of(model)  # type: ignore[no-any-return]
    return None
