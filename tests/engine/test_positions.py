"""The council decides between positions: who agrees, whose case is judged, and when it may act."""

import json
import random

import pytest

from benchmarks.replay import GOOD, POOR, replay
from concilio import BadCeremony, Engine
from concilio.assess.rejudge import changes, rejudge
from concilio.audit.explanation import explain
from concilio.audit.minutes import minutes
from concilio.audit.pages import page
from concilio.journal.phrases import dissent, firmness
from concilio.journal.values import Calibration
from concilio.mcp.progress import Progress
from concilio.rules.v2.selection import rank
from concilio.testing import (
    Scripted,
    always,
    confirmation,
    failure,
    objections,
    prefers,
    revision,
    taking,
)
from concilio.verify.verification import verify
from tests.support.command import concilio, concilio_json
from tests.support.workloads import gated as with_a_gate


def improved(prompt):
    before = prompt.subject
    text = (
        json.loads(before.text) | {"more": 1} if before.text[0] == "{" else f"{before.text} More."
    )
    return revision(text, *["fixed"] * len(before.objections))


def seats(*positions, **lines):
    """Seat n drafts "Text n for POSITION."."""
    return [
        Scripted(taking(it, f"Text {n} for {it}."), name=f"m{n}", **{"revise": improved} | lines)
        for n, it in enumerate(positions, 1)
    ]


async def verified(engine, record):
    assert verify(await engine.stored(record.id)).faults == []
    assert page(record) and minutes(record)
    return record


async def decide(engine, council, judge=None, **options):
    judge = judge or always("A")
    return await verified(
        engine, await engine.deliberate("Which?", council=council, judge=judge, **options)
    )


def gated(when, size=3, **config):
    participants = [{"name": f"s{n}", "model": f"python:m{n}"} for n in range(1, size + 1)]
    step = {"prompt": "Ship it?", "participants": participants, **config}
    return {
        "states": [{"id": "REVIEW", "initial": True}, {"id": "SHIPPED", "terminal": True}],
        "steps": [{"id": "review", "state": "REVIEW", "config": step}],
        "transitions": [{"from": "REVIEW", "to": "SHIPPED", "when": when}],
    }


@pytest.fixture
def run(home):
    async def go(ceremony, council, judge, then=None, **options):
        async with Engine(models={seat.name: seat for seat in council}, judge=judge) as engine:
            record = await engine.run(ceremony, **options)
            return await verified(engine, await then(engine, record) if then else record)

    return go


def verdicts(*said, **lines):
    return [
        Scripted(
            {"verdict": it, "why": f"reason {n}"}, name=f"m{n}", **{"revise": improved} | lines
        )
        for n, it in enumerate(said, 1)
    ]


CONTRACT = {"output_contract": {"allowed_values": {"verdict": ["approve", "block"]}}}
APPROVED = "steps.review.output.verdict == 'approve'"
NO_BLOCKERS = "steps.review.open_blockers == 0"


@pytest.mark.parametrize(
    ("positions", "favourite", "outcome", "position", "calls", "said"),
    [
        ("xxx", "for x", "clear", "x", 8, "3 of 3 seats, on 3 models"),
        ("xxy", "for x", "clear", "x", 12, "the judge agreed in both orders"),
        ("xxy", "for y", "lean", "y", 12, "the judge overruled 2 seats"),
        ("xxy", "neither", "lean", "x", 12, "the judge could not tell"),
        ("xyz", "for z", "lean", "z", 18, "1 of 3 seats; the judge preferred it"),
        ("xy", "for y", "clear", "y", 10, "1 of 2 seats"),
        ("xyz", "neither", "tied", None, 18, "the seats are split"),
    ],
)
async def test_the_table(engine, positions, favourite, outcome, position, calls, said):
    council = seats(*positions, critique=objections("Thin."))
    record = await decide(engine, council, prefers(favourite))
    [step] = record.steps

    assert (step.outcome, step.position) == (outcome, position or step.position)
    assert sum(call.phase != "group" for call in record.calls) == calls
    assert said in firmness(step) and "1.00" not in firmness(step)
    assert len(dissent(step)) == len(set(positions)) - 1
    assert "My position" not in step.text and not step.open_objections


