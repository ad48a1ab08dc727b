"""A judge's marks on an exam, from the steps in which it judged each pair."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from concilio.assess.pairs import ExamPair
from concilio.journal.confidence import wilson
from concilio.journal.figures import order_agreements
from concilio.journal.record import Step, Usage
from concilio.journal.usage import total
from concilio.journal.values import Ranking
from concilio.values import CompactModel, Method


class Share(CompactModel):
    pairs: int
    accuracy: float | None


class Scores(CompactModel):
    """Shares are fractions of the pairs that got a verdict, and None if there are no such."""

    judge: str
    method: Method
    pairs: int
    missing: int
    """Pairs with no verdict. They count neither as ties nor as mistakes."""
    accuracy: float | None
    """As a run would report the pairs: a tie counts half."""
    interval: tuple[float, float] | None
    ties: float | None
    leader_accuracy: float | None
    """If the slightest lead were trusted, so that only an exact draw counts half."""
    by_outcome: dict[str, Share]
    """Within `tied`, this is the accuracy of that slight lead."""
    by_kind: dict[str, Share]
    order_agreement: float | None
    first_wins: float | None
    """The share of comparisons that went to the text shown first. Without bias it is a half."""
    longer_wins: float | None
    """The share of decided pairs that went to the longer text."""
    longer_is_better: float | None
    """The share of those same pairs in which that was right."""
    usage: Usage


def mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return round(fmean(listed), 6) if listed else None


def credit(lead_of_a: float, pair: ExamPair) -> float:
    """1 if the better answer leads, 0 if the other does, and a half if neither."""
    return 0.5 if lead_of_a == 0 else float((lead_of_a > 0) == (pair.better == "a"))


def longer_text_wins(pairs: Sequence[ExamPair]) -> float:
    return round(fmean(credit(len(pair.a) - len(pair.b), pair) for pair in pairs), 6)


def _lead_of_a(ranking: Ranking) -> float:
    if ranking.outcome == "uncontested":  # The texts are the same, or one is empty.
        return 0 if ranking.same_as else 1 if ranking.winner == "p1" else -1
    return round(ranking.scores["p1"] - ranking.scores["p2"], 6)


def score(judge: str, method: Method, pairs: Sequence[ExamPair], steps: Sequence[Step]) -> Scores:
    ranked = [(pair, step, step.ranking) for pair, step in zip(pairs, steps, strict=True)]
    judged = [(pair, step, ranking) for pair, step, ranking in ranked if ranking and ranking.winner]
    reported, led, decided = [], [], []
    by_outcome, by_kind = defaultdict(list), defaultdict(list)
    for pair, _, ranking in judged:
        lead = _lead_of_a(ranking)
        tied = ranking.outcome == "tied" or lead == 0
        led.append(credit(lead, pair))
        reported.append(0.5 if tied else led[-1])
        by_outcome["tied" if tied else "lean" if ranking.outcome == "lean" else "clear"].append(
            led[-1]
        )
        if pair.kind:
            by_kind[pair.kind].append(reported[-1])
        if not tied and (longer := len(pair.a) - len(pair.b)):
            decided.append(((lead > 0) == (longer > 0), credit(longer, pair)))
    orders = [[c.preference for c in step.comparisons] for _, step, _ in judged if step.comparisons]
    accuracy = mean(reported)
    return Scores(
        judge=judge,
        method=method,
        pairs=len(pairs),
        missing=len(pairs) - len(judged),
        accuracy=accuracy,
        interval=None if accuracy is None else wilson(accuracy, len(judged)),
        ties=mean(credited == 0.5 for credited in reported),
        leader_accuracy=mean(led),
        by_outcome={o: _share(by_outcome[o]) for o in ("clear", "lean", "tied")},
        by_kind={kind: _share(credits) for kind, credits in sorted(by_kind.items())},
        order_agreement=mean(
            it.result == "agreed" for _, step, _ in judged for it in order_agreements(step)
        ),
        first_wins=mean(0.5 if p == 0.5 else p > 0.5 for both in orders for p in both),
        longer_wins=mean(won for won, _ in decided),
        longer_is_better=mean(right for _, right in decided),
        usage=total([step.usage for step in steps]),
    )


def _share(credits: Sequence[float]) -> Share:
    return Share(pairs=len(credits), accuracy=mean(credits))
