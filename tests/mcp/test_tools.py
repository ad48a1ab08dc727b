"""`concilio mcp`, driven by the official client over standard input and output."""

import os
import re
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from concilio import Engine
from concilio.hosting.admission import Admission
from concilio.hosting.dispatch import InProcess
from concilio.mcp import tools
from concilio.mcp.runs import LONGEST_WAIT, Runs
from tests.support.command import COMMAND, concilio
from tests.support.workloads import gated, one_step


class Assistant:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content or result.content[0].text

    async def refused(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text

    async def settled(self, run):
        while (progress := await self("wait", run=run))["status"] in ("running", "interrupted"):
            pass
        return progress


@asynccontextmanager
async def assistant(*arguments, model="vllm:sim", **options):
    command, *rest = [*COMMAND, "mcp", "--model", model, *map(str, arguments)]
    server = StdioServerParameters(command=command, args=rest, env=dict(os.environ))
    async with Client(server, **options) as client:
        yield Assistant(client)


async def test_the_official_client_drives_a_whole_run(sim):
    sim("--tokens", 30)
    async with assistant() as call:
        listed = (await call("list_ceremonies"))["ceremonies"]
        debate = next(ceremony for ceremony in listed if ceremony["name"] == "technical-debate")
        inputs = {i["name"]: i["example"] for i in debate["inputs"] if i["required"]}

        run = (await call("start", ceremony=debate["name"], inputs=inputs))["id"]
        done = await call.settled(run)

        assert done["status"] == "completed" and done["decision"]
        assert [step["step"] for step in done["steps"]] == debate["steps"]
        whole = await call("explain", run=run[:8])
        part = await call("explain", run=run, step=debate["steps"][0])
        assert "## Decision" in whole and len(part) < len(whole)
        assert "Did you mean" in await call.refused("start", ceremony="technical-debat")
        assert "under `inputs`" in await call.refused("start", ceremony="technical-debate")
        assert "seats" in await call.refused("ask", question="Which?", seats=900)
        assert "not granted" in await call.refused("ask", question="Which?", models=["local:x"])
        assert "no run starts" in await call.refused("wait", run="abcdef")
        assert "--files" in await call.refused("ask", question="Which?", files=["a.txt"])
    assert concilio("verify", run).stdout.startswith("intact")


async def test_an_older_host_can_ask_and_check_and_every_tool_is_described(sim):
    sim("--tokens", 30)
    async with assistant(mode="legacy") as call:
        described = {tool.name: tool for tool in (await call.client.list_tools()).tools}
        steps = []

        async def moved(progress, _total, _message):
            steps.append(progress)

        asked = await call.client.call_tool("ask", {"question": "Shard?"}, progress_callback=moved)

        assert (await call.settled(asked.structured_content["id"]))["steps"][0]["firmness"]
        assert steps == sorted(set(steps))
        assert all(tool.description and tool.annotations for tool in described.values())
        example = re.search(r"(?s)inputs:.*?\n\n", described["check_ceremony"].description)[0]
        assert (await call("check_ceremony", ceremony=example))["ok"]
        mistaken = await call("check_ceremony", ceremony=one_step(num_agent=3))
        assert "num_agents" in mistaken["problems"][0]["fix"]


async def test_an_assistant_cannot_approve_a_gate_and_a_person_can(sim):
    sim("--tokens", 30)
    async with assistant() as call:
        names = {tool.name for tool in (await call.client.list_tools()).tools}
        run = (await call("start", ceremony=gated({"not_requester": True})))["id"]
        waiting = await call.settled(run)

        assert names == {
            "list_ceremonies",
            "check_ceremony",
            "ask",
            "start",
            "review",
            "revisit",
            "search_decisions",
            "wait",
            "explain",
            "cancel",
        }
        assert (waiting["status"], waiting["decision"]) == ("waiting", None)
        assert f"concilio approve {run[:8]}" in waiting["waiting_for"][0]["commands"][0]
        assert "Unknown tool" in await call.refused("approve", run=run, reason="Fine.")
        assert "someone else" in concilio("approve", run, "--reason", "Fine.", status=1).stderr
        concilio("approve", run, "--reason", "Fine.", "--by", "bo")
        assert (await call.settled(run))["status"] == "completed"


async def test_a_slow_run_blocks_no_tool_and_goes_on_after_the_assistant_was_closed(sim, engine):
    sim("--latency-ms", 600_000)
    theirs = (await engine.run(gated(), model="noop")).id
    async with assistant() as call:
        first, second = [await call("ask", question="Shard?", seconds=0.2) for _ in range(2)]

        assert first["status"] == "running" and "`wait`" in first["next"]
        assert (await call("cancel", run=second["id"], reason="Twice."))["status"] == "cancelled"
        assert "a person must" in await call.refused("cancel", run=theirs, reason="Tidy.")

    sim("--tokens", 30)
    async with assistant() as call:
        assert (await call.settled(first["id"]))["status"] == "completed"


async def test_a_run_that_was_still_queued_when_its_assistant_closed_goes_on(sim, monkeypatch):
    monkeypatch.setenv("CONCILIO_MAX_RUNNING", "1")
    sim("--latency-ms", 600_000)
    async with assistant() as call:
        _, queued = [await call("start", ceremony=one_step()) for _ in range(2)]

    sim("--tokens", 30)
    async with assistant() as call:
        assert (await call("wait", run=queued["id"], seconds=10))["status"] == "completed"


async def test_a_run_that_cannot_be_taken_up_here_says_why(sim, monkeypatch):
    sim("--latency-ms", 600_000)
    async with assistant() as call:
        run = (await call("ask", question="Shard?", seconds=0.2))["id"]

    monkeypatch.delenv("VLLM_BASE_URL")
    async with assistant(model="noop") as call:
        assert "VLLM_BASE_URL" in await call.refused("wait", run=run, seconds=3)


async def test_another_users_assistant_neither_cancels_a_run_nor_pays_for_it(sim, monkeypatch):
    model = sim("--latency-ms", 600_000)
    async with assistant() as call:
        run = (await call("ask", question="Shard?", seconds=0.2))["id"]

    model.reset()
    monkeypatch.setenv("CONCILIO_USER", "bo")
    async with assistant() as call:
        assert "Someone else's" in (await call("wait", run=run, seconds=1))["next"]
        assert "a person must" in await call.refused("cancel", run=run, reason="Tidy.")
    assert model.calls() == []


async def test_a_long_run_is_told_in_as_much_as_an_assistant_can_hold():
    steps = [{"id": f"s{n}", "config": {"prompt": "Which?", "num_agents": 3}} for n in range(100)]
    async with assistant(model="noop") as call:
        done = await call.settled((await call("start", ceremony={"steps": steps}))["id"])
        told = await call("explain", run=done["id"])

    assert [step["step"] for step in done["steps"]] == [f"s{n}" for n in range(80, 100)]
    assert "80 earlier steps (80 tied)" in done["caveats"][-1]
    assert len(told) < 61_000 and "## Decision" in told and "Give `step`" in told


async def test_however_long_a_wait_is_asked_for_it_ends_at_the_longest(sim):
    sim("--latency-ms", 600_000)
    async with (
        Engine() as engine,
        InProcess(engine, 1) as dispatcher,
        Runs(Admission(engine, dispatcher), longest_wait=0.2) as runs,
        Client(tools.build(runs)) as client,
    ):
        arguments = {"question": "Shard?", "models": ["vllm:sim"], "seconds": 10**6}
        asked = await Assistant(client)("ask", **arguments)
        waited = await Assistant(client)("wait", run=asked["id"], seconds=10**6)

    assert waited["status"] == "running" and LONGEST_WAIT < tools.CUT_OFF <= 45


async def test_files_are_read_only_inside_the_folder_that_was_opened(sim, engine, tmp_path):
    sim("--tokens", 30)
    (project := tmp_path / "project" / "src").mkdir(parents=True)
    for file in (project / "a.py", project / "b.py", project / ".env", tmp_path / "outside.txt"):
        file.write_text(f"# {file.name}")
    (project / "link.txt").symlink_to(tmp_path / "outside.txt")

    async with assistant("--files", project.parent) as call:
        for path in ("../outside.txt", str(tmp_path / "outside.txt"), "src/link.txt"):
            assert "is not inside" in await call.refused("ask", question="Sound?", files=[path])
        assert "hidden" in await call.refused("ask", question="Sound?", files=["src/.env"])
        run = (await call("ask", question="Sound?", files=["src"]))["id"]

    assert [source.id for source in (await engine.record(run)).sources] == ["src/a.py", "src/b.py"]


async def test_the_assistant_is_told_of_files_that_the_council_does_not_see(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "plan.txt").write_text("The plan.")
    (project / "scan.png").write_bytes(b"\0")
    os.mkfifo(project / "pipe")

    async with assistant("--files", project, model="noop") as call:
        asked = await call("ask", question="Sound?", files=["."])
        assert "not a regular file" in await call.refused("ask", question="Sound?", files=["pipe"])

    assert "project/scan.png (binary)" in asked["caveats"][-1]