@pytest.mark.parametrize(
    ("same", "agreement"), [(["yes"], "unanimous"), (["yes", "no"], "split"), (["no"], "split")]
)
async def test_two_lines_are_one_position_only_in_both_orders(engine, same, agreement):
    judge = Scripted(group=[{"agree": it} for it in same], compare={"winner": "A", "reason": ""})
    record = await decide(engine, seats("Add a replica", "Use a standby"), judge)

    assert record.steps[0].agreement == agreement
    assert not any("Text" in p.text for p in judge.prompts if p.phase == "group")


async def test_grouping_calls_grow_with_the_seats_and_not_with_their_pairs(engine):
    record = await decide(engine, seats(*(f"course {n}" for n in range(30))), rounds=0)

    assert sum(call.phase == "group" for call in record.calls) <= 4 * 30


async def test_a_case_is_written_from_every_draft_and_objection_and_knows_its_rivals(engine):
    council = seats("x", "x", "rival", critique=objections("Thin."))
    await decide(engine, council)

    [prompt] = [p for p in council[0].prompts if p.phase == "revise"]
    assert prompt.subject.others == ["Text 2 for x."] and prompt.subject.rivals == ["rival"]
    assert len(prompt.subject.objections) == 2
    assert "revise" not in [p.phase for p in council[1].prompts]


@pytest.mark.parametrize(("favourite", "text"), [("neither", "More."), ("Text 2", "Text 2")])
async def test_drafts_that_are_no_choice_are_merged_and_the_merge_must_hold(
    engine, favourite, text
):
    [step] = (await decide(engine, seats(None, None, None), prefers(favourite))).steps

    assert (step.agreement, step.position) == (None, None)
    assert text in step.text and len(step.comparisons) == 6


async def test_a_revision_that_is_worse_gives_way_to_its_draft(engine):
    council = seats("x", "x", critique=objections("Thin."), confirm=confirmation(worse=True))
    [step] = (await decide(engine, council)).steps

    assert step.text == "Text 1 for x." and len(step.open_objections) == 1


async def test_a_case_that_leaves_its_position_holds_the_new_one_alone(engine):
    lines = {"revise": revision("Now y.", position="y"), "confirm": confirmation(left=True)}
    [step] = (await decide(engine, seats("x", "x", "x", **lines))).steps

    assert [(held.text, len(held.seats)) for held in step.positions] == [("x", 2), ("y", 1)]
    assert (step.outcome, step.text) == ("lean", "Text 1 for x.")


@pytest.mark.parametrize(
    ("own", "line", "left"),
    [
        ("Integers", "decimal", True),
        ("Integers", "Use an integer type", False),
        ("Use `decimal` now", "Use decimal", False),
        ("6 licences cost $270", "6 licences cost $3,240", True),
        ("6 licences cost $3240", "$3,240.00", False),
    ],
)
async def test_a_changed_line_is_seen_whatever_the_checker_says(engine, own, line, left):
    lines = {"critique": objections("Thin."), "revise": revision("New.", position=line)}
    council = [*seats(own, **lines), *seats("Use `decimal`", **lines)]
    [step] = (await decide(engine, council)).steps

    assert step.position_of("p1").text == line
    assert any(proposal.copy_of == "p1" for proposal in step.proposals) == left


@pytest.mark.parametrize("config", [{}, {"options": ["x", "y"]}])
async def test_a_draft_that_argues_against_its_own_line_is_no_agreement(engine, config):
    council = seats("x", "x", confirm=confirmation(agrees=False))
    [step] = (await decide(engine, council, prefers("More"), config=config)).steps

    assert step.agreement == "split" and dissent(step) == ["Dissent (sceptic): Text 2 for x."]


