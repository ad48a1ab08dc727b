import asyncio
import random
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from concilio import Engine, StoreError
from concilio.stores.sql import SqlStore
from concilio.stores.sqlite import Sqlite
from concilio.testing import Scripted
from tests.support.command import COMMAND, concilio, concilio_json, launch
from tests.support.crashes import kill_and_resume
from tests.support.servers import eventually
from tests.support.workloads import DRONE, DRONE_ARGUMENTS, one_step


@pytest.mark.parametrize("seed", range(3))
def test_a_run_killed_at_any_moment_resumes_and_repeats_no_stored_call(sim, seed):
    server = sim("--latency-ms", 60, "--tokens", 20)
    crash = kill_and_resume(server, after_calls=random.Random(seed).randint(1, 40))

    assert (crash.status_after_the_kill, crash.final_status) == ("interrupted", "completed")
    assert crash.repeated == 0


def test_resuming_uses_the_stored_definition_and_not_the_edited_file(sim, tmp_path):
    server = sim("--tokens", 20)
    (path := tmp_path / "drone.yaml").write_text(DRONE.read_text())
    concilio("run", path, *DRONE_ARGUMENTS[1:], "--model", "vllm:sim", "--max-calls", 5, status=3)
    path.write_text(DRONE.read_text().replace("You lead", "EDITED"))
    concilio("resume", "last", "--max-calls", 60)

    assert not any("EDITED" in call["prompt"] for call in server.calls())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_cleanly_and_says_how_to_go_on(sim, number):
    server = sim("--faults", "stall=1")
    with launch("ask", "Why?", "--model", "vllm:sim") as process:
        eventually(lambda: server.stats()["calls"] == 3)
        assert concilio_json("show", "last")["status"] == "running"
        assert "already being driven" in concilio("resume", "last", status=1).stderr
        process.send_signal(number)
        out, err = process.communicate()

    assert process.returncode == 130 and "concilio resume" in out and "Traceback" not in err
    assert concilio_json("show", "last")["stops"][0]["status"] == "interrupted"
    assert concilio_json("resume", "last", "--model", "noop")["status"] == "completed"


def test_cancel_stops_a_run_in_another_process(sim):
    server = sim("--faults", "stall=1")
    with launch("ask", "Why?", "--model", "vllm:sim") as process:
        eventually(lambda: server.stats()["calls"])
        concilio("cancel", "last", "--reason", "Wrong question.")
        out, _ = process.communicate()

    assert process.returncode == 1 and "cancelled: Wrong question." in out


def test_a_full_disk_gives_a_clear_error_and_a_run_that_resumes(sim):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000,) * 2)

    sim()
    command = [*COMMAND, "run", *DRONE_ARGUMENTS, "--model", "vllm:sim"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=small_disk)

    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "disk has space" in done.stderr and "concilio resume" in done.stderr
    assert concilio_json("resume", "last")["status"] == "completed"


async def test_a_locked_database_gives_a_clear_error_and_a_run_that_resumes(home):
    with closing(sqlite3.connect(home / "runs.db", isolation_level=None)) as other:

        def draft(_prompt):
            other.execute("BEGIN IMMEDIATE")
            return "Use LiPo."

        async with Engine(store=SqlStore(Sqlite(home / "runs.db", lock_wait=0.1))) as engine:
            with pytest.raises(
                StoreError, match=r"(?s)locked.*Close that program.*concilio resume"
            ):
                await engine.run(one_step(), model=Scripted(draft))
            other.rollback()
            while (await engine.record("last")).status != "interrupted":
                await asyncio.sleep(0.05)

            assert (await engine.resume("last", model="noop")).status == "completed"
