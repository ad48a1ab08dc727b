import asyncio

import pytest

from concilio import Engine
from concilio.ceremony.council import Setup
from concilio.journal import events as e
from concilio.journal.clock import Clock
from concilio.telemetry import labels
from concilio.telemetry.metrics import Metrics
from concilio.testing import Scripted, always, failure, prefers
from tests.support.servers import ROOT
from tests.support.workloads import gated, one_step
from tests.telemetry.councils import Slow, arguing, blocked, seats
from tests.telemetry.reference import page
from tests.telemetry.scrapes import totals

TEXTS = ("Use LiPo.", "Use Li-ion cells.", "Use hydrogen, stored in a tank.")


@pytest.fixture
def metrics():
    return Metrics()


@pytest.fixture
async def engine(metrics):
    async with Engine(watchers=[metrics]) as opened:
        yield opened


async def test_a_slow_call_is_in_flight_while_it_is_under_way(engine, metrics):
    slow = Slow()
    run = asyncio.create_task(engine.run(one_step(), model=slow))
    await slow.called.wait()

    assert totals(metrics, "provider_in_flight", "provider") == {"python": 1}
    assert totals(metrics, "runs_running") == {"": 1}

    slow.go.set()
    await run
    assert totals(metrics, "provider_in_flight") == totals(metrics, "runs_running") == {}
    assert totals(metrics, "provider_unpriced_replies_total") == {"": 1}
    assert totals(metrics, "provider_cost_usd_total") == {}


async def test_a_cancelled_run_counts_once_and_leaves_nothing_in_flight(engine, metrics):
    slow = Slow()
    run = asyncio.create_task(engine.run(one_step(), model=slow))
    await slow.called.wait()

    await engine.cancel("last")
    await run

    assert totals(metrics, "ceremony_completed_total", "outcome") == {"cancelled": 1}
    assert totals(metrics, "provider_in_flight") == totals(metrics, "runs_running") == {}
    assert totals(metrics, "provider_errors_total") == {}


async def test_a_run_that_waits_has_not_ended_and_going_on_counts_nothing_again(engine, metrics):
    await engine.run(gated(), model="noop")
    assert totals(metrics, "ceremony_completed_total") == {}

    record = await engine.approve("last", "Fine.")

    assert totals(metrics, "ceremony_completed_total", "outcome") == {"completed": 1}
    assert totals(metrics, "deliberation_completed_total") == {"": 1}
    assert totals(metrics, "provider_request_duration_seconds_count") == {"": record.usage.calls}


@pytest.mark.parametrize(
    ("judge", "discrimination", "orders", "length"),
    [
        (prefers("LiPo", "Li-ion"), "agreed", "agreed", {"shorter": 1}),
        (prefers("hydrogen", "Li-ion"), "reranked", "agreed", {"longest": 1}),
        (always("A"), "tie", "followed_order", {}),
    ],
)
async def test_the_judge_is_measured(engine, metrics, judge, discrimination, orders, length):
    await engine.deliberate("Choose.", council=seats(*TEXTS), judge=judge)

    assert totals(metrics, "judge_discrimination_total", "result") == {discrimination: 1}
    assert totals(metrics, "judge_order_agreement_total", "result") == {orders: 3}
    assert totals(metrics, "judge_winner_length_total", "result") == length
    assert totals(metrics, "judge_score_count", "model") == {f"python:{judge.name}": 6}


async def test_a_judge_agrees_with_the_first_valid_seat_not_the_first_seat(engine, metrics):
    council = seats(*TEXTS, repair="Use LiPo still.")

    await engine.deliberate(
        "Choose.", council=council, validators=[lambda t: "LiPo" not in t], judge=prefers("Li-ion")
    )

    assert totals(metrics, "judge_discrimination_total", "result") == {"agreed": 1}


async def test_a_lone_seat_has_no_score_and_says_nothing_of_a_judge(engine, metrics):
    await engine.run(one_step(), model="noop")

    assert totals(metrics, "deliberation_completed_total", "outcome") == {"uncontested": 1}
    assert totals(metrics, "deliberation_winner_score_count") == {}
    assert totals(metrics, "judge_discrimination_total") == {}