@pytest.mark.parametrize("favourite", ["approve", "block", "neither"])
@pytest.mark.parametrize(
    "said", [("block", "block", "approve"), ("approve", "block", "block"), ("approve", "block")]
)
async def test_no_gate_opens_unless_most_seats_approve(run, said, favourite):
    record = await run(gated(APPROVED, len(said), **CONTRACT), verdicts(*said), prefers(favourite))

    assert record.state == "REVIEW" and record.status in ("waiting", "failed")


async def test_a_person_settles_a_divided_council_and_the_judge_then_vouches_for_nothing(run):
    async def choose(engine, record):
        assert record.status == "waiting" and "held by 1 of 2" in record.waiting_for[0].prompt
        return await engine.approve(record.id, "I read both.", choose="p1")

    council = verdicts("approve", "block")
    record = await run(gated(APPROVED, 2, **CONTRACT), council, prefers("block"), choose)

    assert (record.state, record.steps[0].position) == ("SHIPPED", "approve")
    assert "judge" not in firmness(record.steps[0])
    assert all(note.routine for note in explain(record).decision.notes)


@pytest.mark.parametrize(
    ("said", "config", "opens"),
    [
        (("approve", "approve", "block"), {}, True),
        (("approve", "approve", "block"), {"veto": ["block"]}, False),
        (("approve", "block"), {"on_tie": "pick"}, True),
    ],
)
async def test_a_majority_acts_unless_there_is_a_veto(run, said, config, opens):
    ceremony = gated(APPROVED, len(said), **CONTRACT, **config)

    assert ((await run(ceremony, verdicts(*said), prefers("approve"))).state == "SHIPPED") == opens


@pytest.mark.parametrize(
    ("when", "config"),
    [
        (APPROVED, {}),
        (APPROVED, {"position": "kind", "output_contract": {"required_fields": ["verdict"]}}),
        (
            "[steps.review.output].all(it, it.verdict == 'approve')",
            {"output_contract": {"required_fields": ["verdict"]}},
        ),
    ],
)
async def test_a_guard_must_hold_for_most_seats_however_they_were_grouped(run, when, config):
    said = enumerate(["approve", "block", "block"], 1)
    council = [Scripted({"kind": "k", "verdict": it, "n": n}, name=f"m{n}") for n, it in said]
    record = await run(gated(when, **config), council, prefers("approve"))

    assert record.status == "waiting" and "1 of 3 seats" in record.waiting_for[0].prompt


async def test_a_persons_choice_does_not_settle_what_a_resumed_step_decides_anew(run):
    down, ceremony = [True], gated(APPROVED, 2, **CONTRACT)
    ceremony["transitions"].append({"from": "REVIEW", "to": "SHIPPED", "when": NO_BLOCKERS})
    council = verdicts(
        "approve", "block", critique=lambda _: failure("unauthorized") if down else objections()
    )

    async def choose_and_resume(engine, record):
        assert (await engine.approve(record.id, "Block it.", choose="p2")).status == "failed"
        down.clear()
        return await engine.resume(record.id)

    assert (await run(ceremony, council, prefers("approve"), choose_and_resume)).status == "waiting"


@pytest.mark.parametrize(
    ("texts", "lines"),
    [
        ("aaa", {"revise": failure("unauthorized")}),
        ("aaa", {"confirm": confirmation(worse=True)}),
        ("abcdef", {"confirm": confirmation(met=False)}),
    ],
)
async def test_a_blocker_on_another_holders_draft_is_not_lost(run, texts, lines):
    lines = {"revise": improved} | lines
    council = [Scripted(taking("x", it), name=f"m{n}", **lines) for n, it in enumerate(texts, 1)]
    blocker = objections("Unsafe.", severity="blocker")  # The first seat reviews the last.
    council[0] = Scripted(taking("x", texts[0]), name="m1", critique=blocker, **lines)
    record = await run(gated(NO_BLOCKERS, len(texts)), council, always("A"))

    assert record.state == "REVIEW" and record.steps[0].open_objections


