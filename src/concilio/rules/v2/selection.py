"""From positions and the judge's verdicts to a winner, and how firm it is.

`_by_the_table` is the table in docs/judging.md. Duels and scores are those of version 1.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from concilio.ceremony.casting import provider_of
from concilio.journal.confidence import above_chance
from concilio.journal.record import Position, Record, Step, seat_order
from concilio.journal.values import Ranking
from concilio.rules.v1 import ranking as v1
from concilio.rules.v1.ranking import Duel, Duels, Pair
from concilio.values import Outcome


def vetoed(step: Step) -> Position | None:
    taken = (held for held in step.positions if held.veto is not None)
    return min(taken, key=lambda held: held.veto or 0, default=None)


def merged_case(step: Step) -> str | None:
    """Where the task is no choice: the merge of the drafts, if one was written and is valid."""
    case = step.positions[0].proposal if step.grouping == "merged" else None
    origins = step.proposal(case).origins if case else []
    stands = case and step.proposal(case).valid and origins[-1].kind != "restore"
    return case if stands and (step.seats_then or step.proposal(case or "").revised) else None


def contest(step: Step) -> Step:
    """The step with only the proposals that can win, and the verdicts between them."""
    cases = {held.proposal: len(held.seats) for held in step.positions}
    if step.grouping in (None, "merged") or len(cases) == len(step.proposals):
        return step
    contenders = (proposal for proposal in step.proposals if proposal.id in cases)
    return step.model_copy(
        update={
            # Of two like texts the first stands for both, so that must be the one with most seats.
            "proposals": sorted(contenders, key=lambda proposal: -cases[proposal.id]),
            "comparisons": [c for c in step.comparisons if {c.first, c.second} <= cases.keys()],
        }
    )


def next_pairs(step: Step, asked: Sequence[Pair]) -> list[Pair]:
    """As in version 1, but a merge meets each draft, and the leader meets the largest positions."""
    texts, same_as = v1.distinct((field := contest(step)).proposals)
    if case := merged_case(step):
        case = same_as.get(case, case)
        return [] if asked else [(case, draft) for draft in texts if draft != case]
    if (pairs := v1.next_pairs(field, asked)) or step.grouping != "positions":
        return pairs
    scores = v1.scores_of(list(texts), v1.duels_of(field.comparisons, same_as))
    leaders = [name for name in scores if scores[name] == max(scores.values())][:2]
    seats = _seats(step, texts)
    largest = [name for name in texts if seats[name] == max(seats.values()) > 1][:4]
    wanted = {frozenset((a, b)): (a, b) for a in [*leaders, *largest] for b in largest if a != b}
    return [pair for both, pair in wanted.items() if both not in set(map(frozenset, asked))]


def _seats(step: Step, cases: Collection[str]) -> dict[str, int]:
    return {held.proposal: len(held.seats) for held in step.positions if held.proposal in cases}  # type: ignore[misc]


@dataclass(frozen=True)
class Verdicts:
    """What some or all of the judges found between the contenders."""

    scores: dict[str, float]
    duels: Duels
    order: Callable[[str], tuple[Any, ...]]
    """Sorts the best first: by score, then the fewest open blockers, then a salted hash."""

    @classmethod
    def of(cls, record: Record, step: Step, without: Collection[int] = ()) -> Verdicts:
        texts, same_as = v1.distinct(step.proposals)
        duels: Duels
        if step.council.method == "score":
            scores = v1.mean_ratings(step, same_as, without)
            duels = {
                a: {b: Duel.of_ratings(scores[a], scores[b]) for b in scores if b != a}
                for a in scores
            }
        else:
            duels = v1.duels_of((c for c in step.comparisons if c.panel not in without), same_as)
            scores = v1.scores_of(list(texts), duels)

        def order(name: str) -> tuple[Any, ...]:
            blockers = sum(o.severity == "blocker" for o in step.proposal(name).unfixed)
            lot = sha256(f"{record.rejudges or record.id}{texts[name]}".encode()).digest()
            return -scores.get(name, 0), blockers, lot

        return cls(scores, duels, order)

    def level_with(self, leader: str, among: Collection[str]) -> list[str]:
        """The rivals that the leader met and did not beat."""
        met = self.duels.get(leader, {})
        return [name for name in among if name in met and met[name].outcome == "tied"]

    def clearly_best(self, leader: str) -> bool:
        """It clearly beat each that it met, and every other was beaten by someone."""
        met = self.duels[leader]
        others = (duels for name, duels in self.duels.items() if name not in (leader, *met))
        beaten = all(any(d.reversed.outcome != "tied" for d in it.values()) for it in others)
        return beaten and all(duel.outcome == "clear" for duel in met.values())


def rank(record: Record, step: Step) -> Ranking:
    """The ranking that a deliberation's recorded positions and verdicts give."""
    if veto := vetoed(step):
        outcome: Outcome = "clear" if len(step.vetoing(veto)) == step.seats else "lean"
        outcome = outcome if step.seats > 1 else "uncontested"
        return Ranking(outcome=outcome, winner=veto.proposal or veto.drafts[0], ground="veto")
    field = contest(step)
    texts, same_as = v1.distinct(field.proposals)
    if not texts:
        return Ranking(outcome="no_valid_proposal")
    if len(texts) == 1:
        return _unopposed(step, next(iter(texts)), same_as)
    verdicts = Verdicts.of(record, field)
    ranking = _select(record, step, texts, verdicts)
    ranking = ranking.model_copy(update={"scores": verdicts.scores, "same_as": same_as})
    if ranking.winner is None or step.council.method is None:
        return ranking
    return _with_support(record, step, ranking, verdicts)


