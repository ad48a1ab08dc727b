"""Against llama.cpp's real server, on a model small enough to run anywhere."""

import json
import os
import re
import sys

import pytest

from concilio import Engine, UsageError
from concilio.ceremony.council import Seat
from concilio.ceremony.steps import UniteConfig
from concilio.prompts.evidence import CITE
from concilio.prompts.findings import FindingPrompts
from concilio.prompts.prompt import Prompt, Quoted, weave
from concilio.providers.local import embedded
from concilio.providers.small import Small
from concilio.providers.weights import gguf_of
from concilio.settings import Settings
from concilio.text.json_schema import STRING, record_schema
from tests.support.command import concilio
from tests.support.servers import lacking
from tests.support.workloads import RELAY, one_step

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = "What is the capital of France? Answer in one word."


@pytest.fixture(scope="module")
def gguf():
    try:
        path = gguf_of(REPO, Settings.load(env={}).cache, print)
    except UsageError as error:
        return lacking(f"{REPO} ({error.message})")
    embedded(path, threads=1)  # More would spin while other tests hold a core.
    return path


async def test_a_converted_repository_is_carried_through_a_whole_deliberation(gguf):
    said = []
    async with Engine(model=f"local:{REPO}", notify=said.append) as engine:
        record = await engine.ask("Name one use for a brick.", seats=2)

    [step] = record.steps
    assert record.status == "completed", record.reason
    assert all(text[-1] in ".!?" for proposal in step.proposals for text in proposal.versions)
    assert record.usage.output_tokens > 0 and record.usage.cost == 0
    assert any("small model" in note for note in said)


async def test_a_program_a_hosted_model_and_a_local_one_sit_together(gguf, home, sim):
    sim("--tokens", 12)
    command = json.dumps([sys.executable, "-Sc", RELAY])
    (home / "concilio.toml").write_text(f"[endpoints.tool]\ncommand = {command}")
    council = ["tool", "anthropic:sim@high", f"local:{REPO}"]
    async with Engine(model=council) as engine:
        record = await engine.ask("Which battery?", options=["LiPo", "Lead"])

    assert record.status == "completed", record.reason
    assert {call.model for call in record.calls if call.phase == "critique"} == set(council)
    assert concilio("verify", record.id).stdout.startswith("intact")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", ["chat", "openai", "anthropic"])
async def test_each_protocol_works_against_a_real_server(gguf, home, protocol, stream):
    server = embedded(gguf)
    url = server.url if protocol == "anthropic" else f"{server.url}/v1"
    stop = "stop_sequences" if protocol == "anthropic" else "stop"
    (home / "concilio.toml").write_text(
        f'[endpoints.real]\nurl = "{url}"\nprotocol = "{protocol}"\nkey_variable = "KEY"\n'
        f"extra = {{temperature = 0, {stop} = ['.', '?']}}"  # Unchecked, it would never stop.
    )
    async with Engine(
        model="real:m", stream=stream, env=os.environ | {"KEY": server.key}
    ) as engine:
        record = await engine.run(one_step(prompt=CAPITAL, provider={"max_tokens": 64}))
        too_long = await engine.ask("Why?", seats=1, inputs={"log": "word " * 40_000})
    async with Engine(model="real:m", stream=stream, env=os.environ | {"KEY": "wrong"}) as engine:
        refused = await engine.run(one_step())

    turn = {"role": "user", "content": record.prompt_of(record.calls[-1])}
    direct = server.server.handle_chat_completions(
        {"messages": [turn], "temperature": 0, "stop": [".", "?"], "max_tokens": 512}
    )
    assert record.text == direct["choices"][0]["message"]["content"].strip()
    assert record.usage.input_tokens > 50 and record.usage.output_tokens > 0
    assert too_long.calls[0].failure.kind == "context"
    assert refused.calls[0].failure.kind == "unauthorized"


async def test_a_real_judge_gives_log_probabilities(gguf):
    async with Engine(judge=f"local:{gguf}") as engine:
        record = await engine.deliberate(CAPITAL, council=[lambda _: "Paris.", lambda _: "Rome."])

    assert [c.basis for c in record.steps[0].comparisons] == ["logprobs"] * 2
    assert all(0 < c.preference < 1 for c in record.steps[0].comparisons)


async def test_what_is_not_a_model_is_refused_with_the_cause(engine, tmp_path):
    (tmp_path / "notes.gguf").write_text("hello")
    (other := tmp_path / "other").mkdir()
    (other / "config.json").write_text(json.dumps({"model_type": "bert"}))
    for name in ("model.safetensors", "tokenizer.json"):
        (other / name).touch()
    engine.settings.environment["CONCILIO_CACHE"] = str(tmp_path / "cache")
    causes = {
        "notes.gguf": "not a GGUF file",
        "none.gguf": "no such file",
        "other": "not Llama",
        "home": "neither",
    }
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            await engine.ask("Why?", model=f"local:{tmp_path / name}")


@pytest.mark.parametrize(
    "text, whole",
    [
        ("Weigh the two (read replica vs. warehouse) by cost.", True),
        ("Weigh a replica vs. Snowflake, e.g. by cost in the U.S. or on Node.js.", True),
        ("Weigh the two (read replica vs.", False),
        ("One sentence. And another.", False),
    ],
)
def test_a_small_model_may_end_only_where_a_sentence_does(text, whole):
    prompt = Prompt("compare", (), ("?",), record_schema(reason=STRING))
    grammar = Small(None, "m").settings(prompt, False)["grammar"]
    pattern = json.loads(grammar.partition("%json")[2])["properties"]["reason"]["pattern"]

    assert bool(re.match(pattern, text)) is whole


def test_a_small_model_can_cite_only_its_sources_and_quote_only_their_lines():
    part = [Quoted("source", "+a = 1\n-b = 2", {"id": "pay.py"})]
    drafting = Prompt("draft", weave(*part), weave(CITE))
    seat, config = Seat(id="p1", name="s", persona="s"), UniteConfig(prompt="Review.")
    finding = FindingPrompts(config, (), False, True).find(seat, part)
    prose, listing = (Small(None, "m").settings(it, False)["grammar"] for it in (drafting, finding))

    assert '"[" (("pay.py") ": ' in prose
    fields = json.loads(listing.partition("%json")[2])["properties"]["findings"]["items"]
    assert fields["properties"]["quote"]["enum"] == ["+a = 1", "-b = 2"]
