import asyncio
import json
from threading import Barrier

import pytest

from concilio import UsageError
from concilio.testing import Scripted, objections, prefers, revision
from tests.support.workloads import one_step

EVIDENCE = {"evidence": {"allowed_refs": ["e1"]}}
SCHEMA = '{"properties": {"kg": {"type": "number", "maximum": 25}}}'


def claims(*refs):
    return {"claims": [{"text": "It flew.", "evidence_refs": list(refs)}]}


@pytest.mark.parametrize(
    ("contract", "good", "bad", "reason"),
    [
        ({}, {}, "Sure, here it is.", "json: it is not JSON"),
        ({"required_fields": ["kg"]}, {"kg": 0}, {"kg": None}, "`kg` is missing"),
        ({"allowed_values": {"n": [1]}}, {"n": 1}, {"n": True}, "`n` is true, not one of [1]"),
        ({"json_schema": SCHEMA}, {"kg": 9}, {"kg": 30}, "/kg: 30 is greater than"),
        (EVIDENCE, claims("e1"), claims("e2"), 'unknown evidence "e2"'),
        (EVIDENCE, claims("e1"), claims(), "claim 1 cites nothing"),
        (EVIDENCE, claims("e1"), {"claims": []}, "must list from 1"),
    ],
)
async def test_a_contract_admits_what_fits_and_gives_the_reason_for_what_does_not(
    engine, contract, good, bad, reason
):
    ceremony = one_step(output_contract={"contract_id": "c", **contract})
    passed = await engine.run(ceremony, model=Scripted(f"Here:\n```json\n{json.dumps(good)}\n```"))
    failed = await engine.run(ceremony, model=Scripted(bad, repair=bad))

    assert json.loads(passed.text) == good
    assert failed.steps[0].outcome == "no_valid_proposal"
    assert reason in failed.reason


async def test_a_revision_under_a_contract_is_an_object_too(engine):
    author = Scripted({"kg": 30}, revise=revision({"kg": 9, "note": "best"}, "fixed"))
    critic = Scripted({"kg": 20}, critique=objections("Heavy."))
    ceremony = one_step(num_agents=2, output_contract={"json_schema": SCHEMA})
    record = await engine.run(ceremony, model=[author, critic], judge=prefers("best"))

    assert json.loads(record.text)["kg"] == 9


@pytest.mark.parametrize(
    ("answer", "confidence", "valid"),
    [("yes", 70, True), ("yes", 69, False), ("no", 99, False), ("yes", 900, False)],
)
async def test_a_claim_needs_the_support_of_the_text_that_it_cites(
    engine, answer, confidence, valid
):
    evidence = {"allowed_refs_from_context": "pack", "semantic_support": {}}
    ceremony = one_step(output_contract={"evidence": evidence}) | {"inputs": {"required": ["pack"]}}
    pack = [{"id": "e1", "text": "Flight log."}, {"id": "e2", "text": "An invoice."}]
    judge = Scripted(validate={"answer": answer, "confidence": confidence, "reason": "Read it."})
    model = Scripted(claims("e1"), repair=claims("e1"))
    record = await engine.run(ceremony, {"pack": pack}, model=model, judge=judge)

    assert record.steps[0].proposals[0].valid is valid
    assert "Flight log." in judge.prompts[0].text and "invoice" not in judge.prompts[0].text


async def test_evidence_that_cannot_be_read_is_refused_before_any_call(engine):
    evidence = {"allowed_refs_from_context": "pack"}
    ceremony = one_step(output_contract={"evidence": evidence}) | {"inputs": {"required": ["pack"]}}
    with pytest.raises(UsageError, match="the input `pack` lists the evidence"):
        await engine.run(ceremony, {"pack": "e1, e2"}, model="noop")


async def test_a_question_is_put_to_a_model_only_after_the_cheap_checks_pass(engine):
    checks = [{"question": "Is it safe?"}, {"check": "max_words", "options": {"limit": 2}}]
    judge = Scripted(validate={"answer": "no", "reason": "It burns."})
    model = Scripted("Use a lithium pack.", repair="Use LiPo.")
    record = await engine.run(one_step(validators=checks), model=model, judge=judge)

    assert len(judge.prompts) == 1
    assert "failed Is it safe?: It burns." in record.reason


async def test_slow_checks_hold_up_neither_each_other_nor_the_store(engine):
    seats = 40
    all_begun = Barrier(seats + 1, timeout=20)

    def slow(_text):
        return all_begun.wait() >= 0

    council = [Scripted(f"Answer {n}.") for n in range(seats)]
    run = asyncio.create_task(
        engine.deliberate(
            "Which?", council=council, rounds=0, validators=[slow], config={"judge": False}
        )
    )
    while all_begun.n_waiting < seats and not run.done():
        await asyncio.sleep(0.01)

    assert [summary.status for summary in await engine.runs()] == ["running"]
    all_begun.wait()
    assert all(proposal.valid for proposal in (await run).steps[0].proposals)