async def test_objections_count_by_answer_and_calls_by_operation(engine, metrics):
    await engine.deliberate("Choose.", council=arguing(*TEXTS), judge=prefers("LiPo", "Li-ion"))

    assert totals(metrics, "deliberation_objections_total", "answer") == {"fixed": 3, "rebutted": 3}
    assert totals(metrics, "provider_request_duration_seconds_count", "operation") == {
        "generate": 3,
        "critique": 3,
        "revise": 3,
        "confirm": 3,
        "compare": 6,
    }


async def test_a_judges_errors_count_for_it_and_for_its_provider(engine, metrics):
    judge = Scripted(
        name="judge", compare=[failure("rate_limited"), {"winner": "A", "reason": "."}]
    )
    council = [Scripted([failure("transport"), TEXTS[0]]), Scripted(TEXTS[1], name="other")]

    await engine.deliberate("Choose.", council=council, judge=judge)

    assert totals(metrics, "judge_errors_total", "model", "error_kind") == {
        "python:judge rate_limited": 1
    }
    assert totals(metrics, "provider_errors_total", "error_kind") == {
        "rate_limited": 1,
        "transport": 1,
    }


async def test_a_shut_guard_blocks_a_transition_and_a_failed_step_does_not(engine, metrics):
    await engine.run(blocked(), model=Scripted(failure("refused")))
    assert totals(metrics, "ceremony_step_total", "step", "status") == {"decide failed": 1}
    assert totals(metrics, "ceremony_transition_blocked_total") == {}

    await engine.run(blocked(), model="noop")
    assert totals(metrics, "ceremony_transition_blocked_total", "from_state") == {"WORK": 1}


async def test_callers_cannot_add_series_without_bound_nor_crowd_out_the_operator(engine, metrics):
    async def submit(numbers):
        for number in numbers:
            steps = [
                {"id": f"s{n}", "config": {"prompt": ".", "specialty": f"{number} {n} {'x' * 500}"}}
                for n in range(5)
            ]
            judge = Scripted(name=f"judge{number}")
            ceremony = {"name": f"c{number}", "steps": steps}
            await engine.run(ceremony, model="noop", judge=judge)
        return metrics.exposition().splitlines()

    full = await submit(range(labels.MOST["ceremony"] + 1))
    assert len(await submit(range(100, 105))) == len(full)
    assert max(map(len, full)) < 400

    metrics.reserve(engine.load(gated()))
    await engine.run(gated(), model="noop")
    by_ceremony = totals(metrics, "ceremony_step_total", "ceremony")
    assert (by_ceremony["gated"], sum(by_ceremony.values())) == (1, 56 * 5 + 1)


def test_a_reserved_ceremony_is_at_zero_before_it_runs_so_that_rate_sees_its_first_failure(metrics):
    metrics.reserve(Engine().load(gated()))

    line = b'concilio_ceremony_completed_total{ceremony="gated",outcome="failed"} 0.0'
    assert line in metrics.exposition().splitlines()


def test_time_at_work_leaves_out_a_wait_and_the_time_after_a_crash():
    seal = {"count": 0, "head": "", "signer": "", "signature": ""}
    events = [
        e.Transitioned(at=0, index=0, source="A", target="B"),
        e.StepStarted(at=1, key="a/1"),
        e.RunStopped(at=3, status="waiting"),
        e.Sealed(at=3, **seal),
        e.RunResumed(at=5000, setup=Setup()),
        e.CallEnded(at=5004, key="a/1/draft/p1"),
        e.RunResumed(at=9000, setup=Setup()),
        e.StepEnded(at=9008, key="a/1", outcome="done"),
        e.RunStopped(at=9024, status="completed"),
    ]
    clock = Clock()

    assert (clock.took(events, 7), clock.took(events, 8)) == (14, 31)


def test_timing_steps_that_run_side_by_side_does_not_read_the_journal_again_for_each():
    class Counted(list):
        reads = 0

        def __getitem__(self, index):
            found = super().__getitem__(index)
            self.reads += len(found) if isinstance(index, slice) else 1
            return found

    events = Counted([e.Transitioned(at=0, index=0, source="A", target="B")])
    events += [e.StepStarted(at=n, key=f"s{n}/1") for n in range(100)]
    events += [e.StepEnded(at=100 + n, key=f"s{n}/1", outcome="done") for n in range(100)]
    clock = Clock()

    assert {clock.took(events, end) for end in range(101, 201)} == {100}
    assert events.reads < 3 * len(events)


def test_the_reference_is_current():
    written = (ROOT / "docs" / "metrics.md").read_text("utf-8")

    assert written == page(), "python -m tests.telemetry.reference > docs/metrics.md"
