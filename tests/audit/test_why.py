import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from concilio import Seat, UsageError
from concilio.audit.changes import abridged, changes, extent
from concilio.audit.explanation import explain
from concilio.journal.values import Calibration
from concilio.testing import Scripted, always, failure, prefers
from tests.audit.runs import HOSTILE, battery, council, everything
from tests.support.command import concilio, concilio_json
from tests.support.workloads import gated


def fates(record):
    return {standing.author: standing.fate for standing in explain(record).steps[-1].standings}


async def test_why_answers_every_question_about_a_decision(engine):
    await battery(engine)

    said = concilio("why").stdout

    for answer in (
        "Use two **LiPo** packs",
        "clear: the judge preferred Ada to Bo",
        "the winner holds in each order alone",
        "python:prefers has no calibration result",
        "Round 1, reviewed by Bo",
        "38 minutes is short of the 45 asked for.\n      → fixed and confirmed: Two packs give 47.",
        "It flies for [-38-] {+47+} minutes.",
        "Bo: lost to Ada",
        "With Bo as A and Ada as B, the judge chose B. It ranks higher in the script.",
        "Cy: could not win, as it failed max_words",
        "Repaired after a failed check",
        "it has 60 words, and the limit is 50",
        "11 calls",
        "cost unknown",
    ):
        assert answer in said


async def test_why_keeps_to_a_step_or_to_one_visit():
    record = await everything()

    visits = concilio_json("why", record.id, "choose")["steps"]
    second = explain(record, "choose/2")

    assert [step["key"] for step in visits] == ["choose/1", "choose/2"]
    assert [question.decision.approved for question in second.questions] == [True]
    with pytest.raises(UsageError, match="Did you mean `choose`"):
        explain(record, "chose")


async def test_why_in_full_cuts_nothing():
    await everything(lambda field: f"{field} {'and so on ' * 40}{field} ends")

    said = concilio("why", "--full").stdout

    assert [f for f in ("input", "task", "decision", "receipt") if f"{f} ends" not in said] == []
    assert "input ends" not in concilio("why").stdout


async def test_hostile_text_is_not_obeyed_by_a_terminal():
    first = await everything(lambda field: f"{field} {HOSTILE}")
    second = await everything()

    for arguments in (["why", first.id, "--full"], ["diff", first.id, second.id], ["stats"]):
        said = concilio(*arguments).stdout
        assert "\x1b" not in said and "\u202e" not in said and "[bold]x[/]" in said


async def test_a_tie_is_nobodys_victory(engine):
    record = await engine.deliberate("Choose.", council=council()[:2], judge=always("A"))
    winner = record.steps[0].winning.author

    assert sorted(fates(record).values()) == [
        f"tied for first; the tie rule picked {name}" for name in (winner, "it")
    ]


async def test_a_repeated_text_and_a_low_rating_are_told_apart_from_a_defeat(engine):
    seats = [
        Seat(n, model=Scripted(t)) for n, t in zip("ABC", ["Yes.", "Yes.", "No."], strict=True)
    ]
    config = {"judge": {"method": "score"}}

    record = await engine.deliberate("?", council=seats, judge=prefers("Yes"), config=config)

    assert fates(record)["B"] == "holds the position for which A speaks"
    assert fates(record)["C"].startswith("lost on score: ")
    assert "rated it" in explain(record).steps[0].standings[-1].reasons[0]


async def test_an_override_is_told_on_both_sides(engine):
    models = [Scripted(text, name=text) for text in ("best", "next", "last")]
    record = await engine.run(gated(), model=models, judge=prefers("best", "next"))
    best, chosen, _ = (proposal.author for proposal in record.steps[0].proposals)

    record = await engine.approve(record.id, "It is cheaper.", by="ana", choose="p2")

    assert fates(record)[chosen] == "chosen by ana: It is cheaper."
    assert fates(record)[best] == "the council's result, which ana overrode"


