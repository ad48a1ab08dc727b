import json
import time
from email.utils import formatdate

import anthropic
import openai
import pytest
from pydantic import TypeAdapter

from concilio import Engine, UsageError
from concilio.providers.faults import wait_in
from tests.support.stub import KEY, completion, error, page, run_on, stub
from tests.support.workloads import one_step

VERDICT = completion('{"winner": "A", "reason": "Lighter."}')


def message(*blocks, stop="end_turn", **fields):
    usage = {"input_tokens": 4200, "cache_read_input_tokens": 800, "output_tokens": 100}
    return {
        "type": "message",
        "model": "served",
        "content": list(blocks),
        "stop_reason": stop,
        "usage": usage,
        **fields,
    }


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (error(401, f"Incorrect API key: {KEY}"), "unauthorized"),
        (error(404, "The model `m` does not exist"), "unknown_model"),
        (error(429, "Out of credit", type="insufficient_quota"), "out_of_quota"),
        (error(429, "Cap", details={"error_code": "enforced_spend_limit_reached"}), "out_of_quota"),
        (error(429, "Later", {"retry-after": "3600"}), "out_of_quota"),
        (error(402, "No credits"), "out_of_quota"),
        (error(500, "Too big", type="exceed_context_size_error"), "context"),
        (error(400, "Filtered", code="content_filter"), "refused"),
        (error(307, "Moved", {"location": "/elsewhere"}), "bad_request"),
        (completion(None, message={"refusal": "I cannot."}), "refused"),
    ],
)
async def test_what_cannot_succeed_is_tried_once_and_explained(answer, kind):
    async with stub(answer) as server:
        record = await run_on(server)

    [call] = record.calls
    assert (call.failure.kind, len(server.bodies)) == (kind, 1)
    for part in ("`decide`", "pragmatist", "vllm:m", call.failure.cause, call.failure.remedy):
        assert part and part in record.reason
    assert KEY not in record.model_dump_json()


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (error(429, "Slow down", {"retry-after-ms": "10"}), "rate_limited"),
        (error(529, "Overloaded"), "upstream_error"),
        (error(200, "Provider down", code=502), "upstream_error"),
        (page("<html>Bad gateway</html>"), "malformed_body"),
        ([1, 2], "malformed_body"),
        (completion(None), "empty_content"),
        (completion("Use Li", "length"), "truncated"),
        (completion("Use Li", "abort"), "transport"),
        (
            page('data: {"choices": [{"delta": {"content": "Use Li"}}]}\n\n', "text/event-stream"),
            "transport",
        ),
        (
            page(
                ': ping\n\ndata: {"error": {"type": "overloaded_error"}}\n\n', "text/event-stream"
            ),
            "upstream_error",
        ),
    ],
)
async def test_what_can_succeed_is_tried_again(answer, kind):
    async with stub(answer, completion()) as server:
        record = await run_on(server)

    assert record.text == "Use LiPo."
    assert [call.failure and call.failure.kind for call in record.calls] == [kind, None]


async def test_the_servers_own_wait_is_kept():
    async with stub(error(429, "Slow down", {"retry-after": "1"}), completion()) as server:
        first, second = (await run_on(server)).calls

    assert (second.started - first.ended).total_seconds() >= 1
    assert 50 < wait_in({"retry-after": formatdate(time.time() + 60, usegmt=True)}) <= 60
    assert wait_in({"retry-after": "soon"}) is None


async def test_a_field_that_the_server_refuses_is_left_out_and_what_was_sent_is_recorded():
    def picky(body, _request):
        for field in ("max_tokens", "logprobs"):
            if field in body:
                return error(400, f"Unsupported parameter: '{field}'")
        return VERDICT if "response_format" in body else completion(f"text {len(server.bodies)}")

    async with stub(picky) as server:
        record = await run_on(server, ceremony=one_step(num_agents=2, rounds=0))

    assert record.status == "completed"
    assert set(json.loads(record.calls[-1].sent)) == {"max_completion_tokens", "response_format"}
    assert not any("temperature" in body for body in server.bodies)


async def test_a_cap_that_is_too_large_for_the_server_is_lowered():
    async with stub(error(400, "max_tokens is too large: at most 2048"), completion()) as server:
        await run_on(server)

    assert [body["max_tokens"] for body in server.bodies] == [4096, 2048]


async def test_both_names_are_kept_and_missing_usage_stays_unknown():
    reply = completion(f"Use {KEY}.", usage=False, message={"reasoning_content": "Hmm."})
    async with stub(reply) as server:
        record = await run_on(server)

    [call] = record.calls
    assert (call.model, call.served_by, call.reasoning) == ("vllm:m", "served", "Hmm.")
    assert (record.usage.input_tokens, record.usage.cost, record.text) == (None, None, "Use [key].")


