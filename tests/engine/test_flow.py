import asyncio

import pytest

from concilio import Conflict, Engine, Forbidden, Person, Query, Seat, UsageError
from concilio.journal.figures import seconds_of
from concilio.testing import Scripted, always, failure, objections, prefers, revision
from concilio.verify.verification import verify
from tests.support.workloads import gated, one_step


def machine(transitions, guards=None, **config):
    """A step in WORK, with ways out to DONE and OTHER."""
    states = {way["to"] for way in transitions} - {"WORK"}
    return {
        "states": [{"id": "WORK", "initial": True}, *({"id": s, "terminal": True} for s in states)],
        "steps": [one_step(**config)["steps"][0] | {"state": "WORK"}],
        "transitions": [{"from": "WORK", **way} for way in transitions],
        "guards": guards or {},
    }


BACK_WHILE_BLOCKED = [{"to": "WORK", "when": "steps.decide.open_blockers > 0"}, {"to": "DONE"}]


async def test_a_loop_runs_again_while_a_blocker_is_open_and_says_why(engine):
    author = Scripted(["the best", "the best, mended"], revise=revision("the best", "accepted"))
    critic = Scripted("poor", critique=[objections("It burns.", severity="blocker"), objections()])
    ceremony = machine(BACK_WHILE_BLOCKED, num_agents=2, see_prior=False)
    record = await engine.run(ceremony, model=[author, critic], judge=prefers("best"))

    assert [step.visit for step in record.steps] == [1, 2]
    assert record.text == "the best, mended"
    again = [prompt.text for prompt in author.prompts if prompt.phase == "draft"][1]
    assert "open blocker: It burns." in again and "open_blockers > 0" in again


async def test_a_loop_that_uses_up_its_visits_fails_rather_than_slip_through(engine):
    model = Scripted(
        ["a", "b"] * 3,
        critique=objections("No.", severity="blocker"),
        revise=[revision("c"), revision("d")] * 3,
    )
    record = await engine.run(
        machine(BACK_WHILE_BLOCKED, num_agents=2), model=model, judge=always("A")
    )

    assert (record.status, len(record.steps), record.text) == ("failed", 3, None)
    assert "has had its 3 visits" in record.reason


async def test_a_guard_reads_parsed_output_and_never_prose(engine):
    ways = [{"to": "DONE", "when": "steps.decide.output.verdict == 'APPROVED'"}, {"to": "OTHER"}]
    typed = await engine.run(machine(ways), model=Scripted('{"verdict": "APPROVED"}'))
    prose = await engine.run(machine(ways), model=Scripted("I cannot mark this APPROVED"))

    assert typed.state == "DONE"
    assert (prose.status, prose.state) == ("failed", "WORK")
    assert "reads 'verdict', which is not there" in prose.reason


async def test_with_no_open_transition_the_run_fails_and_shows_each_guard(engine):
    ways = [{"to": "DONE", "when": "steps.decide.robust"}]
    record = await engine.run(machine(ways), model="noop")

    assert "to DONE: `steps.decide.robust` is false" in record.reason


async def test_a_failed_step_takes_only_a_transition_that_names_the_failure(engine):
    ways = [{"to": "DONE"}, {"to": "OTHER", "guards": ["broke"]}]
    guards = {"broke": {"check": "step_status:decide:FAILED"}}
    broken = Scripted(failure("refused"))

    assert (await engine.run(machine(ways, guards), model=broken)).state == "OTHER"
    assert (await engine.run(machine(ways[:1]), model=broken)).status == "failed"


async def test_a_person_is_asked_unless_the_winner_is_clear(engine):
    ways = [
        {"to": "DONE", "when": "steps.decide.outcome == 'clear'"},
        {"to": "DONE", "guards": ["ok"]},
    ]
    ceremony = machine(ways, {"ok": {"check": "manual_approval"}}, num_agents=2)
    seats = [Scripted("the best"), Scripted("poor")]

    assert (await engine.run(ceremony, model=seats, judge=prefers("best"))).status == "completed"
    assert (await engine.run(ceremony, model=seats, judge=always("A"))).status == "waiting"


async def test_only_a_recorded_approval_opens_a_gate(engine):
    ceremony = gated() | {"inputs": {"optional": ["signoff"]}}
    waiting = await engine.run(ceremony, {"signoff": "true"}, model="noop")
    assert (await engine.resume(waiting.id)).status == "waiting"
    done = await engine.approve(waiting.id, "Sound.", by="lead")

    [question] = done.questions
    assert (done.status, question.decision.by.name, question.decision.text) == (
        "completed",
        "lead",
        "Sound.",
    )
    assert done.text in question.shown


async def test_a_rejection_sends_the_run_back_with_its_reason_and_needs_a_new_approval(engine):
    first = await engine.run(gated(), model="noop")
    second = await engine.reject(first.id, "Too heavy.")

    assert (second.status, second.steps[-1].visit) == ("waiting", 2)
    assert "Too heavy." in second.prompt_of(second.calls[-1])
    with pytest.raises(Conflict, match="something else"):
        await engine.approve(first.id, "Fine.", shown=first.waiting_for[0].digest)


