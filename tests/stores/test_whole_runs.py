"""Each database under real runs and real processes."""

import asyncio
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from concilio import Engine
from concilio.errors import Conflict
from concilio.journal.values import Calibration
from concilio.testing import Scripted
from tests.stores.batches import queued
from tests.support.command import concilio, concilio_json, launch
from tests.support.servers import eventually
from tests.support.workloads import gated

DIES = """
import asyncio, os, sys
from concilio.api.wiring import open_store
from tests.stores.batches import event

async def main(place, run, progress):
    store = open_store(place)
    claim, stored = await store.claim(run)
    await store.append(claim, event(len(stored.bodies) + 1, *progress.split()))
    os._exit(0)

asyncio.run(main(*sys.argv[1:]))
"""


def brief(place):
    """The same store, where a driver's death shows within seconds."""
    return f"{place}?lease=2" if "://" in place else place


async def test_a_nul_is_kept_and_a_lone_surrogate_is_replaced(place):
    async with Engine(model=Scripted("nul \0 half \ud83d end")) as engine:
        run = await engine.ask("Why?", seats=1, inputs={"note": "in\0put \udc00"})
        record = await engine.record(run.id)

    assert record.text == "nul \0 half \ufffd end"
    assert record.inputs == {"note": "in\0put \ufffd"}
    concilio("verify", record.id)


async def test_of_an_approval_and_a_rejection_at_once_one_wins_and_the_other_is_told(place):
    async with Engine(model="noop") as here, Engine(model="noop") as there:
        run = (await here.run(gated())).id

        results = await asyncio.gather(
            here.approve(run, "Fine.", by="ana", queue=True),
            there.approve(run, "Agreed.", by="ben", queue=True),
            there.reject(run, "No.", by="eva", queue=True),
            return_exceptions=True,
        )

        [question] = (await here.record(run)).questions
    refused = [str(result) for result in results if isinstance(result, Conflict)]
    assert len(refused) == 2
    assert all(said.startswith(f"{question.decision.by.name} already") for said in refused)


def test_processes_that_start_at_once_on_an_empty_store_all_finish(place):
    asking = [launch("ask", f"Question {n}?", "--model", "noop", "--json") for n in range(4)]

    records = [json.loads(process.communicate()[0]) for process in asking]

    assert [record["status"] for record in records] == ["completed"] * 4
    assert {row["id"] for row in concilio_json("list")} == {record["id"] for record in records}


def test_a_killed_process_shows_as_interrupted_and_its_run_can_be_resumed(place, sim, monkeypatch):
    monkeypatch.setenv("CONCILIO_STORE", brief(place))
    slow = sim("--latency-ms", 600_000)
    with launch("ask", "Which battery?", "--model", "vllm:sim") as process:
        eventually(slow.calls)
        process.send_signal(signal.SIGKILL)

    eventually(lambda: concilio_json("list", "--status", "interrupted"))

    assert concilio_json("resume", "last", "--model", "noop")["status"] == "completed"


async def test_deaths_are_counted_until_the_run_gets_further(opened, place):
    store = opened(brief(place))
    run = await queued(store)
    counted = []
    for progress in ("", "", "a-new-text"):
        command = [sys.executable, "-c", DIES, brief(place), run, progress]
        subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
        while (driver_status := await store.driver_status(run)).driven:
            await asyncio.sleep(0.05)
        counted.append(driver_status.crashes)

    assert counted == [1, 2, 1]


@pytest.mark.parametrize("judge", ["vllm:gemma", "odd\0name"])
async def test_the_latest_calibration_of_a_judge_is_the_one_given(store, judge):
    def result(accuracy):
        exam = {"method": "pairwise", "exam": "pairs.jsonl", "pairs": 50, "ties": 0, "at": 0}
        return Calibration(judge=judge, accuracy=accuracy, low=0.5, high=0.9, **exam)

    await store.calibrated(result(0.6))
    await store.calibrated(result(0.8))

    assert await store.calibrations([judge, "another"]) == [result(0.8)]
    assert await store.calibrations([]) == []
