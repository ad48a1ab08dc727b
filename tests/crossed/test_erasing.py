"""Redaction meets passages, citations and positions: nothing is left, and the run verifies."""

import json

import pytest

from concilio.audit.exports import export
from concilio.cli.adr_folder import file_decision
from concilio.testing import Scripted, always, failure, objections, prefers, taking
from concilio.verify.redaction import redact
from concilio.verify.verification import verify_export
from tests.evidence.test_large_sources import LINES, Tight
from tests.support.workloads import one_step

CLAUSE = "\n".join(f"Clause {n}: Quillfeather pays {n} crowns, in secret." for n in range(5, 9))


async def erased(engine, record, *phrases):
    await redact(engine, record.id, phrases)
    whole = export(await engine.stored(record.id), "json")
    assert verify_export(whole).faults == []
    return whole


async def test_passages_and_quotations_that_hold_only_a_part_of_the_text_lose_that_part(engine):
    cited = 'Sign [deal: "Quillfeather pays 7 crowns"], [deal: "Entry 9: the weather"].'
    seat = Tight([{"look_up": [{"read": "deal", "at": "703"}]}, cited])
    deal = "\n".join([*LINES[:700], CLAUSE, *LINES[700:1400]])
    record = await engine.ask("Sign?", seats=1, model=seat, sources={"deal": deal})
    assert 'from="line 703">\nClause 7:' in seat.prompts[1].text

    whole = await erased(engine, record, CLAUSE)

    assert "Quillfeather" not in whole
    assert (await engine.record(record.id)).text == (
        'Sign [deal: "[redacted]"], [deal: "Entry 9: the weather"].'
    )


async def test_a_position_that_was_cut_short_or_folded_keeps_nothing_of_it(engine):
    sentence = "Quillfeather" + " and others" * 20
    seats = [Scripted(f"Sell to {sentence}."), Scripted("Keep it.")]
    cut = await engine.ask("Sell?", seats=2, model=seats, judge=always("A"))
    seat = Scripted(taking("Weißmann", "That one."))
    folded = await engine.ask("Who?", options=["Weißmann", "Nobody"], model=seat)

    assert "Quillfeather" not in await erased(engine, cut, sentence)
    assert "ssmann" not in await erased(engine, folded, "Weißmann")


@pytest.mark.parametrize("when", ["position.startsWith('An')", "open_blockers == 0"])
async def test_a_guard_whose_answer_the_masking_changes_is_not_taken_for_a_forgery(engine, when):
    def critique(prompt):
        return objections(*["Too dear."] * ("Bob" in prompt.subject), severity="blocker")

    def seat(name):
        return Scripted(taking(name, f"Hire {name}."), critique=critique, revise=Exception())

    [step] = one_step(num_agents=3, options=["Ann", "Bob"])["steps"]
    ceremony = {
        "states": [{"id": "A", "initial": True}, {"id": "B", "terminal": True}],
        "steps": [step | {"state": "A"}],
        "transitions": [{"from": "A", "to": "B", "when": f"steps.decide.{when}"}],
    }
    seats = [seat("Ann"), seat("Ann"), seat("Bob")]
    record = await engine.run(ceremony, model=seats, judge=prefers("Ann"))

    assert json.loads(await erased(engine, record, "Ann", "Bob"))["record"]["state"] == "B"


async def test_a_decision_record_that_is_filed_again_loses_the_text_from_its_name(engine, tmp_path):
    async def file(record):
        file_decision(await engine.stored(record.id), engine.trusted_keys, tmp_path / "adr")

    await file(first := await engine.ask("Sell to Quillfeather?", seats=1, model="noop"))
    await file(second := await engine.revisit(first.id))
    await redact(engine, first.id, ["Quillfeather"])
    await file(first)
    successor = (tmp_path / "adr/0002-sell-to-quillfeather.md").read_text()
    assert "(0001-sell-to-redacted.md)" in successor
    await redact(engine, second.id, ["Quillfeather"])
    await file(second)

    filed = {it.name: it.read_text() for it in (tmp_path / "adr").iterdir()}
    assert len(filed) == 4 and "quillfeather" not in str(filed).lower()
    assert "It supersedes ADR-0001" in filed["0002-sell-to-redacted.md"]


async def test_a_ranking_that_the_tie_rule_left_unjudged_or_not_still_verifies(engine):
    """The leader met only one of the two that share the second place."""
    won = {"ab": "A", "ba": "B", "bd": "A", "db": "B", "cd": "A", "dc": "A"}

    def compare(prompt):
        pair = prompt.subject.a[0] + prompt.subject.b[0]
        return {"winner": won[pair]} if pair in won else failure("unauthorized")

    seats, judge = [Scripted(f"{it} by Quillfeather") for it in "abcd"], Scripted(compare=compare)
    for _ in range(12):
        record = await engine.ask("Which?", rounds=0, model=seats, judge=judge)
        if record.status == "failed":
            await engine.cancel(record.id)
        await erased(engine, record, "Quillfeather")
