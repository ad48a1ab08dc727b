"""Each provider, set up by its maker's variables, against a stand-in with its rules and errors."""

import json
import os

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from concilio import Engine
from tests.support import services
from tests.support.services import AWS, aws_error, generated, google_error
from tests.support.stub import KEY, completion, error, events, run_on, stub
from tests.support.workloads import one_step

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")
CLAUDE = "bedrock:eu.anthropic.claude-sonnet-4-5-20250929-v1:0"
SERVICES = {
    "openrouter:a/b": (services.openrouter, "OPENROUTER_BASE_URL", "OPENROUTER_API_KEY"),
    "azure:ours": (services.azure, "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"),
    "openai:gpt-5-pro": (services.responses_only, "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "gemini:gemini-2.5-pro": (services.gemini, "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    "vertex:gemini-2.5-pro": (services.vertex, "GOOGLE_VERTEX_BASE_URL", "TOKEN_TO_GIVE"),
    CLAUDE: (services.bedrock, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_SECRET_ACCESS_KEY"),
    "bedrock:amazon.nova-pro-v1:0": (
        services.bedrock,
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "AWS_BEARER_TOKEN_BEDROCK",
    ),
}
GEMINI = "gemini:gemini-2.5-pro"


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@pytest.fixture
def ask(home, monkeypatch, private_key):
    """Asks a council of one model, whose service first gives these answers."""

    async def ask(model, *answers, key=KEY, seats=3, sources=(), **options):
        service, address, variable = SERVICES[model]
        async with (
            stub(*answers, service) as server,
            stub({"access_token": key, "expires_in": 3600}) as tokens,
        ):
            account = {"type": "service_account", "project_id": "ours", "client_email": "a@b.test"}
            account |= {"private_key": private_key.decode(), "token_uri": tokens.url}
            (home / "account.json").write_text(json.dumps(account))
            google = {"GOOGLE_APPLICATION_CREDENTIALS": str(home / "account.json")}
            for name, value in (AWS | google | {address: server.url, variable: key}).items():
                monkeypatch.setenv(name, value)
            async with Engine(model=model, **options) as engine:
                return await engine.ask("Which battery?", seats=seats, sources=sources), server

    return ask


@pytest.mark.parametrize("large", [False, True], ids=["plain", "streamed, with a long source"])
@pytest.mark.parametrize("model", SERVICES)
async def test_a_council_completes(ask, model, large):
    record, _ = await ask(model, stream=large, sources={"s": "word " * (4000 if large else 1)})

    assert record.status == "completed", record.reason
    assert not [call.failure for call in record.calls if call.failure]
    assert record.steps[0].comparisons and record.usage.input_tokens and record.usage.output_tokens
    assert KEY not in record.model_dump_json()


@pytest.mark.parametrize("model", SERVICES)
async def test_a_wrong_key_is_named_as_the_cause(ask, model):
    record, server = await ask(model, key="the-wrong-key-1", seats=1)

    assert [call.failure.kind for call in record.calls] == ["unauthorized"]
    assert len(server.bodies) == 1 and "the-wrong-key" not in record.model_dump_json()


DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}
DELAY = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1s"}
EXHAUSTED = 429, "RESOURCE_EXHAUSTED", "You exceeded your current quota."


@pytest.mark.parametrize(
    ("model", "answer", "kind", "told"),
    [
        (GEMINI, google_error(*EXHAUSTED, DAILY, DELAY), "out_of_quota", "day's quota"),
        (GEMINI, google_error(404, "NOT_FOUND", "models/m is not found"), "unknown_model", "name"),
        (GEMINI, generated("", "SAFETY"), "refused", "refused"),
        (CLAUDE, aws_error(403, "AccessDeniedException", "No access"), "unauthorized", "signed in"),
        (
            CLAUDE,
            aws_error(400, "ValidationException", "Input is too long for requested model."),
            "context",
            "Shorten",
        ),
        (
            CLAUDE,
            aws_error(400, "ValidationException", "The provided model identifier is invalid."),
            "unknown_model",
            "name",
        ),
        (
            "azure:ours",
            error(404, "No deployment", code="DeploymentNotFound"),
            "unknown_model",
            "name",
        ),
        ("azure:ours", error(400, "Filtered", code="content_filter"), "refused", "Reword"),
        (
            "azure:ours",
            error(400, "No", code="billing_hard_limit_reached"),
            "out_of_quota",
            "credit",
        ),
        ("openrouter:a/b", error(402, "Insufficient credits", code=402), "out_of_quota", "credit"),
        (
            "openrouter:a/b",
            error(
                400, "Provider returned error", metadata={"raw": '{"error": "prompt is too long"}'}
            ),
            "context",
            "prompt is too long",
        ),
        (
            "openrouter:a/b",
            error(413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 90000"),
            "context",
            "limit a minute",
        ),
    ],
)
async def test_what_can_never_pass_is_tried_once(ask, model, answer, kind, told):
    record, server = await ask(model, answer, seats=1)

    assert [call.failure and call.failure.kind for call in record.calls] == [kind]
    assert told in record.reason and len(server.bodies) == 1


@pytest.mark.parametrize(
    ("model", "answer", "kind"),
    [
        (GEMINI, google_error(503, "UNAVAILABLE", "The model is overloaded."), "upstream_error"),
        (GEMINI, generated("Use Li", "MAX_TOKENS"), "truncated"),
        (CLAUDE, aws_error(503, "ServiceUnavailableException", "Try again."), "upstream_error"),
        (
            CLAUDE,
            aws_error(429, "ThrottlingException", "Too many tokens, please wait."),
            "rate_limited",
        ),
        ("azure:ours", error(400, "max_tokens or model output limit was reached"), "truncated"),
        ("openrouter:a/b", completion("Use Li", "model_length"), "truncated"),
        ("openrouter:a/b", completion("Use Li", "a_new_reason"), "upstream_error"),
        (
            "openrouter:a/b",
            events(completion("Use Li", "length"), {"error": {"code": 400, "message": "Limit"}}),
            "truncated",
        ),
    ],
)
async def test_what_can_pass_is_tried_again_by_us_alone(ask, model, answer, kind):
    record, server = await ask(model, answer, seats=1)

    assert [call.failure and call.failure.kind for call in record.calls] == [kind, None]
    assert len(server.bodies) == 2


async def test_geminis_wait_is_kept_and_its_thinking_is_counted(ask):
    record, _ = await ask(GEMINI, google_error(*EXHAUSTED, DELAY), seats=1)

    first, second = record.calls
    assert (second.started - first.ended).total_seconds() >= 1 and second.tokens.output == 100


async def test_openrouters_host_is_recorded(ask):
    record, _ = await ask("openrouter:a/b", seats=1)

    assert record.calls[0].served_by == "served via DeepInfra"


async def test_azure_signs_in_with_entra_when_it_has_no_key(ask, home, monkeypatch):
    token = {"accessToken": "entra-token", "expires_on": 2**32}
    (home / "az").write_text(f"#!/bin/sh\necho '{json.dumps(token)}'")
    (home / "az").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")

    record, _ = await ask("azure:ours", key="", seats=1)

    assert record.status == "completed", record.reason


@pytest.mark.parametrize("stream", [False, True])
async def test_ollama_is_given_room_for_the_whole_prompt_and_may_not_cut_it(stream):
    async with stub(services.ollama) as server:
        fits = await run_on(server, "ollama:m", sources={"log": '{"a":1},' * 10_000}, stream=stream)
        too_long = await run_on(server, "ollama:m", sources={"log": "1,2,3\n" * 50_000})

    assert fits.status == "completed" and fits.usage.input_tokens > 80_000 / 3
    assert too_long.calls[-2].failure.kind == "context" and too_long.steps[0].reading


async def test_a_prompt_with_no_spaces_that_a_server_cut_is_noticed():
    async with stub(services.ollama) as server:
        record = await run_on(server, sources={"log": '{"a":1},' * 10_000})

    assert "read only 2,050 tokens" in record.calls[0].failure.cause and record.steps[0].reading


async def test_mistrals_thinking_is_kept_apart():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}
    async with stub(completion([thinking, {"type": "text", "text": "Use LiPo."}])) as server:
        record = await run_on(server)

    assert (record.text, record.calls[0].reasoning) == ("Use LiPo.", "Hmm.")


async def test_a_stream_with_no_finish_reason_is_whole_only_if_it_was_closed():
    delta = completion() | {"choices": [{"delta": {"content": "Use LiPo."}}]}
    async with stub(
        events(delta), events(completion("Use", None)), events(delta, "[DONE]")
    ) as server:
        record = await run_on(server, stream=True)

    assert (record.text, len(record.calls)) == ("Use LiPo.", 3)


async def test_an_expired_key_is_fetched_again_and_headers_are_sent(home, monkeypatch):
    monkeypatch.setenv("TEAM", "team-secret-7")
    fetch = ["sh", "-c", f"echo >> {home}/n; echo fetched-key-$(wc -l < {home}/n)"]
    async with stub(error(401, "fetched-key-1 has expired"), completion()) as server:
        (home / "concilio.toml").write_text(
            f'[endpoints.gate]\nurl = "{server.url}"\nkey_command = {json.dumps(fetch)}\n'
            'headers = {X-Team = "${TEAM}"}'
        )
        record = await run_on(server, "gate:m", one_step(), {"s": "team-secret-7"})

    assert [(sent["authorization"], sent["x-team"]) for sent in server.headers] == [
        (f"Bearer fetched-key-{number}", "team-secret-7") for number in (1, 2)
    ]
    assert not any(key in record.model_dump_json() for key in ("fetched-key", "team-secret"))