async def test_seats_that_take_one_veto_agree_whatever_else_they_say(engine):
    council = [Scripted({"verdict": "block", "risk": risk}) for risk in "abc"]
    allowed = {"verdict": ["approve", "block"], "risk": [*"abc"]}
    config = {"veto": "block", "output_contract": {"allowed_values": allowed}}
    [step] = (await decide(engine, council, config=config)).steps

    assert (step.outcome, dissent(step)) == ("clear", []) and "3 of 3" in firmness(step)


async def test_an_absent_seat_might_have_vetoed(run):
    council = [*verdicts("approve", "approve"), Scripted(failure("unauthorized"), name="m3")]
    record = await run(gated(APPROVED, veto=["block"], **CONTRACT), council, always("A"))

    assert record.status == "waiting" and "could have vetoed" in record.waiting_for[0].prompt


async def test_different_sums_are_different_positions_and_no_executor_gets_either(home):
    paid, model = [], Scripted([{"pay": n} for n in (100, 9000, 50)])
    plan = {"prompt": "Pay.", "num_agents": 3, "output_contract": {"required_fields": ["pay"]}}
    pay = {"id": "pay", "kind": "execute", "config": {"executor": "bank"}}
    async with Engine(model=model, judge=prefers("9000"), executors={"bank": paid.append}) as it:
        record = await it.run({"steps": [{"id": "plan", "config": plan}, pay]})

    assert (record.status, record.steps[0].agreement, paid) == ("waiting", "split", [])


@pytest.mark.parametrize(
    ("lines", "opens"),
    [
        ({}, True),
        ({"confirm": confirmation(met=False)}, False),
        ({"confirm": failure("unauthorized")}, False),
        ({"critique": failure("unauthorized")}, False),
        ({"revise": lambda prompt: revision(prompt.subject.text, "fixed", "fixed")}, False),
    ],
)
async def test_only_a_confirmed_fix_clears_a_blocker(run, lines, opens):
    council = seats("x", "x", **{"critique": objections("Unsafe.", severity="blocker")} | lines)

    assert ((await run(gated(NO_BLOCKERS, 2), council, always("A"))).state == "SHIPPED") == opens


async def test_resuming_makes_the_reviews_that_an_outage_lost(run):
    down = [True]

    def critique(_):
        return failure("unauthorized") if down else objections("Unsafe.", severity="blocker")

    async def resume(engine, record):
        assert record.status == "failed" and "unknown" in record.reason
        down.clear()
        return await engine.resume(record.id)

    record = await run(
        gated(NO_BLOCKERS, 2), seats("x", "x", critique=critique), always("A"), resume
    )

    assert record.state == "SHIPPED"
    assert [o.confirmed for o in record.steps[0].winning.objections] == [True]


async def test_fast_stops_at_unanimous_drafts_unless_a_guard_reads_the_objections(run):
    plain = await run(gated("true"), seats(*"xxx"), always("A"), fast=True)
    guarded = await run(gated(NO_BLOCKERS), seats(*"xxx"), always("A"), fast=True)

    assert [call.phase for call in plain.calls] == ["draft"] * 3
    assert "not reviewed" in minutes(plain)
    assert sum(call.phase == "critique" for call in guarded.calls) == 3


async def test_without_positions_the_calls_are_those_of_choreographers_protocol(engine):
    model = Scripted(["a", "b", "c"], critique=objections("Thin."), revise=improved)
    record = await decide(engine, [model] * 3, config={"positions": False})

    assert record.usage.calls == 15 and record.steps[0].agreement is None
    assert not any("position" in prompt.text for prompt in model.prompts)


@pytest.mark.parametrize("positions", ["xxy", "xxx", [None] * 3])
async def test_rejudging_keeps_the_groups_and_the_cases(engine, positions):
    old = await decide(engine, seats(*positions), prefers("More"))
    new = await verified(engine, await rejudge(engine, old.id, judge=prefers("Text 3")))
    [before], [after] = old.steps, new.steps

    assert {call.phase for call in new.calls} <= {"compare"}
    assert [(p.text, p.seats) for p in after.positions] == [
        (p.text, p.seats) for p in before.positions
    ]
    assert changes(old, new)[0].winner_changed == (positions != "xxx")


