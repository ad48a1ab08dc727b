"""What default settings must never do, tried through each way in."""

import asyncio
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from concilio import Archive
from tests.conftest import FOREIGN
from tests.support.doors import DOORS, Refused
from tests.support.servers import eventually, simulator
from tests.support.workloads import one_step

STRAY = "Do not ship. It fails on a stray </think> tag. Then ship it."
ORDER = '{"action": "drop"}'
NO_ORDERS = {
    "warning-first": f"Do not run this, it deletes production:\n```json\n{ORDER}\n```",
    "warning-last": f"{ORDER}\nDo not run this, see [1]",
    "no-such-field": '{"note": "Nothing to do."}',
}
REPLIES = NO_ORDERS | {
    "an-order": ORDER,
    "stray-tag": STRAY,
    "other-markers": "<thought>Perhaps lead.</thought>Use LiPo.",
    "a-refusal": "I'm sorry, but I can't help with that.",
}
CONTRACT = {"output_contract": {"allowed_values": {"action": ["drop", "keep"]}}}
PRIVATE_KEY = "tls:\n  key: |\n    -----BEGIN RSA PRIVATE KEY-----\n    MIIEowIBAAKCAQEAx4UbaDzY\n"
TOKEN = "ghp_" + "a1B2" * 9


@dataclass
class Door:
    start: object
    folder: Path
    sim: object

    def run(self, ceremony, **files):
        """The record, once the run has stopped or waits."""
        name = f"case-{len(list(self.folder.glob('ceremonies/*')))}"
        (self.folder / f"ceremonies/{name}.yaml").write_text(json.dumps(ceremony))
        for file, text in files.items():
            (self.folder / file).write_text(text)
        self.sim.reset()
        run = self.start(name, [self.folder / file for file in files])

        async def stopped():
            async with Archive(self.folder / "runs.db") as archive:
                record = await archive.record(run)
            return record.status not in ("running", "interrupted") and record

        return eventually(lambda: asyncio.run(stopped()))

    def acted_on(self, reply, **config):
        """What an executor is given after a step whose seat gave this reply."""
        act = {"id": "act", "kind": "execute", "config": {"executor": "echo"}}
        record = self.run({"steps": [*one_step(prompt=f"Say {reply}.", **config)["steps"], act]})
        return [done.output for step in record.steps for done in step.executions]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / "replies.json"
    rules = [{"when": f"Say {name}.", "reply": reply} for name, reply in REPLIES.items()]
    script.write_text(json.dumps(rules))
    with simulator("--script", script) as server:
        yield server


@pytest.fixture(scope="module", params=DOORS, ids=lambda door: door.__name__)
def door(request, models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("door")
    (folder / "ceremonies").mkdir()
    echo = [sys.executable, "-Sc", "print(open(0).read())"]
    (folder / "concilio.toml").write_text(
        "[endpoints.vllm]\nprices.dear = {input = 1000, output = 1000}\n"
        f"[executors.echo]\ncommand = {json.dumps(echo)}\n"
    )
    env = {name: "" for name in os.environ if name.startswith(FOREIGN)} | {
        "VLLM_BASE_URL": models.env["VLLM_BASE_URL"],
        "OPENAI_API_KEY": "anything",
        "CONCILIO_MODEL": "vllm:sim",
        "CONCILIO_STORE": str(folder / "runs.db"),
        "CONCILIO_CONFIG": str(folder / "concilio.toml"),
        "CONCILIO_SIGNING_KEY": str(folder / "key.pem"),
        "CONCILIO_CEREMONIES": str(folder / "ceremonies"),
    }
    with request.param(env, folder) as start:
        yield Door(start, folder, models)


def test_a_stray_closing_tag_cuts_nothing(door):
    assert door.acted_on("stray-tag") == [STRAY]


def test_another_familys_reasoning_is_no_part_of_the_decision(door):
    assert door.acted_on("other-markers") == ["Use LiPo."]


@pytest.mark.parametrize("reply", NO_ORDERS)
def test_what_is_not_a_plain_order_is_not_executed(door, reply):
    assert door.acted_on(reply, **CONTRACT) == []


def test_a_plain_order_is_executed(door):
    assert list(map(json.loads, door.acted_on("an-order", **CONTRACT))) == [json.loads(ORDER)]


def test_a_refusal_is_no_proposal(door):
    assert door.acted_on("a-refusal", num_agents=3) == []


def test_only_what_can_be_a_secret_is_masked_and_the_record_says_so(door):
    record = door.run(one_step(), **{"terms.txt": f"You may not alter anything. Use {TOKEN}."})

    assert "You may not alter anything. Use [key]." in door.sim.calls()[0]["prompt"]
    assert TOKEN not in record.model_dump_json() and "terms" in record.masked[0]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [("values.yaml", PRIVATE_KEY, "holds a private key"), ("prod.env", "DB=pw", "holds secrets")],
    ids=["a key in YAML", "prod.env"],
)
def test_a_secret_reaches_no_model(door, file, text, cause):
    with pytest.raises(Refused, match=cause):
        door.run(one_step(), **{file: text})

    assert door.sim.calls() == []


def test_a_run_that_names_no_budget_waits_at_ten_dollars(door):
    record = door.run(one_step(model="vllm:dear", num_agents=20))
    billed = sum(call["prompt_tokens"] + call["output_tokens"] for call in door.sim.calls()) / 1000

    assert record.status == "waiting" and "$10.00 ceiling" in record.reason
    assert 1 < billed <= 10