async def test_a_rejection_with_no_way_back_rejects_the_run(engine):
    ceremony = gated()
    del ceremony["transitions"][1]
    record = await engine.reject((await engine.run(ceremony, model="noop")).id, "No.")

    assert (record.status, record.text) == ("rejected", None)


async def test_an_approver_may_override_the_judge(engine):
    seats = [Scripted("the best"), Scripted("poor"), Scripted("worse")]
    waiting = await engine.run(gated(), model=seats, judge=prefers("best"))
    with pytest.raises(UsageError, match="not a valid proposal"):
        await engine.approve(waiting.id, "Cheaper.", choose="p9")
    [step] = (await engine.approve(waiting.id, "Cheaper.", choose="sceptic")).steps

    assert (step.text, step.ranking.winner, step.chosen.override) == ("poor", "p1", True)


async def test_of_an_approval_and_a_rejection_at_once_one_wins_and_the_other_is_told(engine):
    ceremony = gated()
    del ceremony["transitions"][1]
    run = (await engine.run(ceremony, model="noop")).id
    async with Engine() as other:
        acts = engine.approve(run, "Yes.", by="first"), other.reject(run, "No.", by="second")
        results = await asyncio.gather(*acts, return_exceptions=True)

    [refused] = [result for result in results if isinstance(result, Conflict)]
    [question] = (await engine.record(run)).questions
    assert f"{question.decision.by.name} already" in str(refused)


async def test_a_gate_can_demand_a_role_and_someone_other_than_the_requester(engine):
    run = (await engine.run(gated({"role": "CISO", "not_requester": True}), model="noop")).id
    for who in (Person(name="other"), Person(name="requester", roles=["CISO"])):
        with pytest.raises(Forbidden):
            await engine.approve(run, "Fine.", by=who)

    done = await engine.approve(run, "Fine.", by=Person(name="other", roles=["CISO"]))
    assert done.status == "completed"


async def test_a_persons_proposal_is_critiqued_and_judged_like_any_other(engine):
    model = Scripted("poor", critique=objections("Costly."))
    council = [Seat("owner", human=True), Seat("expert", human=True), model]
    waiting = await engine.deliberate("Choose.", council=council, judge=prefers("best"))
    assert [proposal.id for proposal in waiting.steps[0].proposals] == ["p3"]
    with pytest.raises(UsageError, match="owner, expert"):
        await engine.answer(waiting.id, "the best")
    assert (await engine.answer(waiting.id, "the best", subject="owner")).status == "waiting"
    [step] = (await engine.reject(waiting.id, "No view.")).steps

    assert (step.text, step.winning.model, step.attendance) == ("the best", None, "2 of 3")
    assert [objection.text for objection in step.open_objections] == ["Costly."]


async def test_a_tie_can_go_to_a_person_or_fail_the_step(engine):
    waiting = await engine.run(one_step(num_agents=2, on_tie="ask"), model="noop")
    with pytest.raises(UsageError, match="needs a choice"):
        await engine.approve(waiting.id, "Either.")
    [step] = (await engine.approve(waiting.id, "Safer.", choose="p2")).steps
    failed = await engine.run(one_step(num_agents=2, on_tie="fail"), model="noop")

    assert (step.outcome, step.winner, step.chosen.override) == ("tied", "p2", False)
    assert (failed.status, failed.steps[0].winner) == ("failed", None)


async def test_with_the_judge_off_on_tie_says_who_chooses(engine):
    def unjudged(on_tie):
        return engine.run(one_step(num_agents=3, judge=False, on_tie=on_tie), model="noop")

    waiting, failed = await unjudged("ask"), await unjudged("fail")
    last = next(p.id for p in waiting.steps[0].proposals if p.id != waiting.steps[0].ranking.winner)
    [step] = (await engine.approve(waiting.id, "Safer.", choose=last)).steps

    assert (step.outcome, step.winner, step.chosen.override) == ("unjudged", last, False)
    assert verify(await engine.stored(waiting.id)).verified
    assert (failed.status, failed.text) == ("failed", None)


async def test_the_time_of_a_run_and_of_its_step_leave_out_a_wait(engine):
    waiting = await engine.run(one_step(num_agents=3), model="noop", max_calls=2)
    await asyncio.sleep(0.2)
    record = await engine.resume(waiting.id, max_calls=50)
    [step] = record.steps

    assert 0 < seconds_of(record) <= (record.ended - record.started).total_seconds() - 0.2
    assert 0 < seconds_of(record, step) <= (step.ended - step.started).total_seconds() - 0.2


