"""Where people, citations, loops and later runs meet, a view must not leave out what matters."""

import pytest

from concilio import Conflict
from concilio.audit.adr import decision_record
from concilio.audit.difference import compare
from concilio.audit.exports import export
from concilio.cli.adr_folder import file_decision
from concilio.journal.phrases import firmness
from concilio.journal.summary import EARLIER
from concilio.testing import Scripted, always, confirmation, objections, prefers, revision, taking
from concilio.verify.redaction import redact
from tests.support.command import concilio
from tests.support.workloads import gated

WITH_A_PERSON = gated(participants=["a", "b", {"name": "Ana", "human": True}], options=["x", "y"])


def agreeing(position):
    return {"model": Scripted(taking(position, f"For {position}.")), "judge": always("A")}


async def test_a_gate_says_that_a_dissent_quotes_falsely(engine):
    run = await engine.run(WITH_A_PERSON, sources={"offer": "It costs 900."}, **agreeing("x"))
    with pytest.raises(Conflict) as refusal:
        await engine.approve(run.id, "Fine.")

    run = await engine.answer(run.id, taking("y", 'It is dear [offer: "costs 9,000"].'))

    assert "Use `answer`" in refusal.value.fix
    assert "Dissent (Ana, with a false citation)" in run.waiting_for[0].shown


async def test_whoever_leaves_a_seat_empty_is_named_at_the_gate_and_in_the_minutes(engine):
    run = await engine.run(WITH_A_PERSON, **agreeing("x"))

    run = await engine.reject(run.id, "She is away.", by="bo")

    said = "bo made no proposal for the seat Ana: She is away."
    assert said in run.waiting_for[0].shown
    assert said in export(await engine.stored(run.id), "md")
    assert 'decision-makers: ""' in decision_record(run)


async def test_a_seat_that_comes_over_is_counted_apart_but_named(engine):
    convert = Scripted(
        taking("y", "For y."), revise=revision("Now x, after all.", "fixed", position="x")
    )
    critic = Scripted(
        taking("x", "For x."),
        critique=objections("Wrong."),
        confirm=confirmation(left=True),
        name="critic",
    )
    record = await engine.ask(
        "Which?", seats=2, options=["x", "y"], model=[convert, critic], judge=prefers("after all")
    )

    assert "1 of 2 seats, and 1 more with another case for it" in firmness(record.steps[0])


async def test_runs_that_looped_differently_are_compared_by_their_final_results(engine):
    drafts = Scripted([taking("x", "First try."), taking("x", "Second try.")])
    looped = await engine.run(gated(num_agents=1), model=drafts)
    looped = await engine.reject(looped.id, "No.")
    straight = await engine.run(gated(num_agents=1), model=Scripted(taking("x", "Second try.")))

    [results] = [it for it in compare(looped, straight).sections if it.topic == "results"]

    assert results.rows and all("earlier visit 1" in row.name for row in results.rows)


async def test_a_revisited_follow_up_is_told_of_the_decision_that_stands_now(engine):
    first = await engine.ask("Renew?", **agreeing("Renew"))
    later = await engine.ask("For how long?", follow=first.id, **agreeing("A year"))
    await engine.revisit(first.id, **agreeing("Switch"))

    again = await engine.revisit(later.id, **agreeing("Not at all"))

    assert "Its position: Switch" in again.inputs[EARLIER]
    assert "For Renew" not in again.inputs[EARLIER]


async def test_a_redacted_record_does_not_name_the_file_that_it_supersedes(engine, tmp_path):
    first = await engine.ask("Renew Globex?", **agreeing("Yes"))
    file_decision(await engine.stored(first.id), engine.trusted_keys, tmp_path / "adr")
    again = await engine.revisit(first.id, **agreeing("No"))
    await redact(engine, again.id, ["Globex"])

    file_decision(await engine.stored(again.id), engine.trusted_keys, tmp_path / "adr")

    [page] = (tmp_path / "adr").glob("0002-*.md")
    assert "globex" not in page.read_text().lower() and "ADR-0001" in page.read_text()


async def test_a_record_marked_deprecated_no_longer_stands(engine, tmp_path):
    record = await engine.ask("Renew?", **agreeing("Yes"))
    file_decision(await engine.stored(record.id), engine.trusted_keys, folder := tmp_path / "adr")
    assert "of 1 standing" in concilio("stale", folder).stdout

    [page] = folder.glob("*.md")
    page.write_text(page.read_text().replace('status: "accepted"', "status: deprecated"))

    assert "of 0 standing" in concilio("stale", folder).stdout
