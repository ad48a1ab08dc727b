"""From the judge's verdicts to a winner, and how firm it is."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import combinations
from statistics import fmean

from concilio.journal.record import Comparison, Proposal, Step
from concilio.journal.values import Ranking, Robustness
from concilio.values import Outcome

CLEAR = 0.75
LEAN = 0.55
ALL_PAIRS_UP_TO = 5
PAIRS_A_PROPOSAL = 2

Pair = tuple[str, str]


@dataclass(frozen=True)
class Duel:
    """The preference for one proposal over another, when it is shown first and second."""

    shown_first: float
    shown_second: float

    @property
    def preference(self) -> float:
        return round((self.shown_first + self.shown_second) / 2, 6)

    @property
    def outcome(self) -> Outcome:
        if self.preference >= CLEAR and min(self.shown_first, self.shown_second) > 0.5:
            return "clear"
        return "lean" if self.preference >= LEAN else "tied"

    @property
    def reversed(self) -> Duel:
        """The same duel from the other proposal's side."""
        return Duel(1 - self.shown_second, 1 - self.shown_first)

    @classmethod
    def of_ratings(cls, own: float, other: float) -> Duel:
        """A lead of a quarter of the scale is clear, and of a twentieth a lean."""
        preference = min(1.0, max(0.0, 0.5 + own - other))
        return cls(preference, preference)


Duels = Mapping[str, Mapping[str, Duel]]


def distinct(proposals: Iterable[Proposal]) -> tuple[dict[str, str], dict[str, str]]:
    """The valid proposals' texts by id, each text once, and whose text the others repeat."""
    first_with: dict[str, str] = {}
    same_as = {}
    for proposal in proposals:
        if proposal.valid:
            first = first_with.setdefault(proposal.text.strip(), proposal.id)
            if first != proposal.id:
                same_as[proposal.id] = first
    return {name: text for text, name in first_with.items()}, same_as


def duels_of(comparisons: Iterable[Comparison], same_as: Mapping[str, str]) -> Duels:
    """Each pair's result over the judges that saw it in both orders. Others count for nothing."""
    seen = {
        (same_as.get(c.first, c.first), same_as.get(c.second, c.second), c.panel): c.preference
        for c in comparisons
    }
    orders: dict[Pair, list[tuple[float, float]]] = defaultdict(list)
    for (a, b, panel), preference in sorted(seen.items()):
        if (b, a, panel) in seen:
            orders[a, b].append((preference, 1 - seen[b, a, panel]))
    duels: dict[str, dict[str, Duel]] = defaultdict(dict)
    for (a, b), both in orders.items():
        duels[a][b] = Duel(fmean(x for x, _ in both), fmean(y for _, y in both))
    return duels


def scores_of(names: Sequence[str], duels: Duels) -> dict[str, float]:
    """Each proposal's mean preference over its rivals: as judged, or as Bradley-Terry expects."""
    met = [name for name in names if duels.get(name)]
    if len(names) <= ALL_PAIRS_UP_TO:
        return {a: round(fmean(d.preference for d in duels[a].values()), 6) for a in met}
    strength = dict.fromkeys(met, 1.0)
    prior = 0.05  # A sliver of a drawn game keeps the unbeaten at a finite strength.
    wins = {a: prior + sum(d.preference for d in duels[a].values()) for a in met}
    for _ in range(60):
        for a in met:
            games = sum(1 / (strength[a] + strength[b]) for b in duels[a])
            strength[a] = wins[a] / (games + 2 * prior / (strength[a] + 1))
    return {
        a: round(fmean(strength[a] / (strength[a] + strength[b]) for b in met if b != a), 6)
        for a in met
    }


def _lot(text: str) -> bytes:
    return sha256(text.encode()).digest()


def _standings(texts: Mapping[str, str], scores: Mapping[str, float]) -> list[str]:
    return sorted(scores, key=lambda name: (-scores[name], _lot(texts[name])))


