"""How many runs went, from the figures that the store keeps beside each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import nsmallest
from statistics import median
from typing import Any

from concilio.audit.findings import FAULTS, findings
from concilio.audit.tallies import (
    Day,
    JudgeTally,
    ModelTally,
    Poor,
    Reviews,
    SeatTally,
    Statistics,
    StepTally,
)

Figures = Mapping[str, Any]
Deliberation = tuple[Figures, Figures]
"""A run's figures, and those of one of its steps."""

POOR_SHOWN = 10
_GRAVITY = {name: rank for rank, name in enumerate(FAULTS)}
_IMPLIES = {"no_quorum": ("failed", "short"), "no_valid_proposal": ("failed",), "order": ("tied",)}


def statistics(runs: Sequence[Figures], poor: int = POOR_SHOWN) -> Statistics:
    """`runs` is what `Store.figures` gives, newest first."""
    stopped = [run for run in runs if "steps" in run]
    held = [(run, step) for run in stopped for step in run["steps"]]
    seconds = sorted(run["seconds"] for run in stopped if not run["noop"])
    costs = [run["cost"] for run in stopped if run["cost"] is not None]
    faulty = [(faults, run, step) for run, step in held if (faults := _faults(step))]
    worst = nsmallest(poor, faulty, key=lambda each: _GRAVITY[each[0][0]])
    models = list(_models(stopped))
    result = Statistics(
        runs=len(runs),
        statuses=_counted(run["status"] for run in runs),
        caveats=_counted(
            name
            for run in stopped
            for name in ("noop", "rejudges", "fast", "fell_back")
            if run[name]
        ),
        deliberations=len(held),
        outcomes=_counted(step["outcome"] for _, step in held),
        agreements=_counted(step.get("agreement") for _, step in held),
        flags=_counted(flag for _, step in held for flag in step["flags"]),
        median_seconds=median(seconds) if seconds else None,
        slow_seconds=seconds[len(seconds) * 9 // 10] if seconds else None,
        calls=sum(model.calls for model in models),
        cost=round(sum(costs), 6) if costs else None,
        unpriced=len(stopped) - len(costs),
        days=list(_days(runs)),
        steps=sorted(_steps(held), key=lambda tally: -tally.deliberations),
        judges=sorted(_judges(held), key=lambda tally: -tally.deliberations),
        seats=sorted(_seats(held), key=lambda tally: (tally.ceremony, -tally.wins, tally.name)),
        models=sorted(models, key=lambda tally: -tally.calls),
        reviews=Reviews(
            proposals=sum(step["reviewed"] for _, step in held),
            changed=sum(step["changed"] for _, step in held),
            calls=sum(run["review_calls"] for run in stopped if run["steps"]),
            answers=_summed(step["answers"] for _, step in held),
        ),
        baselines={
            against: _counted(step["baselines"].get(against) for _, step in held)
            for against in ("one_model", "first_draft")
        },
        poor_in_all=len(faulty),
        poor=[
            Poor(
                run=run["id"],
                question=run["title"],
                ceremony=run["ceremony"],
                step=step["id"],
                outcome=step["outcome"],
                faults=[FAULTS[name][0] for name in faults],
                advice=FAULTS[faults[0]][1],
            )
            for faults, run, step in worst
        ],
    )
    result.findings = list(findings(result))
    return result


def _faults(step: Figures) -> list[str]:
    """What went wrong in a deliberation, gravest first."""
    names = [*step["flags"], step["outcome"]]
    names += [f"lost_to_{rival}" for rival, end in step["baselines"].items() if end == "worse"]
    if step["answers"] and not step["changed"]:
        names.append("unchanged")
    implied = {other for name in names for other in _IMPLIES.get(name, ())}
    return sorted((_GRAVITY.keys() & names) - implied, key=_GRAVITY.__getitem__)


def _counted(names: Iterable[str | None]) -> dict[str, int]:
    return {name: n for name, n in Counter(names).most_common() if name is not None}


def _summed(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for each in counts:
        for name, number in each.items():
            total[name] += number
    return dict(total.most_common())


def _days(runs: Sequence[Figures]) -> Iterator[Day]:
    days = defaultdict(list)
    for run in runs:
        if "day" in run:
            days[run["day"]].append(run)
    for day, own in sorted(days.items()):
        costs = [run["cost"] for run in own if run.get("cost") is not None]
        failed = sum(run["status"] == "failed" for run in own)
        yield Day(day=day, runs=len(own), failed=failed, cost=sum(costs) if costs else None)


def _steps(held: Sequence[Deliberation]) -> Iterator[StepTally]:
    groups = defaultdict(list)
    for run, step in held:
        groups[run["ceremony"], step["id"]].append(step)
    for (ceremony, name), steps in groups.items():
        costs = [step["cost"] for step in steps if step["cost"] is not None]
        yield StepTally(
            ceremony=ceremony,
            step=name,
            deliberations=len(steps),
            tied=sum(step["outcome"] == "tied" for step in steps),
            failed=sum("failed" in step["flags"] for step in steps),
            reviewed=sum(step["reviewed"] for step in steps),
            changed=sum(step["changed"] for step in steps),
            median_seconds=median(step["seconds"] for step in steps),
            mean_cost=sum(costs) / len(costs) if costs else None,
        )


def _judges(held: Sequence[Deliberation]) -> Iterator[JudgeTally]:
    groups, calibrated = defaultdict(list), set()
    for run, step in held:
        calibrated.update(run["calibrated"])
        for judge, counts in step["judges"].items():
            groups[judge].append((*counts, step["outcome"] == "tied"))
    for judge, rows in groups.items():
        pairs, by_position, unequal, longer, tied = map(sum, zip(*rows, strict=True))
        yield JudgeTally(
            judge=judge,
            deliberations=len(rows),
            tied=tied,
            pairs=pairs,
            by_position=by_position,
            unequal=unequal,
            longer=longer,
            calibrated=judge in calibrated,
        )


def _seats(held: Sequence[Deliberation]) -> Iterator[SeatTally]:
    groups = defaultdict(list)
    for run, step in held:
        for place, (name, model) in enumerate(step["seats"]):
            groups[run["ceremony"], name, model].append((place == 0, 1 / len(step["seats"])))
    for (ceremony, name, model), rows in groups.items():
        wins, share = map(sum, zip(*rows, strict=True))
        yield SeatTally(
            ceremony=ceremony,
            name=name,
            model=model,
            contests=len(rows),
            wins=wins,
            even_share=round(share, 2),
        )


def _models(runs: Sequence[Figures]) -> Iterator[ModelTally]:
    groups = defaultdict(list)
    for run in runs:
        for model, counts in run["models"].items():
            groups[model].append(counts)
    for model, rows in groups.items():
        failures = _summed(rows)
        failures.pop("abandoned", None)  # Its run or step stopped, which is no fault of the model.
        yield ModelTally(model=model, calls=failures.pop("calls"), failures=failures)