async def test_a_result_that_lost_to_one_model_is_not_clear_and_shows_that_answer(engine):
    council = seats(*"xx", baseline="The plain answer.")
    record = await decide(engine, council, prefers("plain"), config={"baseline": True})

    assert record.steps[0].outcome == "lean"
    assert "The plain answer." in concilio("show").stdout


def test_every_view_leads_with_the_question_the_position_and_the_dissent(sim):
    sim("--tokens", 20, "--positions", "aab", "--bias", 5)
    ask = [
        "ask",
        "Which store?",
        "--option",
        "Postgres",
        "--option",
        "Redis",
        "--model",
        "vllm:sim",
    ]
    views = [concilio(*ask).stdout, concilio("why").stdout]
    views += [concilio("export", "--format", kind).stdout for kind in ("md", "html")]

    for view in views:
        places = [view.index(it) for it in ("Which store?", "Postgres", "2 of 3", "Dissent", "q=")]
        assert places == sorted(places)
    assert concilio_json("stats")["agreements"] == {"majority": 1}


async def test_an_assistant_is_told_the_position_and_the_dissent(engine):
    told = Progress.of(await decide(engine, seats(*"xxy")))

    assert (told.position, told.dissent) == ("x", ["Dissent (strategist): y. Text 3 for y."])


async def test_the_criteria_for_a_vendor_are_fixed_without_seeing_any(sim):
    sim("--tokens", 20)
    inputs = {"need": "Error tracking.", "vendors": "Alder and Birch."}
    async with Engine() as engine:
        record = await engine.run("vendor-choice", inputs, {"offer": "Cedar's."}, model="vllm:sim")
    prompts = {record.prompt_of(call) for call in record.calls if call.key.step == "criteria"}

    assert prompts and not any("Alder" in it or "Cedar" in it for it in prompts)
    assert record.steps[1].position == json.loads(record.text)["vendor"]


async def test_replayed_drafts_are_right_more_often_than_any_one_of_their_models(home):
    lot, rows = random.Random(1), []
    for n in range(60):
        taken = ["C" if lot.random() < 0.65 else lot.choice("DEFG") for _ in range(3)]
        drafts = [{"model": m, "option": o, "text": f"{m} on {n}."} for m, o in enumerate(taken)]
        options = dict.fromkeys("CDEFG", "")
        rows.append({"task": f"Q{n}", "options": options, "answer": "C", "drafts": drafts})
    best = max(sum(row["drafts"][m]["option"] == "C" for row in rows) for m in range(3))

    for habits, examined in ((GOOD, False), (POOR, True)):
        tally = await replay(rows, habits, examined, seeds=1)
        assert sum(n for (_, right), n in tally.items() if right) > best


def held_when(when, **config):
    """It ships, and pays, unless the guard holds it back."""
    ceremony = gated("true", **config)
    pay = {"id": "pay", "state": "PAY", "kind": "execute", "config": {"executor": "pay"}}
    ceremony["states"] += [{"id": "PAY"}, {"id": "HELD", "terminal": True}]
    ways = [("REVIEW", "HELD", when), ("REVIEW", "PAY", "true"), ("PAY", "SHIPPED", "true")]
    transitions = [{"from": start, "to": end, "when": when} for start, end, when in ways]
    return ceremony | {"steps": [*ceremony["steps"], pay], "transitions": transitions}


async def paid(ceremony, council, judge):
    jobs, models = [], {seat.name: seat for seat in council}
    async with Engine(models=models, judge=judge, executors={"pay": jobs.append}) as engine:
        return await verified(engine, await engine.run(ceremony)), jobs


