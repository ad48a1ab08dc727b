"""Seats look things up with a real MCP server's tools."""

import asyncio
import json
import socket
import subprocess
import sys

import pytest

from concilio import Engine, UsageError
from concilio.testing import Scripted, failure, prefers
from concilio.verify.verification import verify
from tests.support.command import concilio_json, launch
from tests.support.servers import ROOT, eventually, free_port
from tests.support.serving import refusal, serving
from tests.support.workloads import one_step

SERVER = [sys.executable, "-P", str(ROOT / "tests/support/tickets.py")]
CITED = 'Mend it [tickets.search-1: "the pump leaks"].'


def asks(*words, tool="tickets.search"):
    return {"look_up": [{"tool": tool, "arguments": {"words": it, "ticket": it}} for it in words]}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    file, port = tmp_path_factory.mktemp("tickets") / "calls", free_port()

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*SERVER, file, str(port)]) as process:
        eventually(listens)
        yield file, f"http://127.0.0.1:{port}/mcp"
        process.kill()


@pytest.fixture
def calls(served, home):
    """Declares the server, and gives a function for the calls that it has had."""
    file, url = served
    file.write_text("")
    (home / "concilio.toml").write_text(f'[tools.tickets]\nurl = "{url}"\nallow = ["search"]\n')
    return lambda: file.read_text().splitlines()


async def ask(*lines):
    seat = Scripted(list(lines))
    async with Engine(model=seat) as engine:
        record = await engine.ask("What is wrong?", seats=1, tools=["tickets"])
        assert verify(await engine.stored(record.id)).faults == []
    return record, seat


@pytest.mark.parametrize("way", ["url", "command"])
async def test_a_result_is_recorded_and_can_be_cited(calls, served, home, way):
    if way == "command":
        command = json.dumps([*SERVER, str(served[0])])
        (home / "concilio.toml").write_text(
            f'[tools.tickets]\ncommand = {command}\nallow = ["search"]'
        )
    record, seat = await ask(asks("pump"), CITED)

    [step] = record.steps
    assert "Finds tickets." in seat.prompts[0].text and "close" not in seat.prompts[0].text
    assert (calls(), step.lookups[0].result) == (["pump"], "T-7: the pump leaks.")
    assert [it.found for it in step.citations] == [True]


async def test_only_allowed_tools_are_called_and_no_secret_goes_out_or_comes_in(calls):
    key = "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEA"
    record, _ = await ask(
        asks("T-7", tool="tickets.close"), asks("glpat-" + "a" * 20, key, "token", "long"), "Ok."
    )

    closed, with_token, with_key, token, long = record.steps[0].lookups
    assert sorted(calls()) == ["long", "token"]
    assert closed.failed and with_token.failed and with_key.failed
    assert token.result == "Use [key]" and long.result.endswith("[cut at 16,000 characters]")


async def test_a_step_has_a_limit_on_calls_and_a_call_on_time(calls, home):
    with (home / "concilio.toml").open("a") as file:
        file.write("timeout = 3")
    seats = [Scripted([asks("slow", "b", "c", "d"), "Ok."]) for _ in range(9)]
    async with Engine(model=seats, judge="noop") as engine:
        [step] = (await engine.ask("What?", rounds=0, tools=["tickets"])).steps

    assert len(calls()) == 32 and step.status == "COMPLETED"
    assert "it gave no answer within 3 s" in {it.result for it in step.lookups}


@pytest.mark.parametrize(
    ("words", "told"), [("pump", "the pump leaks"), ("slow", "not made again")]
)
def test_a_killed_run_resumes_without_repeating_a_call(calls, sim, home, words, told):
    script = [{"when": "<look-up", "reply": "Ok."}, {"when": "", "reply": json.dumps(asks(words))}]
    (home / "script.json").write_text(json.dumps(script))
    server = sim("--script", home / "script.json", "--latency-ms", 700)
    with launch("ask", "What?", "--seats", 1, "--tool", "tickets", "--model", "vllm:sim") as run:
        eventually(lambda: calls() and (words == "slow" or len(server.calls()) == 2))
        run.kill()

    record = concilio_json("resume", "last")

    assert (record["text"], calls()) == ("Ok.", [words])
    assert told in server.calls()[-1]["prompt"]


async def test_a_server_that_is_down_fails_the_step_before_any_call(home):
    url = f"http://127.0.0.1:{free_port()}/mcp"
    (home / "concilio.toml").write_text(f'[tools.tickets]\nurl = "{url}"\nallow = ["search"]')
    record, seat = await ask("Ok.")

    assert "the tool `tickets` cannot be used" in record.reason and not seat.prompts


async def test_a_tool_that_the_operator_did_not_allow_is_refused(calls):
    async with Engine(model="noop") as engine:
        for name in ("web", "tickets.close"):
            with pytest.raises(UsageError, match=f"`{name}` is not configured"):
                await engine.ask("What?", tools=[name])


def test_a_callers_ceremony_gets_only_granted_tools(calls):
    with serving("--model", "noop", env={"CONCILIO_ALLOWED_TOOLS": "tickets.search"}) as server:
        whole = server.http.post("/v1/runs", json={"ceremony": one_step(tools=["tickets"])})
        refusal(whole, 403, "not_granted")

        assert server.settled(server.start(one_step(tools=["tickets.search"])))["text"]


async def test_a_result_that_comes_during_the_repair_of_a_citation_counts_for_it(calls):
    class Early(Scripted):
        async def ask(self, prompt, heard=None):
            if "<false-citations>" in prompt.text:
                await answered.wait()
            return await super().ask(prompt, heard)

    answered = asyncio.Event()
    early = Early([CITED, failure("unauthorized")])
    late = Scripted([asks("pump"), lambda _: answered.set() or "Wait."])
    async with Engine(model=[early, late], judge=prefers("Mend")) as engine:
        record = await engine.ask("What is wrong?", seats=2, rounds=0, tools=["tickets"])

        assert verify(await engine.stored(record.id)).faults == []


async def test_a_later_step_without_tools_mends_a_false_citation_of_a_result(calls):
    seat = Scripted([asks("pump"), CITED, CITED.replace("leaks", "burns"), CITED])
    steps = [*one_step(tools=["tickets"])["steps"], {"id": "tell", "config": {"prompt": "Tell."}}]
    async with Engine(model=seat) as engine:
        record = await engine.run({"steps": steps})

    assert record.text == CITED and "T-7: the pump leaks." in seat.prompts[2].text
