"""The counts that statistics are made of, kept beside each journal so that none is read for them.

They are plain JSON values, since `stats` reads those of every run.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from concilio.journal.confidence import above_chance
from concilio.journal.record import Comparison, Proposal, Record, Step
from concilio.text.strings import same_words

LONGER_BY = 1.1
"""Texts closer in length than this say nothing about a judge's taste for length."""


def seconds_of(record: Record, step: Step | None = None) -> float | None:
    """A run's time, or one step's, without the waits for a person, a budget or a resumption."""
    return record.worked.get(step.key if step else record.id) if (step or record).ended else None


def judges_of(step: Step) -> list[str]:
    """The models that gave a verdict, which after a fallback are not those of the council."""
    rated = (rating.judge for proposal in step.proposals for rating in proposal.ratings)
    return list(dict.fromkeys([*(c.judge for c in step.comparisons), *rated]))


def figures_of(record: Record) -> dict[str, Any]:
    figures: dict[str, Any] = {"day": record.started.date().isoformat()}
    if record.status == "running":
        return figures
    models: dict[str, dict[str, int]] = {}
    for call in record.calls:
        tally = models.setdefault(call.model, {"calls": 0})
        tally["calls"] += 1
        if call.failure:
            tally[call.failure.kind] = tally.get(call.failure.kind, 0) + 1
    reviewing = [call for call in record.calls if call.phase in ("critique", "revise")]
    # The seats of an echo or of a second judging would count proposals that nobody made anew.
    real = "noop" not in models and not record.rejudges
    return figures | {
        "seconds": round(seconds_of(record) or 0, 2),
        "cost": record.usage.cost,
        "models": models,
        "review_calls": len(reviewing),
        "calibrated": [result.judge for result in record.calibrations if above_chance(result.low)],
        "noop": "noop" in models,
        "rejudges": bool(record.rejudges),
        "fast": record.setup.fast,
        "fell_back": bool(record.fallbacks_used),
        "steps": [
            _step(record, s) for s in record.steps if real and s.kind == "deliberate" and s.outcome
        ],
    }


def _step(record: Record, step: Step) -> dict[str, Any]:
    ranking, objections = step.ranking, step.objections.values()
    by_the_judge = ranking is not None and ranking.ground in (None, "judge", "overruled")
    decided = by_the_judge and step.outcome in ("clear", "lean")
    judged = {p.copy_of or p.id for p in step.proposals if p.score is not None or not p.valid}
    contested = [p for p in step.proposals if p.id in judged]
    reviewed = [p for p in step.proposals if p.critiques]
    winner = step.proposal(ranking.winner) if ranking and ranking.winner and decided else None
    winner = step.proposal(winner.copy_of) if winner and winner.copy_of else winner
    flags = {
        "failed": step.status == "FAILED",
        "order": ranking and ranking.follows_order,
        "fragile": decided and ranking and ranking.robustness and not ranking.robustness.holds,
        "blocker": step.open_blockers,
        "short": step.attendance,
        "skipped": any(proposal.skipped for proposal in step.proposals),
        "split": step.agreement == "split",
        "overruled": ranking and ranking.ground == "overruled",
        "own_judge": step.judge_is_a_seat,
        "override": step.chosen and step.chosen.override,
    }
    revised = [p for p in step.proposals if _changed(p)]
    changed = {name for p in revised for name in (p.id, *p.draws_on)} & {p.id for p in reviewed}
    return {
        "id": step.id,
        "outcome": step.outcome,
        "agreement": step.agreement,
        "flags": [name for name, raised in flags.items() if raised],
        "seconds": round(seconds_of(record, step) or 0, 2),
        "cost": step.usage.cost,
        "judges": _judges(step),
        # The winner comes first. Only a step that the judge decided says anything about seats.
        "seats": [[p.author, p.model] for p in sorted(contested, key=lambda p: p is not winner)]
        if winner
        else [],
        "reviewed": len(reviewed),
        "changed": len(changed),
        "answers": dict(Counter(objection.end for objection in objections)),
        "baselines": {baseline.against: baseline.outcome for baseline in step.baselines},
    }


def _changed(proposal: Proposal) -> bool:
    """Whether a revision changed its words."""
    steps = zip(pairwise(proposal.versions), proposal.origins[1:], strict=True)
    return any(origin.kind == "revise" and not same_words(*texts) for texts, origin in steps)


class BothOrders(NamedTuple):
    """A pair that one judge saw in both orders."""

    one_way: Comparison
    result: Literal["agreed", "followed_order", "undecided"]
    """The same text won both times, or the same position did, or a verdict was exactly even."""


def order_agreements(step: Step) -> Iterator[BothOrders]:
    seen = {(c.judge, c.panel, c.first, c.second): c for c in step.comparisons}
    for (judge, panel, first, second), one in seen.items():
        if first < second and (other := seen.get((judge, panel, second, first))):
            both = (one.preference - 0.5) * (other.preference - 0.5)
            yield BothOrders(
                one, "agreed" if both < 0 else "followed_order" if both else "undecided"
            )


def _judges(step: Step) -> dict[str, list[int]]:
    """By judge: pairs seen in both orders, those that went to one position both times, those
    that went to one text where the lengths differ, and those of these that the longer won."""
    tallies = {judge: [0, 0, 0, 0] for judge in judges_of(step)}
    lengths = {proposal.id: len(proposal.text) for proposal in step.proposals}
    for shown, result in order_agreements(step):
        tally, a, b = tallies[shown.judge], lengths[shown.first], lengths[shown.second]
        tally[0] += 1
        tally[1] += result == "followed_order"
        if result == "agreed" and max(a, b) >= min(a, b) * LONGER_BY:
            tally[2] += 1
            tally[3] += (shown.preference > 0.5) == (a > b)
    return tallies