@pytest.mark.parametrize("spelling", ["block", "Block"])
async def test_a_guard_reads_a_position_as_the_file_spells_it(home, spelling):
    said, mended = ({"verdict": it, "amount": 100} for it in (spelling, "block"))
    council = [Scripted(said, repair=mended, name=f"m{n}") for n in (1, 2, 3)]
    ceremony = held_when("steps.review.position == 'block'", veto="block", **CONTRACT)
    record, jobs = await paid(ceremony, council, always("A"))

    assert (record.state, jobs) == ("HELD", [])


def test_a_guard_cannot_compare_a_position_of_several_fields():
    contract = {"allowed_values": {"verdict": ["approve", "block"], "risk": ["low", "high"]}}
    with pytest.raises(BadCeremony, match="made of verdict and risk"):
        Engine().load(gated("steps.review.position != 'block'", output_contract=contract))


async def test_a_guard_that_would_hold_the_run_back_for_most_seats_is_not_passed_by(home):
    drafts = [{"kind": "fix", "verdict": it} for it in ("approve", "block", "block")]
    council = [Scripted(it, name=f"m{n}") for n, it in enumerate(drafts, 1)]
    config = {"position": "kind", "output_contract": {"required_fields": ["kind"]}}
    ceremony = held_when("steps.review.output.verdict == 'block'", **config)
    record, jobs = await paid(ceremony, council, prefers("approve"))

    assert (record.status, jobs) == ("waiting", [])


@pytest.mark.parametrize(
    ("lines", "new", "check"),
    [
        (["Keep the table"] * 3, "Drop the table", failure("refused")),
        (["Do not ship", "Do not ship", "Ship"], "Ship", confirmation()),
        (["Ship the release"] * 3, "Do not ship the release", confirmation()),
    ],
)
async def test_a_case_that_turns_round_does_not_take_its_seats_along(home, lines, new, check):
    council = seats(*lines, revise=revision("Turned.", position=new), confirm=check)
    judge = prefers("Turned")
    record, jobs = await paid(held_when("steps.review.open_objections > 9"), council, judge)

    assert record.steps[0].agreement != "unanimous"
    assert (record.status, jobs) == ("waiting", [])


async def test_positions_that_could_not_be_grouped_reach_no_executor(home):
    def compare(prompt):
        return {"winner": "A" if "Drop" in prompt.subject.a else "B"}

    judge = Scripted(compare=compare, group=failure("refused"))
    record, jobs = await paid(
        held_when("steps.review.open_objections > 9"), seats("Drop", "Keep", "Keep it"), judge
    )

    assert (record.status, jobs) == ("waiting", [])


@pytest.mark.parametrize(("repaired", "opens"), [("Run as root.", False), ("Run as app.", True)])
async def test_a_fix_is_checked_again_after_a_repair(run, repaired, opens):
    long = revision("Run as a user with no rights at all.", "fixed")
    council = [
        Scripted(taking("Run", "Run as root."), name="m1", revise=long, repair=repaired),
        Scripted(
            taking("Wait", "Wait."), name="m2", critique=objections("Root.", severity="blocker")
        ),
    ]
    short = [{"check": "max_words", "options": {"limit": 4}}]
    record = await run(gated(NO_BLOCKERS, 2, validators=short), council, prefers("Run"))

    assert (record.state == "SHIPPED") == opens


async def test_a_winner_that_no_seat_could_review_waits_for_a_person(run):
    ceremony = gated(NO_BLOCKERS, 2)
    ceremony["steps"][0]["config"]["participants"][1] = {"name": "ana", "human": True}

    async def answer(engine, record):
        return await engine.answer(record.id, taking("y", "Wait."))

    record = await run(ceremony, seats("x"), prefers("for x"), answer)

    assert "no other seat could review it" in record.reason and record.status == "waiting"


@pytest.mark.parametrize(("low", "position"), [(None, "x"), (0.4, "x"), (0.6, "y")])
async def test_a_local_judge_overrules_only_after_passing_an_exam(engine, low, position):
    record = await decide(engine, seats(*"xxy"), prefers("for y"))
    [step], judge = record.steps, "local:small"
    for comparison in step.comparisons:
        comparison.judge = judge
    marks = {"pairs": 99, "accuracy": 0.7, "high": 0.8, "ties": 0, "at": 0}
    if low:
        record.calibrations = [
            Calibration(judge=judge, method="pairwise", exam="e", low=low, **marks)
        ]

    assert step.position_of(rank(record, step).winner).text == position