async def test_every_reason_for_doubt_is_noted(engine):
    judge = Scripted("Use B.", name="both", compare={"winner": "A", "reason": "First."})
    seats = [Scripted("Use A."), judge, Scripted(failure("unauthorized", "no key"), name="down")]

    record = await engine.deliberate("Choose.", council=seats, judge=judge, fast=True)

    why = explain(record)
    assert why.decision.firmness.endswith("(2 of 3 seats)")
    assert "no key" in why.decision.gaps[0] and "Fast protocol" in why.caveats[0]
    assert "also wrote a proposal" in why.decision.notes[0].text


async def test_a_judge_is_vouched_for_only_by_the_exam_of_the_method_that_it_used(engine):
    for method, low in (("pairwise", 0.8), ("score", 0.3)):
        marks = {"accuracy": low + 0.1, "low": low, "high": low + 0.2, "ties": 0, "at": 0}
        result = Calibration(judge="python:prefers", method=method, exam="it", pairs=9, **marks)
        await engine.store.calibrated(result)
    steps = [
        {"id": method, "config": {"prompt": "?", "num_agents": 2, "judge": {"method": method}}}
        for method in ("pairwise", "score")
    ]
    seats = [Scripted("Yes."), Scripted("No.")]

    why = explain(await engine.run({"steps": steps}, model=seats, judge=prefers("Yes")))

    notes = [note for step in why.steps for note in step.notes if "was right on" in note.text]
    assert [(note.text.split()[4], note.doubt) for note in notes] == [("90%", False), ("40%", True)]


async def test_a_skipped_revision_is_noted(engine):
    seats = council(revise=failure("refused", "it would not"))[:2]

    why = explain(await engine.deliberate("Choose.", council=seats, judge=prefers("LiPo")))

    assert why.decision.standings[0].ledger[0].effect == "not revised"
    assert any("not revised: its author gave no reply" in note.text for note in why.decision.notes)


texts = st.lists(st.sampled_from(["one ", "two ", "a long sentence ", "\n", "\n\n", " "])).map(
    "".join
)


@given(texts, texts)
def test_a_change_holds_both_versions(before, after):
    pieces = changes(before, after)

    assert "".join(p.text for p in pieces if p.kind != "removed") == after
    assert " ".join(p.text for p in pieces if p.kind != "added").split() == before.split()
    assert [p for p in abridged(pieces) if p.kind != "same"] == [
        p for p in pieces if p.kind != "same"
    ]


def test_one_word_changed_in_a_long_text_is_one_word():
    lines = [f"Line {n} says the same thing.\n" for n in range(30_000)]
    before = "".join(lines)

    pieces = abridged(changes(before, before.replace("Line 20000 says", "Line 20000 said")), 1)

    assert [p.text for p in pieces] == ["… 20000 ", "says ", "said ", "the … "]


def test_texts_too_repetitive_to_match_are_replaced_whole():
    pieces = changes("a b " * 100_000, "b a a " * 100_000)

    assert [piece.kind for piece in pieces] == ["removed", "added"]


@pytest.mark.parametrize("words", [4000, 100_000, 300_000])
def test_a_long_text_changed_all_over_is_counted_by_the_words_that_changed(words):
    before = " ".join(random.Random(0).choices([f"word-{n}" for n in range(50)], k=words))

    pieces = changes(before, re.sub(r"((?:\S+ ){9})\S+", r"\1changed", before))

    assert extent(pieces) == f"{words // 10:,} words added, {words // 10:,} removed"


def test_words_kept_between_a_long_removal_and_a_long_addition_are_unchanged():
    kept = "and these words stay "

    pieces = changes("old " * 50 + kept, kept + "new " * 50)

    assert [p.text for p in pieces if p.kind == "same"] == [kept]


def test_a_moved_paragraph_is_the_only_change():
    lines = [f"Paragraph {n} makes point {n * 7}.\n" for n in range(9)]

    pieces = changes("".join(lines), "".join([lines[7], *lines[:7], lines[8]]))

    assert [p.text for p in pieces if p.kind != "same"] == [lines[7], lines[7]]
