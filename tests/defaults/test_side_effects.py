"""Nothing is done twice, goes on after a stop, or destroys what is stored."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from concilio import Engine
from concilio.journal.phrases import caveats
from tests.support.command import COMMAND, concilio, concilio_json
from tests.support.servers import eventually, has_ended
from tests.support.serving import serving
from tests.support.stub import error, stub
from tests.support.workloads import one_step

ACT = {"id": "act", "kind": "execute", "config": {"executor": "pay"}}
PAYING = {"steps": [*one_step()["steps"], ACT], "retry_policies": {"default": {"max_attempts": 3}}}


def wrapper(home, timeout):
    """An executor whose child would pay much later. Gives a function for that child's id."""
    command = ["sh", "-c", f"setsid sleep 120 & echo $! > {home}/child; wait"]
    table = f"[executors.pay]\ncommand = {json.dumps(command)}\ntimeout = {timeout}"
    (home / "concilio.toml").write_text(table)
    return lambda: (home / "child").exists() and (home / "child").read_text().strip()


async def test_an_executor_that_times_out_takes_its_children_with_it(home):
    child = wrapper(home, 1)
    async with Engine(model="noop") as engine:
        record = await engine.run(PAYING)

    assert record.waiting_for[0].kind == "execution"
    assert eventually(lambda: has_ended(child()), 10)


async def test_a_cancelled_run_ends_its_executor_and_says_that_it_may_have_acted(home):
    child = wrapper(home, 600)
    async with Engine(model="noop") as engine:
        running = asyncio.create_task(engine.run(PAYING))
        await asyncio.to_thread(eventually, child)
        await engine.cancel("last", "Stop.")
        record = await running

    assert "`pay` may have acted" in " ".join(caveats(record))
    assert eventually(lambda: has_ended(child()), 10)


@pytest.mark.parametrize(("status", "posts"), [(500, 1), (504, 1), (409, 1), (400, 3)])
async def test_only_a_webhooks_refusal_is_posted_again(home, status, posts):
    async with stub(error(status, "No")) as hook:
        (home / "concilio.toml").write_text(f'[executors.pay]\nurl = "{hook.url}"')
        async with Engine(model="noop") as engine:
            record = await engine.run(PAYING)

    assert (len(hook.bodies), record.status) == (posts, "waiting" if posts == 1 else "failed")


POST = "import urllib.request as r; r.urlopen({url!r}, b'{{}}', timeout=0.5)"


@pytest.mark.parametrize("kind", ["function", "program"])
@pytest.mark.parametrize(
    "answer", [error(500, "No"), lambda *_: asyncio.sleep(60)], ids=["500", "slow"]
)
async def test_an_executor_that_cannot_know_what_its_request_did_acts_once(home, kind, answer):
    async with stub(answer) as service:
        code = POST.format(url=service.url)
        command = json.dumps([sys.executable, "-c", code])
        (home / "concilio.toml").write_text(f"[executors.pay]\ncommand = {command}")
        own = {"pay": lambda _: exec(code)} if kind == "function" else {}
        async with Engine(model="noop", executors=own) as engine:
            record = await engine.run(PAYING)

    assert (len(service.bodies), record.status) == (1, "waiting")


@pytest.mark.parametrize("name", ["runs.db", "runs.db-wal", "key.pem", "concilio.toml", "link"])
def test_an_export_is_never_written_over_what_concilio_needs(home, name):
    concilio("ask", "Which?", "--model", "noop")
    (home / "link").symlink_to("runs.db")

    done = concilio("export", "last", "--format", "json", "--output", home / name, status=2)

    assert "destroyed" in done.stderr
    concilio("verify", "last")


NOTEBOOK = """
import asyncio, sys, concilio

async def cell():
    concilio.ask("Which?", model="vllm:sim")

try:
    asyncio.new_event_loop().run_until_complete(cell())
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_ctrl_c_in_a_notebook_stops_the_run(sim):
    server = sim("--latency-ms", 1500)
    with subprocess.Popen([sys.executable, "-c", NOTEBOOK]) as kernel:
        eventually(lambda: len(server.calls()) == 3)
        kernel.send_signal(signal.SIGINT)

    assert (kernel.returncode, len(server.calls())) == (130, 3)
    assert concilio_json("show", "last")["status"] == "interrupted"


@pytest.fixture
def backup(home, tmp_path):
    concilio("ask", "Which?", "--model", "noop")
    (folder := tmp_path / "backup").mkdir()
    with closing(sqlite3.connect(home / "runs.db")) as db:
        db.execute("VACUUM INTO ?", [str(folder / "runs.db")])
    return folder / "runs.db"


def test_a_reader_does_not_lock_a_restored_store(backup, monkeypatch):
    monkeypatch.setenv("CONCILIO_STORE", str(backup))
    concilio("verify", "last")
    with closing(sqlite3.connect(backup, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM runs").fetchall()

        concilio("ask", "Which?", "--model", "noop")


def test_a_store_in_a_read_only_folder_can_be_read(backup, monkeypatch):
    monkeypatch.setenv("CONCILIO_STORE", str(backup))
    concilio("ask", "Which?", "--model", "noop")
    backup.chmod(0o444)
    backup.parent.chmod(0o555)
    # Root writes anywhere, unless it gives that power up.
    plain = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def status(*arguments):
        return subprocess.run([*plain, *COMMAND, *arguments], capture_output=True).returncode

    try:
        assert [status("list"), status("show", "last"), status("verify", "last")] == [0, 0, 0]
        assert status("ask", "Which?", "--model", "noop") == 1
    finally:
        backup.parent.chmod(0o755)


def test_a_run_that_was_just_submitted_never_shows_as_interrupted():
    with serving("--model", "noop") as server:
        seen = set()
        for _ in range(60):
            run = server.start(one_step())
            while (status := server.record(run)["status"]) != "completed":
                seen.add(status)

    assert seen <= {"running"}