def _unopposed(step: Step, winner: str, same_as: dict[str, str]) -> Ranking:
    held = step.position_of(winner)
    if not (step.agreement and held) or sum(not p.copy_of for p in step.proposals) < 2:
        return Ranking(outcome="uncontested", winner=winner, same_as=same_as)
    outcome: Outcome = "clear" if len(held.seats) == step.seats else "lean"
    return Ranking(outcome=outcome, winner=winner, same_as=same_as, ground="only")


def _select(record: Record, step: Step, texts: Mapping[str, str], verdicts: Verdicts) -> Ranking:
    names, judged = sorted(texts, key=verdicts.order), step.council.method is not None
    if judged and len(verdicts.scores) < len(texts):
        return Ranking(outcome="unjudged")
    if judged and (case := merged_case(step)) in texts:
        return _case_against_drafts(case or "", names, verdicts)
    if judged and len(names) <= v1.ALL_PAIRS_UP_TO and names[1] not in verdicts.duels[names[0]]:
        return Ranking(outcome="unjudged")
    if step.agreement:
        return _by_the_table(record, step, names, verdicts)
    if not judged:
        return Ranking(outcome="unjudged", winner=names[0])
    if level := verdicts.level_with(names[0], names):
        return _tie(names[0], level)
    return Ranking(outcome="clear" if verdicts.clearly_best(names[0]) else "lean", winner=names[0])


def _tie(leader: str, level: Collection[str]) -> Ranking:
    tied = tuple(sorted([leader, *level], key=lambda name: (seat_order(name), name)))
    return Ranking(outcome="tied", winner=leader, tied=tied)


def _case_against_drafts(case: str, names: Sequence[str], verdicts: Verdicts) -> Ranking:
    met = verdicts.duels[case]
    if better := [name for name in names if name in met and met[name].reversed.outcome != "tied"]:
        best = min(better, key=lambda name: met[name].preference)
        clear = len(better) == 1 and met[best].reversed.outcome == "clear"
        return Ranking(outcome="clear" if clear else "lean", winner=best)
    if level := verdicts.level_with(case, names):
        return _tie(case, level)
    return Ranking(outcome="clear" if verdicts.clearly_best(case) else "lean", winner=case)


def _by_the_table(record: Record, step: Step, names: Sequence[str], verdicts: Verdicts) -> Ranking:
    seats, leader = _seats(step, names), names[0]
    most = max(seats.values())
    largest = [name for name in names if seats[name] == most]
    if step.council.method and _may_decide(record, step, leader, largest, verdicts):
        outcome: Outcome = "clear" if seats[leader] >= step.seats / 2 else "lean"
        ground = "judge" if leader in largest else "overruled"
        return Ranking.model_validate({"outcome": outcome, "winner": leader, "ground": ground})
    first, *rest = largest
    if not rest:
        return Ranking(outcome="lean", winner=first, ground="seats")
    if step.council.method is None:
        return Ranking(outcome="unjudged", winner=first)
    level = verdicts.level_with(first, rest)
    if level or not verdicts.duels[first].keys() & set(rest):
        return _tie(first, level or rest)
    return Ranking(outcome="lean", winner=first, ground="judge")


def _may_decide(
    record: Record, step: Step, leader: str, largest: Sequence[str], verdicts: Verdicts
) -> bool:
    """Whether the judges clearly prefer the leader, not counting any that failed its exam.

    A model small enough to run in this process counts only once it has passed one.
    """
    passed = {
        exam.judge: above_chance(exam.low)
        for exam in record.calibrations
        if exam.method == step.council.method
    }
    used = [(c.panel, c.judge) for c in step.comparisons]
    used += [(r.panel, r.judge) for proposal in step.proposals for r in proposal.ratings]
    if without := {n for n, judge in used if not passed.get(judge, provider_of(judge) != "local")}:
        verdicts = Verdicts.of(record, contest(step), without)
    met = verdicts.duels.get(leader, {})
    return bool(met) and verdicts.clearly_best(leader) and (leader in largest or largest[0] in met)


def _with_support(record: Record, step: Step, ranking: Ranking, verdicts: Verdicts) -> Ranking:
    """Adds the closest rival, and whether the winner holds on parts of the judging."""
    assert ranking.winner
    met, field = verdicts.duels[ranking.winner], contest(step)
    texts, _ = v1.distinct(field.proposals)
    rival = min(met, key=lambda name: (met[name].preference, verdicts.order(name)))
    panel = range(len(step.council.judges)) if len(step.council.judges) > 1 else ()
    rest = [_select(record, step, texts, Verdicts.of(record, field, [n])) for n in panel]
    ranking = ranking.model_copy(update={"rival": rival, "preference": met[rival].preference})
    return v1.with_robustness(field, ranking, met.values(), rest)


def outcome(step: Step) -> Outcome:
    """The ranking's outcome, but at most `lean` if it lost to a baseline or cites falsely."""
    assert step.ranking
    lost = any(baseline.outcome == "worse" for baseline in step.baselines)
    if step.ranking.winner:
        lost |= not all(it.found for it in step.proposal(step.ranking.winner).citations)
    return "lean" if lost and step.ranking.outcome == "clear" else step.ranking.outcome
