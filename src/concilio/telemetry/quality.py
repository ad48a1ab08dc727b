"""What a ranking says about its judge."""

from collections.abc import Iterator

from concilio.journal.record import Step
from concilio.journal.values import Ranking
from concilio.rules.v1.ranking import distinct
from concilio.rules.v2.selection import contest


def discrimination(step: Step, ranking: Ranking) -> str | None:
    """Whether judging changed anything, against taking the first valid proposal."""
    if ranking.outcome in ("clear", "lean") and ranking.rival:
        first = next(proposal.id for proposal in contest(step).proposals if proposal.valid)
        return "agreed" if ranking.winner == first else "reranked"
    return "tie" if ranking.outcome == "tied" else None


def winner_length(step: Step, ranking: Ranking) -> str | None:
    if ranking.outcome not in ("clear", "lean") or not (ranking.winner and ranking.rival):
        return None
    texts, _ = distinct(contest(step).proposals)
    lead = len(texts.pop(ranking.winner)) - max(map(len, texts.values()))
    return "longest" if lead > 0 else "shorter" if lead else "equal"


def order_agreements(step: Step) -> Iterator[tuple[str, str]]:
    """For each pair that one judge saw in both orders: the judge, and how the two agreed."""
    lean = {(c.judge, c.panel, c.first, c.second): c.preference - 0.5 for c in step.comparisons}
    for (judge, panel, first, second), one in lean.items():
        if first < second and (other := lean.get((judge, panel, second, first))) is not None:
            both = one * other
            yield judge, "agreed" if both < 0 else "followed_order" if both else "undecided"
