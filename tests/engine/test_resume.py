import asyncio
import json
import random
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from concilio import Conflict, Engine, Reply, UsageError
from concilio.journal.events import CallEnded
from concilio.journal.journal import Journal
from concilio.testing import Scripted, confirmation, failure, objections, prefers, revision, taking
from tests.support.workloads import BRIEF, DRONE, one_step


class Oracle:
    """A model whose reply depends only on the prompt, and whose timing only on the seed."""

    name = "oracle"

    def __init__(self, seed):
        self.random, self.asked = random.Random(seed), []

    async def ask(self, prompt, heard=None):
        self.asked.append(prompt.text)
        await asyncio.sleep(self.random.random() / 500)
        luck = zlib.crc32(prompt.text.encode())
        if luck % 13 == 0 and prompt.phase in ("critique", "revise"):
            return Reply("No.", "refused")
        said = {
            "critique": objections(*[f"fault {luck}"] * (luck % 3 > 0)),
            "revise": revision(f"text {luck % 9}", "fixed", position="abc"[luck % 3]),
            "group": {"agree": "yes" if luck % 3 else "no"},
            "confirm": confirmation(
                met=luck % 3 > 0, worse=luck % 5 == 0, left=luck % 7 == 0, agrees=luck % 4 > 0
            ),
        }.get(prompt.phase, f"text {luck % 9}")
        if prompt.phase == "confirm":
            said = said(prompt)
        if prompt.closing:
            said = taking(
                "abc"[luck % 11 % 3] if "Step b" not in prompt.text or luck % 4 == 0 else None, said
            )
        if prompt.phase == "compare":
            said = {"winner": "AB"[prompt.subject.a < prompt.subject.b and luck % 5 > 0]}
        return Reply(said if isinstance(said, str) else json.dumps(said))


def results(record):
    timing = {"started", "ended", "usage"}
    return record.status, [step.model_dump(exclude=timing) for step in record.steps]


def two_steps(seats, positions=True):
    config = {"num_agents": seats, "rounds": 2, "validators": ["not_three"], "positions": positions}
    return {"steps": [{"id": n, "config": {"prompt": f"Step {n}.", **config}} for n in "ab"]}


@settings(max_examples=40)
@given(
    seats=st.sampled_from([2, 3, 4, 7]),
    seed=st.integers(0, 999),
    cut=st.floats(0, 1),
    positions=st.sampled_from([True, True, False]),
)
async def test_neither_arrival_order_nor_the_point_of_interruption_changes_the_results(
    tmp_path_factory, seats, seed, cut, positions
):
    def engine(model):
        checks = {"not_three": lambda text: text != "text 3"}
        store = tmp_path_factory.mktemp("store") / "runs.db"
        return Engine(store=store, model=model, validators=checks)

    async def run(engine):  # Under one id, which salts the tie rule.
        prepared = await engine.prepare(two_steps(seats, positions))
        return await engine.start(prepared.with_start(id=f"{seed:032x}"))

    async with engine(Oracle(0)) as calm:
        expected = await run(calm)
    async with engine(Oracle(seed)) as first:
        whole = await first.stored((await run(first)).id)
    events = Journal.open(whole).events
    start, *kept = events[: 1 + int(cut * (len(events) - 3))]
    journal = Journal.begin(start)
    for event in kept:
        journal.add(event)
    async with engine(model := Oracle(seed + 1)) as second:
        await second.store.enqueue(start.id, journal.take_batch(second.signer))
        resumed = await second.take_up(start.id)

    assert results(resumed) == results(expected)
    answered = {event.key for event in kept if isinstance(event, CallEnded)}
    asked_again = resumed.calls[len(journal.record.calls) :]
    assert len(asked_again) == len(model.asked)
    assert not answered & {call.key for call in asked_again}


async def test_resuming_a_failed_run_repeats_only_what_was_given_up(engine):
    seats = [Scripted("the best"), Scripted("poor")]
    failed = await engine.deliberate("Choose.", council=seats, judge=Scripted(compare="Hmm."))
    done = await engine.resume(failed.id, judge=prefers("best"))

    assert (failed.status, done.status, done.text) == ("failed", "completed", "the best")
    assert [len(seat.prompts) for seat in seats] == [2, 2]