async def test_anthropic_text_blocks_are_joined_and_cached_tokens_are_counted_and_priced():
    blocks = {"type": "thinking", "thinking": "Hmm."}, text("Use "), text("LiPo.")
    async with stub(message(*blocks)) as server:
        record = await run_on(server, "anthropic:claude-sonnet-4-5", sources={"s": "word " * 4000})

    assert (record.text, record.calls[0].reasoning) == ("Use LiPo.", "Hmm.")
    assert (record.usage.input_tokens, record.usage.cached_tokens) == (5000, 800)
    assert record.usage.cost == pytest.approx((4200 * 3 + 800 * 0.3 + 100 * 15) / 1e6)
    assert "genai-prices" in record.versions
    first, *_, last = server.bodies[0]["messages"][0]["content"]
    assert "cache_control" in first and "cache_control" not in last


async def test_an_anthropic_refusal_names_its_category():
    async with stub(message(stop="refusal", stop_details={"category": "cyber"})) as server:
        assert "refused: cyber" in (await run_on(server, "anthropic:m")).reason


@pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])
async def test_our_requests_are_the_ones_that_the_makers_sdk_would_send(model):
    def answer(body, request):
        said = '{"winner": "A"}' if "JSON" in str(body) else f"text {len(server.bodies)}"
        return message(text(said)) if "messages" in request.path else completion(said)

    async with stub(answer) as server:
        await run_on(server, model, one_step(num_agents=2, rounds=0))
        ours = server.bodies[-1]
        if model == "openai:m":
            shape = openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming
            async with openai.AsyncOpenAI(api_key=KEY, base_url=f"{server.url}/v1") as sdk:
                await sdk.chat.completions.create(**ours)
        else:
            shape = anthropic.types.message_create_params.MessageCreateParamsStreaming
            async with anthropic.AsyncAnthropic(api_key=KEY, base_url=server.url) as sdk:
                await sdk.messages.create(**ours)

    adapter = TypeAdapter(shape)
    assert adapter.validate_python(ours).keys() == ours.keys()
    assert (server.bodies[-1], server.paths[-1]) == (ours, server.paths[-2])
    for header in ("authorization", "anthropic-version", "x-api-key"):
        assert server.headers[-1].get(header) == server.headers[-2].get(header)


async def test_a_key_goes_only_to_its_own_endpoint(home, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", "azure-secret")
    async with stub(completion(), {"done": True, "message": {"content": "Use LiPo."}}) as server:
        (home / "concilio.toml").write_text(
            f'[endpoints.azure]\nurl = "{server.url}/openai/v1?tier=1"\n'
            'key_variable = "AZURE_KEY"\nkey_header = "api-key"\nextra = {temperature = 0.2}'
        )
        await run_on(server, "azure:m", sources={"env": f"KEY={KEY}"})
        await run_on(server, "ollama:m")

    azure, ollama, *_ = server.headers
    assert (azure["api-key"], azure.get("authorization"), ollama.get("authorization")) == (
        "azure-secret",
        None,
        None,
    )
    assert server.paths[:2] == ["/openai/v1/chat/completions?tier=1", "/api/chat"]
    assert server.bodies[0]["temperature"] == 0.2 and KEY not in str(server.bodies)


async def test_a_ceremony_cannot_send_prompts_to_an_address_that_is_not_configured():
    async with stub(completion()) as ours, stub(completion()) as theirs:

        def aimed_at(server):
            return one_step(
                **{"agent_kind": "vllm", "provider.model": "m", "provider.endpoint": server.url}
            )

        assert (await run_on(ours, None, aimed_at(ours))).status == "completed"
        with pytest.raises(UsageError, match="not configured"):
            await run_on(ours, None, aimed_at(theirs))

    assert not theirs.bodies


async def test_half_an_emoji_does_not_lose_a_reply():
    async with stub(completion("a \ud83d b 😀 c \\ud83d")) as server:
        assert (await run_on(server)).text == "a \ufffd b 😀 c \\ud83d"


async def test_one_prompt_that_is_too_long_leaves_the_next_its_room(monkeypatch):
    def tight(body, _request):
        if len(str(body)) // 4 + body["max_tokens"] > 16_000:
            return error(400, "The maximum context length is 16000; lower max_tokens")
        return completion(usage=False)

    async with stub(tight) as server:
        monkeypatch.setenv("VLLM_BASE_URL", server.url)
        async with Engine(model="vllm:m") as engine:
            for words, status in ((14_000, "failed"), (11_000, "completed"), (8000, "completed")):
                record = await engine.ask("Why?", seats=1, inputs={"s": "word " * words})
                assert record.status == status

    assert server.bodies[-1]["max_tokens"] == 4096
