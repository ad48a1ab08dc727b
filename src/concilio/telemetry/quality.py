"""What a ranking says about its judge."""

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
