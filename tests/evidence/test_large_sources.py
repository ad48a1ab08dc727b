"""Sources that do not fit are searched, or split between briefs, with no option."""

import re
from dataclasses import replace

import pytest

from concilio import Engine, ProviderError
from concilio.assess.rejudge import rejudge
from concilio.audit.exports import export
from concilio.testing import Scripted, taking
from concilio.verify.verification import verify_export
from tests.sources.documents import pdf
from tests.support.command import concilio, concilio_json
from tests.support.servers import ROOT
from tests.support.workloads import one_step

FACT, ASIDE = "The harbour crane lifts 42 tonnes.", "Zebras sleep standing up."
LINES = [f"Entry {n}: the weather was mild and nothing of note happened." for n in range(1, 4001)]
LINES[1999], LINES[3000] = FACT, ASIDE
LOG = {"log": "\n".join(LINES)}
QUESTION = "How much does the crane lift?"


class Tight(Scripted):
    """Like a server of 8,000 tokens whose limit nobody told us."""

    refusal = "This model's maximum context length is 8000 tokens"

    async def ask(self, prompt, heard=None):
        if len(prompt.text) > 32_000:
            raise ProviderError("context", self.refusal, status=400)
        return replace(await super().ask(prompt, heard), tokens=None)


async def verified(engine, record):
    stored = await engine.stored(record.id)
    assert verify_export(export(stored, "json")).faults == [] and export(stored, "html")
    assert record.status == "completed", record.reason
    return record


def test_this_projects_source_is_searched_on_a_16000_token_model(sim):
    server = sim("--context", 16_000)

    record = concilio_json(
        "ask", "Where could a key leak?", "--source", ROOT / "src", "--model", "vllm:sim"
    )

    [step] = record["steps"]
    assert record["status"] == "completed" and 0 < step["reading"]["share"] < 0.1
    assert sum(not call["delivered"] for call in server.calls()) <= 3
    assert "and nothing of src/concilio/" in concilio("show", "last").stdout


@pytest.mark.parametrize(
    "ceremony", [["ask", QUESTION], ["run", "research", f"--input=question={QUESTION}"]]
)
def test_a_300_page_pdf_completes_with_no_refusal_where_the_context_is_known(sim, home, ceremony):
    server = sim("--context", 16_000)
    (home / "concilio.toml").write_text("[endpoints.vllm]\ncontext = 16000")
    pages = ["\n".join(LINES[13 * n : 13 * n + 13]) for n in range(300)]
    (home / "log.pdf").write_bytes(pdf(*pages))
    arguments = *ceremony, "--source", home / "log.pdf", "--model", "vllm:sim"

    expected = concilio_json(*arguments, "--dry-run")
    record = concilio_json(*arguments)

    assert [step["sources"] for step in expected["steps"]] == ["split", "searched"][
        -len(record["steps"]) :
    ]
    assert record["usage"]["input_tokens"] <= expected["total"]["input_tokens"]["high"]
    assert all(call["delivered"] for call in server.calls())
    assert FACT in server.calls()[-1]["prompt"]


@pytest.mark.parametrize("refusal", [Tight.refusal, "the input is too long"])
async def test_a_refusal_turns_the_step_to_searching(engine, refusal):
    seat = Tight(f'It lifts 42 tonnes [log: "{FACT}"].')
    seat.refusal = refusal
    record = await verified(engine, await engine.ask(QUESTION, seats=1, model=seat, sources=LOG))

    assert FACT in seat.prompts[0].text and "log (4,000 lines)" in seat.prompts[0].text
    assert record.steps[0].citations[0].place == "log, line 2000"


