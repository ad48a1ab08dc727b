import asyncio
import json
import sys

import pytest

from concilio import Engine, UsageError
from concilio.testing import Scripted
from tests.support.stub import error, stub
from tests.support.workloads import one_step

TEXT = "Use LiPo; $(touch pwned) `id`"
CEREMONY = {
    "steps": [
        *one_step()["steps"],
        {"id": "act", "kind": "execute", "config": {"executor": "ship"}},
    ]
}


async def run_with(home, table):
    (home / "concilio.toml").write_text(f"[executors.ship]\n{table}")
    async with Engine(model=Scripted(TEXT)) as engine:
        return await engine.run(CEREMONY)


async def test_a_command_gets_the_result_as_input_and_no_model_key(home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-secret")
    shown = "input(), env['CONCILIO_IDEMPOTENCY_KEY'], 'OPENAI_API_KEY' in env"
    script = f"from os import environ as env; print({shown})"
    record = await run_with(home, f"command = {json.dumps([sys.executable, '-c', script])}")

    assert record.steps[1].text == f"{TEXT} {record.id}-2 False"
    assert record.text == TEXT


async def test_a_command_that_fails_fails_the_step_with_its_message(home):
    command = [sys.executable, "-c", "raise SystemExit('no such queue')"]
    record = await run_with(home, f"command = {json.dumps(command)}")

    assert "exit status 1: no such queue" in record.reason


async def test_a_webhook_is_retried_under_the_same_idempotency_key(home):
    async with stub(error(429, "busy"), {"ticket": 7}) as hook:
        failed = await run_with(home, f'url = "{hook.url}"')
        async with Engine() as engine:
            done = await engine.resume(failed.id, model="noop")

    assert (failed.status, done.steps[1].text) == ("failed", '{"ticket": 7}')
    assert len({headers["idempotency-key"] for headers in hook.headers}) == 1
    assert [body["text"] for body in hook.bodies] == [TEXT, TEXT]


async def test_a_python_executor_can_be_named_in_the_settings(home):
    record = await run_with(home, 'python = "dataclasses:asdict"')

    assert json.loads(record.steps[1].text)["step"] == "act"


@pytest.mark.parametrize("took_effect", [True, False])
async def test_after_a_crash_in_mid_execution_a_person_says_what_happened(took_effect):
    jobs = []

    async def ship(job):
        jobs.append(job)
        await asyncio.sleep(600 if len(jobs) == 1 else 0)

    async with Engine(model="noop", executors={"ship": ship}) as engine:
        running = asyncio.create_task(engine.run(CEREMONY))
        while not jobs:
            await asyncio.sleep(0.01)
        running.cancel()
        await asyncio.wait([running])
        waiting = await engine.resume("last")
        assert (waiting.waiting_for[0].kind, len(jobs)) == ("execution", 1)
        record = await (engine.approve if took_effect else engine.reject)("last", "I looked.")
        assert (record.status, len(jobs)) == ("completed" if took_effect else "failed", 1)
        if not took_effect:
            assert ((await engine.resume("last")).status, len(jobs)) == ("completed", 2)


async def test_an_executor_that_is_not_configured_is_refused_before_any_call(engine):
    model = Scripted(TEXT)
    with pytest.raises(UsageError, match="`ship` is not configured"):
        await engine.run(CEREMONY, model=model)

    assert not model.prompts