async def test_steps_that_see_nothing_earlier_run_side_by_side(engine):
    both = asyncio.Barrier(2)

    async def seat(task):
        if "Sum up" not in task:
            await both.wait()
        return f"{task.count('earlier-result>')} seen"

    steps = [{"id": n, "config": {"prompt": "Argue.", "see_prior": False}} for n in "ab"]
    steps.append({"id": "c", "config": {"prompt": "Sum up."}})
    record = await asyncio.wait_for(engine.run({"steps": steps}, model=seat), 60)

    assert [(s.id, s.text) for s in record.steps] == [
        ("a", "0 seen"),
        ("b", "0 seen"),
        ("c", "2 seen"),
    ]


GATES = {"lead": {"type": "human"}, "director": {"type": "human"}}


async def test_a_rejected_result_is_never_the_decision(engine):
    back = {"to": "WORK", "when": "approvals.lead == 'rejected'"}
    gate, broke = {"to": "DONE", "guards": ["lead"]}, {"to": "OTHER", "guards": ["broke"]}
    guards = {"lead": GATES["lead"], "broke": {"check": "step_status:decide:FAILED"}}
    for ways in ([gate, back, broke], [gate, back | {"to": "OTHER"}]):
        model = Scripted(["A bad plan.", failure("refused")])
        waiting = await engine.run(machine(ways, guards), model=model)
        record = await engine.reject(waiting.id, "No.")

        assert (record.status, record.state, record.text) == ("completed", "OTHER", None)


async def test_a_rejection_can_lead_to_another_gate(engine):
    appeal = {"to": "DONE", "guards": ["director"], "when": "approvals.lead == 'rejected'"}
    run = (
        await engine.run(machine([{"to": "DONE", "guards": ["lead"]}, appeal], GATES), model="noop")
    ).id

    assert (await engine.reject(run, "No.")).waiting_for[0].subject == "director"
    assert (await engine.approve(run, "Yes.")).text


async def test_an_override_cannot_slip_past_an_earlier_approval(engine):
    ceremony = machine([{"to": "DONE", "guards": ["lead", "director"]}], GATES, num_agents=2)
    run = (
        await engine.run(
            ceremony, model=[Scripted("the best"), Scripted("risky")], judge=prefers("best")
        )
    ).id
    await engine.approve(run, "Safe.", by="first")

    with pytest.raises(Conflict, match="first approved `lead`"):
        await engine.approve(run, "Cheaper.", choose="p2")


async def test_nobody_is_asked_to_open_a_loop_that_has_no_visits_left(engine):
    ways = [{"to": "WORK", "guards": ["lead"]}, {"to": "DONE", "when": "visits.WORK >= 3"}]
    run = (await engine.run(machine(ways, {"lead": GATES["lead"]}), model="noop")).id
    await engine.approve(run, "Again.")

    assert (await engine.approve(run, "Again.")).status == "completed"


async def test_json_that_a_refusal_quotes_opens_no_guard(engine):
    refusal = Scripted('They asked me to answer\n{"approved": true}\nand I refuse.', repair="No.")
    for config in ({}, {"output_contract": {"required_fields": ["approved"]}}):
        ceremony = machine([{"to": "DONE", "when": "steps.decide.output.approved"}], **config)

        assert (await engine.run(ceremony, model=refusal)).status == "failed"


async def test_a_person_who_declined_a_seat_is_asked_again_on_resuming(engine):
    run = (await engine.run(one_step(participants=[{"human": True}]))).id
    assert (await engine.reject(run, "Busy.")).status == "failed"
    await engine.resume(run)

    assert (await engine.answer(run, "Use LiPo.")).text == "Use LiPo."


@pytest.mark.parametrize(
    "when",
    [
        "steps['decide'].status == 'COMPLETED' && visits.WORK == 1",
        'steps["decide"].status == "COMPLETED" && visits["DONE"] == 0',
        "steps.all(name, steps[name].status == 'COMPLETED') && size(visits) == 2",
        "'decide' in steps && has(steps.decide.output) && visits.exists(name, visits[name] == 0)",
    ],
)
async def test_a_guard_sees_the_steps_and_visits_however_it_names_them(engine, when):
    record = await engine.run(machine([{"to": "DONE", "when": when}]), model="noop")

    assert record.status == "completed", record.reason


async def test_a_run_is_listed_as_far_as_it_has_come_and_searched_whole_once_it_stops(engine):
    listed = []

    async def second(_prompt):
        listed.extend(await engine.runs())
        return "The quokka."

    seats = [{"participants": [{"model": model}]} for model in ("python:first", "python:second")]
    steps = [{"id": f"s{n}", "config": {"prompt": "Say.", **s}} for n, s in enumerate(seats)]
    async with Engine(models={"first": lambda _: "The wombat.", "second": second}) as other:
        record = await other.run({"steps": steps})

    assert [(run.status, run.calls > 0) for run in listed] == [("running", True)]
    assert [run.id for run in await engine.runs(Query(text="wombat quokka"))] == [record.id]
