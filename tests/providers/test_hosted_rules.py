"""Caches, thinking and schemas, under OpenAI's and Anthropic's rules in the simulator."""

import json

import pytest

from concilio import Engine
from tests.support.workloads import one_step

MODELS = ["openai:sim", "anthropic:sim"]
SOURCE = {"survey": "plan cost " * 8000}


@pytest.fixture(autouse=True)
def priced(home):
    prices = "prices.sim = {input = 3, output = 15, cached = 0.3, cache_write = 3.75}"
    (home / "concilio.toml").write_text(
        f"[endpoints.openai]\n{prices}\n[endpoints.anthropic]\n{prices}\n"
    )


@pytest.mark.parametrize("model", MODELS)
async def test_three_agreeing_seats_pay_for_at_most_three_plain_prompts(sim, model):
    server = sim("--positions", "a", "--latency-ms", 20)
    async with Engine(model=model) as engine:
        prepared = await engine.prepare(one_step(num_agents=3), sources=SOURCE)
        expected, record = engine.estimate(prepared).total.cost, await engine.start(prepared)

    calls = server.calls()
    paid = sum(
        it["prompt_tokens"] - 0.9 * it["cached_tokens"] + 0.25 * it["written_tokens"]
        for it in calls
    )
    assert record.steps[0].agreement == "unanimous" and len(calls) > 6
    assert paid <= 3 * 20_000
    assert expected.low <= record.usage.cost <= expected.high


@pytest.mark.parametrize("model", [*MODELS, "vllm:sim"])
async def test_a_model_that_needs_6000_tokens_wastes_at_most_a_call_a_seat(sim, home, model):
    sim("--thinking", 6000, "--positions", "a", "--tokens", 100)
    price = "[endpoints.vllm]\nprices.sim = {input = 3, output = 15}"
    (home / "concilio.toml").write_text((home / "concilio.toml").read_text() + price)
    async with Engine(model=model) as engine:
        record = await engine.ask("Which?", budget=1)

    assert record.status == "completed", record.reason
    assert sum(bool(call.failure) for call in record.calls) <= (3 if model == "vllm:sim" else 0)


@pytest.mark.parametrize(("model", "stream"), [("openai:sim", False), ("anthropic:sim", True)])
async def test_a_long_silence_after_quick_drafts_is_no_stall(sim, monkeypatch, model, stream):
    monkeypatch.setattr("concilio.engine.calls.deadline.STALL_FLOOR", 0.1)
    sim("--thinking", 1000, "--think-ms", 1, "--think-from", 2, "--tokens", 30)
    async with Engine(model=model, stream=stream) as engine:
        record = await engine.ask("Which?", seats=2, rounds=0)

    assert record.status == "completed" and not any(call.failure for call in record.calls)


async def test_effort_and_a_contracts_schema_both_reach_anthropic(sim, home):
    sim("--tokens", 30)
    (home / "concilio.toml").write_text('[endpoints.anthropic]\nextra.output_config.effort = "low"')
    contract = {"allowed_values": {"severity": ["low", "high"]}, "required_fields": ["severity"]}
    async with Engine(model="anthropic:sim") as engine:
        record = await engine.run(one_step(num_agents=2, output_contract=contract))

    assert record.status == "completed" and not any(call.failure for call in record.calls)
    for call in record.calls:
        assert json.loads(call.sent)["output_config"].keys() == {"effort", "format"}


async def test_a_judge_can_think_harder_than_the_seats(sim, home):
    sim("--tokens", 30)
    (home / "concilio.toml").write_text('[endpoints.openai]\neffort = "low"')
    async with Engine(model="openai:sim", judge="openai:sim@high") as engine:
        record = await engine.ask("Which?", seats=2)

    efforts = {call.phase: json.loads(call.sent)["reasoning_effort"] for call in record.calls}
    assert (efforts["draft"], efforts["compare"]) == ("low", "high")


async def test_the_first_check_leaves_room_for_a_thinking_budget(sim, home):
    sim("--tokens", 30)
    thinking = 'extra.thinking = {type = "enabled", budget_tokens = 30000}'
    (home / "concilio.toml").write_text(f"[endpoints.anthropic]\n{thinking}")
    async with Engine(model=["anthropic:sim", "vllm:sim"]) as engine:
        record = await engine.ask("Which?")

    assert record.calls[0].phase == "check" and not any(call.failure for call in record.calls)