async def test_a_seat_left_without_critics_is_critiqued_once_they_are_back(engine):
    def flaky(text):
        down = failure("unauthorized")
        return Scripted([down, text], critique=[down, objections()])

    council = [Scripted("the best"), flaky("b"), flaky("c")]
    failed = await engine.deliberate("Choose.", council=council, judge=prefers("best"))
    done = await engine.resume(failed.id)

    assert failed.steps[0].outcome == "no_quorum"
    assert len(done.steps[0].winning.critiques) == 1


async def test_a_retry_policy_reopens_the_step_and_keeps_its_finished_calls(engine):
    model = Scripted([failure("refused"), "Use LiPo."])
    ceremony = one_step() | {"retry_policies": {"default": {"max_attempts": 2}}}
    record = await engine.run(ceremony, model=model)

    assert (record.status, record.steps[0].reopened, len(model.prompts)) == ("completed", 1, 2)


async def test_a_step_timeout_fails_the_step_and_it_can_be_resumed(engine):
    failed = await engine.run(one_step(), model=Scripted("late", delay=600), step_timeout=0.05)
    done = await engine.resume(failed.id, model=Scripted("Use LiPo."), step_timeout=600)

    assert "passed its limit of 0.05 s" in failed.reason
    assert done.text == "Use LiPo."


async def test_a_cancelled_run_stops_in_mid_call_and_for_good(engine):
    model = Scripted("late", delay=600)
    running = asyncio.create_task(engine.run(one_step(), model=model))
    while not model.prompts:
        await asyncio.sleep(0.01)
    async with Engine() as other:
        with pytest.raises(Conflict, match="already being driven"):
            await other.resume("last")
        await other.cancel("last", "Wrong question.")

    assert (await running).status == "cancelled"
    with pytest.raises(Conflict, match="already cancelled"):
        await engine.resume("last")


async def test_max_calls_holds_under_parallel_calls_and_the_run_waits(sim):
    server = sim()
    async with Engine(model="vllm:sim") as engine:
        waiting = await engine.run(DRONE, BRIEF, max_calls=11)
        assert (waiting.status, server.stats()["calls"]) == ("waiting", 11)
        done = await engine.resume(waiting.id, max_calls=60)

    assert (done.status, server.stats()["calls"]) == ("completed", 60)


async def test_a_budget_is_never_passed_and_the_run_waits(sim, home):
    sim()
    (home / "concilio.toml").write_text("[endpoints.vllm.prices.sim]\ninput = 10\noutput = 10\n")
    async with Engine(model="vllm:sim") as engine:
        waiting = await engine.run(DRONE, BRIEF, budget=0.3)
        done = await engine.resume(waiting.id, budget=5)
        estimate = engine.estimate(await engine.prepare(DRONE, BRIEF)).total

    assert waiting.status == "waiting" and 0.2 < waiting.usage.cost <= 0.3
    assert (done.status, done.usage.calls) == ("completed", 60)
    assert estimate.cost.low < done.usage.cost < estimate.cost.high
    assert (estimate.calls.low, estimate.calls.high) == (48, 60)


async def test_a_budget_on_a_model_with_no_price_is_refused_with_the_way_to_set_one(sim):
    server = sim()
    async with Engine(model="vllm:sim") as engine:
        with pytest.raises(UsageError, match=r'no known price(.|\n)*prices\."sim"'):
            await engine.run(DRONE, BRIEF, budget=1)

    assert server.stats()["calls"] == 0


async def test_resuming_keeps_the_runs_own_council_whatever_the_engines_model():
    async with Engine(model=Scripted("the engine's")) as engine:
        waiting = await engine.deliberate("Choose.", council=[lambda _: "its own"], max_calls=0)

        assert (await engine.resume(waiting.id, max_calls=5)).text == "its own"
