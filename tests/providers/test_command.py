"""A program as a model, and what `concilio models` says of each kind."""

import asyncio
import json
import sys

import pytest

from concilio import Engine, UsageError
from concilio.hosting.policy import Policy
from concilio.settings import Settings
from tests.support.command import concilio, concilio_json
from tests.support.servers import eventually, has_ended
from tests.support.stub import KEY
from tests.support.workloads import RELAY, one_step


def declare(home, script, *arguments, more=""):
    command = json.dumps([sys.executable, "-Sc", script, *arguments])
    (home / "concilio.toml").write_text(f"[endpoints.tool]\ncommand = {command}\n{more}")


def test_a_program_is_a_full_seat_critic_and_judge(home, sim):
    sim("--tokens", 30)
    declare(home, RELAY)

    record = concilio_json("ask", "Which?", "--seats", 2, "--model", "tool")

    assert {"draft", "critique", "revise", "compare"} <= {call["phase"] for call in record["calls"]}
    assert not any(call["failure"] for call in record["calls"]) and record["usage"]["cost"] is None


async def test_it_runs_with_no_shell_in_an_empty_folder_and_without_our_keys(home, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    ours = "[name for name in os.environ if name.startswith(('ANTHROPIC', 'CONCILIO'))]"
    script = f"import os, sys; print(sys.argv[1:], os.listdir(), {ours})"
    declare(home, script, "$HOME; {model}", "{effort}")
    async with Engine() as engine:
        record = await engine.run(one_step(), model="tool:opus@high")
        with pytest.raises(UsageError, match="cannot be a model's name"):
            await engine.run(one_step(), model="tool:--yolo@high")

    assert record.text == "['$HOME; opus', 'high'] [] []"


async def test_a_child_that_it_leaves_behind_does_not_hold_its_reply_back(home):
    declare(home, "import subprocess; subprocess.Popen(['sleep', '900']); print('Use LiPo.')")
    async with Engine(model="tool") as engine:
        assert (await engine.run(one_step())).text == "Use LiPo."


async def test_it_dies_with_its_children(home):
    child = f"subprocess.Popen(['sleep', '120']).pid, file=open('{home}/child', 'w'), flush=True"
    declare(home, f"import subprocess, time; print({child}); time.sleep(120)")
    async with Engine(model="tool") as engine:
        running = asyncio.create_task(engine.run(one_step()))
        await asyncio.to_thread(eventually, lambda: any(f.read_text() for f in home.glob("child")))
        running.cancel()
        await asyncio.wait([running])

    assert eventually(lambda: has_ended((home / "child").read_text().strip()), 10)


@pytest.mark.parametrize(
    ("said", "remedy"),
    [
        ("Not logged in", "Sign in to that"),
        ("Usage limit reached", "allowance"),
        ("No", "yourself"),
    ],
)
async def test_its_failure_is_explained_and_not_repeated(home, said, remedy):
    declare(home, f"raise SystemExit({said!r})")
    async with Engine(model="tool") as engine:
        record = await engine.run(one_step())

    assert len(record.calls) == 1 and said in record.reason and remedy in record.reason


@pytest.mark.parametrize("model", ["tool", "bedrock:m", "vertex:m", "azure:m"])
def test_callers_get_what_acts_as_this_machine_only_if_it_is_listed(home, model):
    declare(home, "", more='[endpoints.bedrock]\neffort = "low"')
    unlisted = {"AZURE_OPENAI_ENDPOINT": "https://ours.test", "AWS_REGION": "eu-west-1"}
    for env in (unlisted, unlisted | {"CONCILIO_ALLOWED_MODELS": model}):
        settings = Settings.load(home / "concilio.toml", env)

        assert Policy.load(env).grants(model, settings) == (env is not unlisted)


def test_models_lists_what_each_provider_lacks_and_calls_none(home, sim):
    server = sim()
    (home / "concilio.toml").write_text('[endpoints.tool]\ncommand = ["no-such-program"]')

    lacks = {it["name"]: it["lacks"] for it in concilio_json("models")["endpoints"]}

    assert (lacks["vllm"], lacks["gemini"], lacks["azure"]) == (None, "a key", "an address")
    assert lacks["tool"] == "the program no-such-program" and not server.calls()
    assert "GEMINI_API_KEY" in concilio("models").stdout


def test_models_with_a_name_makes_one_call_and_reports_on_it(home, sim):
    server = sim("--context", 32_000)
    (home / "concilio.toml").write_text("[endpoints.vllm]\nprices.sim = {input = 3, output = 15}")

    report = concilio_json("models", "vllm:sim")

    assert (report["schemas"], report["logprobs"], report["context"]) == (True, True, 32_000)
    assert report["prices"]["output"] == 15 and len(server.calls()) == 1


def test_a_plain_ask_uses_the_usual_council_and_judge(home, sim):
    sim("--tokens", 30)
    council = ["vllm:a", "openai:b", "anthropic:c", "vllm:d"]
    (home / "concilio.toml").write_text(f'model = {json.dumps(council)}\njudge = "vllm:j"')

    calls = concilio_json("ask", "Which?")["calls"]

    assert sorted(call["model"] for call in calls if call["phase"] == "draft") == sorted(council)
    assert {call["model"] for call in calls if call["phase"] == "compare"} == {"vllm:j"}