def next_pairs(step: Step, asked: Sequence[Pair]) -> list[Pair]:
    """The pairs to compare now, given those asked for so far. None once the ranking is settled.

    Up to five proposals all meet. More stand in a ring, where each meets its neighbours and the
    one opposite; then the unbeaten meet, and last the top two.
    """
    texts, same_as = distinct(step.proposals)
    names = list(texts)
    if len(names) <= ALL_PAIRS_UP_TO:
        return [] if asked else list(combinations(names, 2))
    if not asked:
        ring = [(a, names[(n + 1) % len(names)]) for n, a in enumerate(names)]
        return ring + list(zip(names[: len(names) // 2], names[len(names) // 2 :], strict=False))
    met = {frozenset(pair) for pair in asked}
    so_far = [
        c
        for c in step.comparisons
        if {same_as.get(c.first, c.first), same_as.get(c.second, c.second)} in met
    ]
    duels = duels_of(so_far, same_as)
    standings = _standings(texts, scores_of(names, duels))
    unbeaten = [a for a in standings if all(d.preference >= 0.5 for d in duels[a].values())]
    playoff: list[Pair] = []
    for pair in combinations(unbeaten, 2):
        if frozenset(pair) not in met and not any(set(pair) & set(other) for other in playoff):
            playoff.append(pair)
    room = PAIRS_A_PROPOSAL * len(names) - len(asked) - 2  # Two are kept for the top.
    if playoff and room > 0:
        return playoff[:room]
    # A reopened step also holds comparisons from its earlier attempt, and those count too.
    overall = _standings(texts, scores_of(names, duels_of(step.comparisons, same_as)))
    tops = [(order[0], order[1]) for order in (standings, overall) if len(order) > 1]
    return [top for top in tops if frozenset(top) not in met][:1]


def rank(step: Step) -> Ranking:
    """The ranking that a deliberation's recorded verdicts give."""
    texts, same_as = distinct(step.proposals)
    if not texts:
        return Ranking(outcome="no_valid_proposal")
    if len(texts) == 1:
        return Ranking(outcome="uncontested", winner=next(iter(texts)), same_as=same_as)
    if step.council.method is None:
        winner = min(texts, key=lambda name: _lot(texts[name]))
        return Ranking(outcome="unjudged", winner=winner, same_as=same_as)
    ranking, duels = _judged(step, texts, same_as, without=None)
    if ranking.winner is None:
        return ranking
    panel = range(len(step.council.judges)) if len(step.council.judges) > 1 else ()
    rest = [_judged(step, texts, same_as, without=judge)[0] for judge in panel]
    return with_robustness(step, ranking, duels[ranking.winner].values(), rest)


def with_robustness(
    step: Step, ranking: Ranking, own: Collection[Duel], rest: Iterable[Ranking]
) -> Ranking:
    """`own` holds the winner's duels, and `rest` the ranking with each judge left out in turn."""
    pairwise = step.council.method == "pairwise"
    first = all(duel.shown_first > 0.5 for duel in own)
    second = all(duel.shown_second > 0.5 for duel in own)
    without = tuple(r.winner == ranking.winner and r.outcome != "tied" for r in rest)
    robustness = Robustness(
        shown_first=first if pairwise else None,
        shown_second=second if pairwise else None,
        without_judge=without,
        holds=first and second and all(without) and ranking.outcome != "tied",
    )
    sides = {(c.preference > 0.5) - (c.preference < 0.5) for c in step.comparisons}
    return ranking.model_copy(
        update={"robustness": robustness, "follows_order": sides in ({1}, {-1})}
    )


def _judged(
    step: Step, texts: Mapping[str, str], same_as: dict[str, str], without: int | None
) -> tuple[Ranking, Duels]:
    duels: Duels
    if step.council.method == "score":
        scores = mean_ratings(step, same_as, [without])
        duels = {
            a: {b: Duel.of_ratings(scores[a], scores[b]) for b in scores if b != a} for a in scores
        }
    else:
        duels = duels_of((c for c in step.comparisons if c.panel != without), same_as)
        scores = scores_of(list(texts), duels)
    standings = _standings(texts, scores)
    if len(scores) < len(texts) or standings[1] not in duels[standings[0]]:
        return Ranking(outcome="unjudged", scores=scores, same_as=same_as), duels
    leader = standings[0]
    against = duels[leader]
    rival = min(against, key=lambda name: (against[name].preference, _lot(texts[name])))
    tied = [name for name in texts if name in against and against[name].outcome == "tied"]
    outcome: Outcome = "clear" if all(d.outcome == "clear" for d in against.values()) else "lean"
    return Ranking(
        outcome="tied" if tied else outcome,
        winner=min([leader, *tied], key=lambda name: _lot(texts[name])),
        rival=rival,
        preference=against[rival].preference,
        tied=tuple(name for name in texts if tied and (name == leader or name in tied)),
        scores=scores,
        same_as=same_as,
    ), duels


def mean_ratings(
    step: Step, same_as: Mapping[str, str], without: Collection[int | None]
) -> dict[str, float]:
    """Means over the judges that rated every proposal, so that a harsh one favours nobody."""
    rated = {
        proposal.id: {rating.panel: rating.rating for rating in proposal.final_ratings}
        for proposal in step.proposals
        if proposal.valid and proposal.id not in same_as
    }
    panel = set.intersection(*(set(ratings) for ratings in rated.values())) - set(without)
    return {
        name: round(fmean(ratings[judge] for judge in sorted(panel)), 6)
        for name, ratings in rated.items()
        if panel
    }
