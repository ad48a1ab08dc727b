import random

from concilio import Engine
from tests.audit.runs import battery, bytes_in, everything, without_quorum
from tests.support.command import concilio, concilio_json
from tests.support.workloads import BRIEF, DRONE


def listed(*arguments):
    return [run["id"] for run in concilio_json("list", *arguments)]


async def test_list_filters_and_searches(engine):
    done = await battery(engine, task="Choose a 100% Größe battery.")
    failed, looped = await without_quorum(engine), await everything()

    assert listed("--limit", 2) == [looped.id, failed.id]
    assert listed("GRÖSSE", "100%", "lipo", "--outcome", "clear") == [done.id]
    assert listed("--status", "failed", "--model", "retired", "--since", "2020-01-01") == [
        failed.id
    ]
    assert listed("--ceremony", "The name.") == [looped.id]
    assert "No run matches" in concilio("list", "b_ttery").stderr


async def test_a_large_source_is_stored_once(engine, home):
    await battery(engine)
    empty = bytes_in(home / "runs.db")
    source = random.Random(1).randbytes(2**19).hex()  # A mebibyte that deflates to just over half.

    record = await battery(engine, sources={"big": source})

    assert sum(source in record.prompt_of(call) for call in record.calls) == 11
    assert 2**19 < bytes_in(home / "runs.db") - empty < 2**20


async def test_a_drone_run_takes_under_200_kb(sim, home):
    sim()
    async with Engine(model="vllm:sim") as engine:
        await engine.run(DRONE, BRIEF)
        before = bytes_in(home / "runs.db")
        for _ in range(3):
            assert (await engine.run(DRONE, BRIEF)).status == "completed"

    assert (bytes_in(home / "runs.db") - before) / 3 < 200_000
