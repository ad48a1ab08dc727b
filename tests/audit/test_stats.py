import pytest

from concilio import Query, Seat
from concilio.audit.findings import surely_above
from concilio.audit.statistics import statistics
from concilio.journal.values import Calibration
from concilio.testing import Scripted, always, objections, prefers, revision
from tests.audit.runs import battery, council, everything, without_quorum
from tests.support.command import concilio, concilio_json


async def stats_of(engine):
    return statistics(await engine.store.figures(Query(limit=None)))


def findings(stats):
    return "\n".join(finding.text for finding in stats.findings)


def seats(*drafts, **lines):
    return [Seat(f"s{n}", model=Scripted(d, name=f"m{n}", **lines)) for n, d in enumerate(drafts)]


async def hold(engine, times, drafts, judge, config=None, **lines):
    for _ in range(times):
        await engine.deliberate("?", council=seats(*drafts, **lines), judge=judge, config=config)


async def test_a_judge_that_follows_the_order_is_named_and_its_ties_are_nobodys_wins(engine):
    await hold(engine, 4, ["One.", "Two.", "Six."], always("B"))

    stats = await stats_of(engine)

    assert "python:always-B follows the order" in findings(stats)
    assert "in 12 of 12 (100%) pairs" in findings(stats)
    assert "deliberate/deliberate tied in 4 of 4" in findings(stats)
    assert stats.seats == [] and stats.poor_in_all == 4
    assert stats.poor[0].faults == ["the judge followed the order shown"]


@pytest.mark.parametrize(("favourites", "named"), [(["c c c", "b b"], True), (["a", "b b"], False)])
async def test_a_judge_that_follows_length_is_named(engine, favourites, named):
    await hold(engine, 3, ["a", "b b", "c c c"], prefers(*favourites))

    stats = await stats_of(engine)

    assert ("may follow length: the longer text won 9 of 9" in findings(stats)) == named
    assert "follows the order" not in findings(stats)


@pytest.mark.parametrize(("low", "trusted"), [(0.4, False), (0.7, True)])
async def test_a_judge_counts_as_calibrated_only_above_chance(engine, low, trusted):
    marks = {"pairs": 32, "accuracy": low + 0.1, "low": low, "high": low + 0.2, "ties": 0, "at": 0}
    result = Calibration(judge="python:prefers", method="pairwise", exam="pairs.csv", **marks)
    await engine.store.calibrated(result)
    await hold(engine, 1, ["a", "b"], prefers("a"))

    stats = await stats_of(engine)

    assert [judge.calibrated for judge in stats.judges] == [trusted]
    assert ("no calibration above chance" not in findings(stats)) == trusted


async def test_a_seat_that_never_wins_is_named_only_once_chance_cannot_explain_it(engine):
    await hold(engine, 5, ["Good.", "Poor."], prefers("Good"))
    assert "never won" not in findings(await stats_of(engine))

    await hold(engine, 1, ["Good.", "Poor."], prefers("Good"))

    stats = await stats_of(engine)
    assert "s1 (python:m1) never won in deliberate, in 6 contests" in findings(stats)
    assert [(seat.name, seat.wins, seat.even_share) for seat in stats.seats] == [
        ("s0", 6, 3),
        ("s1", 0, 3),
    ]


async def test_critiques_that_change_nothing_are_named(engine):
    def stubborn(prompt):
        return revision("Good." if "Good." in prompt.text else "Poor.", "rebutted")

    lines = {"critique": objections("It is vague."), "revise": stubborn}
    await hold(engine, 3, ["Good.", "Poor."], prefers("Good"), **lines)

    stats = await stats_of(engine)

    assert "critique changed nothing in 6 of 6" in findings(stats)
    assert stats.reviews.model_dump() == {
        "proposals": 6,
        "changed": 0,
        "calls": 12,
        "answers": {"rebutted": 6},
    }
    assert stats.poor[0].faults == ["objections changed no proposal"]


@pytest.mark.parametrize(
    ("favourite", "times", "verdict"),
    [
        ("two", 3, "the council earned its cost: the winner beat one model's plain answer 3 times"),
        ("two", 3, "critique earned its cost: the winner beat its own first draft 3 times"),
        ("Plain", 3, "the council did not earn its cost"),
        ("16 Ah", 3, "critique did not earn its cost"),
        ("two", 1, "it is not yet clear whether the council earns its cost"),
    ],
)
async def test_baselines_say_whether_the_council_and_the_critique_earned_their_cost(
    engine, favourite, times, verdict
):
    for _ in range(times):
        seated, judge = council(baseline="Plain.")[:2], prefers(favourite, "two")
        await engine.deliberate("?", council=seated, judge=judge, config={"baseline": True})

    assert verdict in findings(await stats_of(engine))


async def test_a_call_dropped_because_its_step_stopped_is_no_failure_of_the_model(engine):
    slow = Scripted("Late.", name="slow", delay=60)
    record = await engine.ask("?", model=slow, step_timeout=0.1)
    assert {call.failure.kind for call in record.calls if call.failure} == {"abandoned"}

    stats = await stats_of(engine)

    assert stats.models[0].failures == {} and "calls to" not in findings(stats)


async def test_an_echo_adds_no_deliberations_and_an_unknown_cost_is_not_zero(engine):
    await battery(engine)
    assert (await stats_of(engine)).cost is None

    await engine.ask("Does it flow?", model="noop")

    stats = await stats_of(engine)
    assert (stats.runs, stats.deliberations, stats.caveats) == (2, 1, {"noop": 1})
    assert stats.unpriced == 1


async def test_the_command_puts_the_gravest_first_and_takes_the_filters_of_list(engine):
    assert "No run is stored yet" in concilio("stats").stderr
    failed = await without_quorum(engine)
    await everything()

    said = concilio("stats").stdout
    narrowed = concilio_json("stats", "battery", "--status", "failed")

    poor = said.partition("Poor deliberations: 3 of 3")[2].splitlines()[1:]
    assert poor[0] == f"{failed.id[:8]}  Choose a battery."
    assert poor[1].strip() == "deliberate: too few seats made a proposal"
    assert "--fallback" in poor[2] and "lost to one model's plain answer" in poor[4]
    assert "calls to python:retired failed, most often as unknown_model" in said
    assert narrowed["statuses"] == {"failed": 1}


def test_a_rate_is_sure_only_with_enough_trials():
    assert not surely_above(0.5, 2, 2) and surely_above(0.5, 3, 3)
    assert not surely_above(0.5, 55, 100) and surely_above(0.5, 60, 100)
    assert not surely_above(0.5, 0, 0)
