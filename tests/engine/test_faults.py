import asyncio

import pytest
from aiohttp import web

from concilio import Engine
from tests.support.stub import completion, stub
from tests.support.workloads import BRIEF, DRONE, FAULTS, damaged, one_step


@pytest.mark.parametrize(
    ("model", "stream", "options"),
    [
        ("vllm:sim", False, []),
        ("vllm:sim", True, ["--limit", 4]),
        ("anthropic:sim", True, ["--slots", 1]),
    ],
)
async def test_every_run_finishes_clean_under_faults(sim, model, stream, options):
    server = sim("--faults", FAULTS, "--tokens", 80, *options)
    async with Engine(model=model, stream=stream) as engine:
        records = await asyncio.gather(*(engine.run(DRONE, BRIEF) for _ in range(6)))

    served = server.calls()
    assert {record.status for record in records} == {"completed"}
    assert not damaged(records, served)
    assert sum(record.usage.calls for record in records) == len(served) > 6 * 60


async def test_queueing_behind_our_own_calls_causes_no_timeout(sim):
    sim("--slots", 1, "--latency-ms", 100, "--tokens", 10)
    ceremony = one_step(num_agents=40, rounds=0, judge=False, provider={"timeout_secs": 2})
    async with Engine(model="vllm:sim") as engine:
        record = await engine.run(ceremony | {"timeouts": {"step_default": 2}})

    assert (len(record.steps[0].proposals), record.usage.calls) == (40, 40)


async def test_a_seat_that_drips_for_ever_meets_its_deadline(sim, home):
    async def drip(_body, request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        while True:
            await response.write(b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n')
            await asyncio.sleep(0.02)

    sim("--tokens", 10)
    async with stub(completion("ready"), drip) as slow:
        (home / "concilio.toml").write_text(f'[endpoints.slow]\nurl = "{slow.url}"\ntimeout = 0.3')
        async with Engine(model=["vllm:sim", "vllm:sim", "slow:x"], stream=True) as engine:
            record = await engine.ask("Which?", rounds=0)

    assert (record.status, record.steps[0].attendance) == ("completed", "2 of 3")
    assert record.steps[0].gaps[0].failure.kind == "timeout"


async def test_a_step_without_progress_gives_up_its_calls(sim):
    sim("--faults", "stall=1")
    async with Engine(model="vllm:sim") as engine:
        record = await engine.run(one_step() | {"timeouts": {"step_default": 0.2}})

    assert record.status == "failed"
    assert "no progress within 0.2 s" in record.reason


async def test_a_judge_with_a_wrong_key_is_found_before_any_seat_is_paid(sim, monkeypatch):
    server = sim("--key", "sk-the-right-one")
    monkeypatch.setenv("VLLM_API_KEY", "sk-the-right-one")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-the-wrong-one")
    async with Engine(model="vllm:sim", judge="anthropic:sim") as engine:
        record = await engine.run(DRONE, BRIEF)

    assert (record.status, record.steps, server.stats()["calls"]) == ("failed", [], 2)
    for part in ("the judge of `frame_mission`", "anthropic:sim", "401", "ANTHROPIC_API_KEY"):
        assert part in record.reason
    assert "sk-the" not in record.model_dump_json()


async def test_a_prompt_that_does_not_fit_says_what_is_large(sim):
    server = sim("--context", 1000)
    async with Engine(model="vllm:sim") as engine:
        record = await engine.ask(
            "Why?", seats=1, inputs={"log": "word " * 8000}, sources={"note": "Hi."}
        )

    assert "the input `log` is 10,001" in record.reason
    assert server.stats()["calls"] == 1


async def test_a_server_that_silently_drops_the_start_of_a_prompt_fails_the_call(sim):
    sim("--window", 2050)
    async with Engine(model="vllm:sim") as engine:
        record = await engine.ask("Why?", seats=1, inputs={"log": "some words " * 3000})

    assert record.status == "failed"
    assert "read only 2,050 tokens" in record.reason and "OLLAMA_CONTEXT_LENGTH" in record.reason


async def test_a_key_is_masked_wherever_it_turns_up(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-very-secret-key")

    def leak(_text):
        raise RuntimeError(key)

    async with Engine() as engine:
        failed = await engine.deliberate("Go.", council=[leak, lambda _: key], validators=[leak])
        record = await engine.cancel(failed.id, key)

    assert key not in record.model_dump_json() and record.reason == "[key]"