async def test_a_seat_searches_and_reads_and_the_others_get_what_it_cites(engine):
    asks = {"look_up": [{"search": "zebra"}, {"read": "log", "at": "line 777"}, {"read": "nope"}]}
    curious = Tight([asks, taking("Stripes", f'So [log: "{ASIDE}"].')], name="curious")
    other = Tight(taking("Plain", "No."), name="other", compare={"winner": "A"})
    record = await engine.ask(QUESTION, seats=2, model=[curious, other], judge=other, sources=LOG)
    [step] = (await verified(engine, record)).steps

    first, second = (it.text for it in curious.prompts if it.phase == "draft")
    assert ASIDE not in first and '"look_up"' in first
    assert ASIDE in second and '<source id="log" from="line 777">\nEntry 777:' in second
    assert [(it.by, it.kind, it.failed) for it in step.lookups] == [
        ("pragmatist", "search", False),
        ("pragmatist", "read", False),
        ("pragmatist", "read", True),
    ]
    reviews = [it.text for it in other.prompts if it.phase in ("critique", "compare")]
    assert reviews and all("Entry 3002" in text for text in reviews)
    assert "pragmatist searched for zebra: log, line" in concilio("why", record.id).stdout
    await verified(engine, await rejudge(engine, record.id, judge=other))


async def test_a_seat_that_only_asks_runs_out_of_turns_and_proposes_nothing(engine):
    seat = Tight({"look_up": [{"search": "weather"}]})
    record = await engine.ask(QUESTION, seats=1, model=seat, sources=LOG)

    assert record.status == "failed" and len(record.steps[0].lookups) == 3


async def test_resuming_retraces_the_look_ups_and_pays_for_none_again(engine):
    seat = Tight([{"look_up": [{"search": "zebra"}]}, "Stripes."])
    waiting = await engine.ask(QUESTION, seats=1, model=seat, sources=LOG, max_calls=2)
    record = await verified(engine, await engine.resume(waiting.id, max_calls=9))

    assert (waiting.status, len(seat.prompts), len(record.steps[0].lookups)) == ("waiting", 2, 1)
    assert ASIDE in seat.prompts[1].text


async def test_a_passage_of_a_table_comes_with_its_headings(engine, tmp_path):
    rows = [f"item{n},{n},{2 * n}" for n in range(9000)]
    (file := tmp_path / "a.csv").write_text("\n".join(["Prices,,", "item,net,gross", *rows]))
    await engine.ask("What of item5000?", seats=1, model=(seat := Tight("Ok.")), sources=[file])

    assert re.search(r'columns="item,net,gross">[^<]*item5000,', seat.prompts[0].text)


async def test_delegation_reads_every_part_once_and_later_steps_get_what_it_cited():
    def work(prompt):
        quotes = [{"source": "log", "text": ASIDE}] if ASIDE in prompt.text else []
        return {
            "answer": "Found. " * 150 if "0: the" in prompt.text else "nothing",
            "sources": ["log"],
            "quotes": quotes,
        }

    def join(prompt):
        cited = f' [log: "{ASIDE}"]' * (ASIDE in prompt.text)
        return {"answer": f"Joined{cited}.", "sources": ["log"]}

    briefs = [{"question": question, "sources": ["log"]} for question in ("Who?", "When?")]
    model = Tight("Done.", plan={"briefs": briefs}, brief=work, join=join)
    step = {"id": "find", "kind": "delegate", "config": {"prompt": "Find out."}}
    async with Engine(model=model) as engine:
        record = await engine.run(
            {"steps": [step, *one_step()["steps"]]}, sources={"log": LOG["log"] * 2}
        )
        await verified(engine, record)

    parts = [it.subject for it in model.prompts if it.phase == "brief"]
    assert "".join(it.sources["log"] for it in parts).replace("\n", "") == 2 * "".join(LINES)
    assert {it.question for it in parts} == {"Who?\nWhen?"} and not record.steps[0].gaps
    assert sum(it.phase == "join" for it in model.prompts) > 1
    assert (record.steps[0].reading.share, record.steps[0].citations[0].found) == (1, True)
    assert "Entry 3002" in model.prompts[-1].text
