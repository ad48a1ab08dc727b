"""A step resumed after an outage, perhaps on other models, is as right as an unbroken one."""

import json
import re

import pytest

from concilio import Engine
from concilio.audit.review import Review, sarif
from concilio.testing import (
    Scripted,
    always,
    confirmation,
    failure,
    findings,
    prefers,
    revision,
    taking,
)
from concilio.verify.verification import verify
from tests.evidence.test_large_sources import Tight
from tests.support.workloads import one_step

DOWN = failure("unauthorized")
LINES = [f"Entry {n}: the weather was mild and nothing of note happened." for n in range(900)]
LOG = {"log": "\n".join(LINES)}


async def verified(engine, record):
    assert verify(await engine.stored(record.id)).faults == []
    return record


async def test_a_late_check_does_not_put_the_old_text_under_the_new_position(engine):
    turns = Scripted(taking("buy", "We buy."), revise=revision("We rent.", position="rent"))
    checks = Scripted(taking("buy", "Buy it."), confirm=[DOWN, confirmation(worse=True)])
    failed = await engine.ask(
        "Which?", seats=2, options=["buy", "rent"], model=[turns, checks], judge=Scripted()
    )
    [step] = (await verified(engine, await engine.resume(failed.id, judge=prefers("rent")))).steps

    assert failed.status == "failed"
    cases = {held.text: step.proposal(held.proposal).text for held in step.positions}
    assert cases == {"buy": "We buy.", "rent": "We rent."}


async def test_a_choice_made_before_a_step_failed_does_not_settle_its_next_result(home):
    paid, judge = [], always("A")
    seats = [Scripted(taking(it, f"We {it}."), baseline="Buy.") for it in ("buy", "rent")]
    seats.append(Scripted([DOWN, taking("wait", "We wait.")]))
    [step] = one_step(num_agents=3, on_tie="ask", baseline=True)["steps"]
    pay = {"id": "pay", "kind": "execute", "config": {"executor": "bank"}}
    async with Engine(model=seats, executors={"bank": paid.append}) as engine:
        tied = await engine.run({"steps": [step, pay]}, judge=judge)
        await engine.approve(tied.id, "Buy.", choose="p1", queue=True)
        judge.delay = 600
        failed = await engine.resume(tied.id, step_timeout=0.2)
        record = await engine.resume(tied.id, step_timeout=600, judge=prefers("wait"))
        await verified(engine, record)

    assert (failed.status, record.status, paid) == ("failed", "waiting", [])
    assert (record.steps[0].position, record.steps[0].chosen) == ("wait", None)


async def test_a_review_resumed_on_a_smaller_model_reads_what_was_missed(sim, home):
    nothing = json.dumps(findings())
    fault = json.dumps(findings(("log", "Entry 250:", "It is odd."), severity="blocker"))
    script = [{"when": "Entry 250:", "reply": fault}, {"when": "", "reply": nothing}]
    (home / "script.json").write_text(json.dumps(script))
    (home / "broken.json").write_text(json.dumps([script[0] | {"reply": "Hm."}, script[1]]))
    step = {"id": "find", "kind": "unite", "config": {"prompt": "Look.", "num_agents": 1}}
    endpoints = {"large": ("broken.json", 16_000), "small": ("script.json", 8000)}
    (home / "concilio.toml").write_text(
        "".join(
            f'[endpoints.{name}]\nurl = "{sim("--script", home / file).url}/v1"\ncontext = {size}\n'
            for name, (file, size) in endpoints.items()
        )
    )
    async with Engine() as engine:
        failed = await engine.run({"steps": [step]}, sources=LOG, model="large:sim")
        record = await verified(engine, await engine.resume(failed.id, model="small:sim"))

    assert failed.status == "failed"
    assert [it.line for it in record.steps[0].open_findings] == [251]


async def test_a_join_that_is_resumed_holds_the_findings_that_came_late(engine):
    down = {"b.1", "the last join"}

    def work(prompt):
        answer = {"answer": f"Saw {prompt.subject.id} {'so ' * 2400}", "sources": ["log"]}
        return DOWN if prompt.subject.id in down else answer

    def join(prompt):
        answer = {"answer": " ".join(re.findall(r"Saw b\.\d", prompt.text)), "sources": ["log"]}
        return DOWN if down and not prompt.subject[0].question else answer

    brief = {"id": "b", "question": "What?", "sources": ["log"], "max_words": 3000}
    failed = await engine.delegate("Go.", LOG, briefs=[brief], model=Tight(brief=work, join=join))
    down.clear()
    record = await verified(engine, await engine.resume(failed.id))

    assert failed.status == "failed"
    assert re.findall(r"b\.\d", record.text) == [it.id for it in record.steps[0].briefs]


@pytest.mark.parametrize("handled", [True, False])
async def test_a_review_whose_ceremony_ends_without_its_findings_does_not_pass(engine, handled):
    find = {"id": "find", "kind": "unite", "state": "LOOK", "config": {"prompt": "Look."}}
    ways = [("START", "END", {"when": "visits.START == 1"})] * (not handled)
    ways += [("START", "LOOK", {}), ("LOOK", "END", {"guards": ["down"]}), ("LOOK", "END", {})]
    ceremony = {
        "states": [
            {"id": "START", "initial": True},
            {"id": "LOOK"},
            {"id": "END", "terminal": True},
        ],
        "steps": [find],
        "transitions": [{"from": a, "to": b, **how} for a, b, how in ways],
        "guards": {"down": {"check": "step_status:find:FAILED"}},
    }
    record = await engine.run(ceremony, model=Scripted(find=DOWN))
    review = Review.of(record, "A change", "blocker")

    assert (record.status, review.verdict) == ("completed", "unfinished")
    assert review.reason and "results" not in sarif(review)["runs"][0]