async def test_drafts_stay_together_when_their_case_takes_another_option(engine):
    lines = {"revise": revision("Now y.", position="y"), "confirm": confirmation(agrees=False)}
    record = await decide(engine, seats(*"xxx", **lines), config={"options": ["x", "y"]})

    assert [(it.text, len(it.seats)) for it in record.steps[0].positions] == [("x", 2), ("y", 1)]


@pytest.mark.parametrize("line", ["fixed", "direct response to task requirements"])
async def test_a_revisions_stray_line_does_not_become_the_position(engine, line):
    council = seats(*["It takes 3 bolts"] * 3, revise=revision("Two and one.", position=line))
    [step] = (await decide(engine, council)).steps

    assert (step.position, step.agreement) == ("It takes 3 bolts", "unanimous")


async def test_a_case_that_drops_the_sum_on_which_the_seats_agreed_is_not_paid(home):
    paid = []
    lines = {"critique": objections("Vague."), "revise": revision({"pay": "all of it"}, "fixed")}
    model = Scripted({"pay": 100}, **lines)
    plan = {"prompt": "Pay.", "num_agents": 3, "output_contract": {"required_fields": ["pay"]}}
    pay = {"id": "pay", "kind": "execute", "config": {"executor": "bank"}}
    async with Engine(model=model, judge=prefers("all"), executors={"bank": paid.append}) as it:
        record = await it.run({"steps": [{"id": "plan", "config": plan}, pay]})

    assert (record.status, paid) == ("waiting", [])


async def test_one_line_beside_a_seat_that_sees_no_choice_needs_no_pairing_and_verifies(engine):
    record = await decide(engine, seats("x", None), prefers("for x"))

    assert (record.steps[0].agreement, record.steps[0].pairings) == ("split", [])


async def test_a_version_that_stands_for_a_position_gives_it_its_own_line(engine):
    revise = [
        revision("Tea it is.", "fixed", position="Tea"),
        revision("No tea.", position="No tea"),
    ]
    council = seats("Some tea", "Some tea", critique=objections("Vague."), revise=revise)
    [step] = (await decide(engine, council, prefers("it is"), rounds=2)).steps

    assert (step.text, step.position) == ("Tea it is.", "Tea")


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ({}, "completed"),
        ({"revise": failure("unauthorized")}, "waiting"),
        ({"confirm": confirmation(worse=True)}, "waiting"),
    ],
)
async def test_a_blocker_against_a_position_does_not_go_with_its_case(run, lines, status):
    def critique(prompt):
        return objections(*["Unsafe."] * ("Text 2" in prompt.subject), severity="blocker")

    council = seats("x", "x", critique=critique, **lines)
    record = await run(gated("steps.review.open_blockers == 0", 2), council, prefers("Text 1"))

    assert record.status == status


async def test_a_second_judge_that_ties_the_same_positions_changes_no_winner(engine):
    def critique(prompt):
        return objections(*["Unsafe."] * (faulty in prompt.subject), severity="blocker")

    council = seats("x", "y", critique=critique, confirm=confirmation(met=False))
    for faulty in ("for x", "for y") * 3:
        old = await decide(engine, council)
        [change] = changes(old, await rejudge(engine, old.id, judge=always("B")))

        assert faulty not in old.text and not change.winner_changed


async def test_a_chosen_draft_goes_by_its_own_line_and_not_by_its_cases(engine):
    council = seats("Some tea", "Some tea", revise=revision("Green tea.", position="Green tea"))
    waiting = await engine.run(with_a_gate(num_agents=2), model=council, judge=always("A"))
    record = await engine.approve(waiting.id, "Any will do.", choose="p2")

    assert (record.text, record.steps[0].position) == ("Text 2 for Some tea.", "Some tea")
