import math
import random
from datetime import UTC, datetime

import pytest

from concilio.ceremony.council import Council
from concilio.journal.record import Comparison, Proposal, Step
from concilio.rules.v1.ranking import next_pairs, rank


def step_of(size, **preferences):
    """`p1_p2=0.9` is a comparison with p1 shown first."""
    proposals = [
        Proposal(id=f"p{n}", author="", persona="", model=None, versions=[f"text {n}"], valid=True)
        for n in range(1, size + 1)
    ]
    step = Step(
        id="s",
        kind="deliberate",
        visit=1,
        state="S",
        specialty="",
        role=None,
        task=None,
        council=Council(judges=["j"], method="pairwise"),
        started=datetime.now(UTC),
        proposals=proposals,
    )
    for pair, preference in preferences.items():
        compare(step, *pair.split("_"), preference)
    return step


def compare(step, first, second, preference):
    fields = {"panel": 0, "judge": "j", "basis": "logprobs", "reason": ""}
    step.comparisons.append(Comparison(first=first, second=second, preference=preference, **fields))


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        (0.75, 0.25, "clear"),
        (0.74, 0.26, "lean"),
        (1.0, 0.5, "lean"),
        (0.55, 0.45, "lean"),
        (0.54, 0.46, "tied"),
    ],
)
def test_the_outcome_follows_the_thresholds_and_clear_needs_both_orders(first, second, outcome):
    assert rank(step_of(2, p1_p2=first, p2_p1=second)).outcome == outcome


def test_in_a_cycle_nothing_is_clear():
    assert rank(step_of(3, p1_p2=1, p2_p1=0, p2_p3=1, p3_p2=0, p3_p1=1, p1_p3=0)).outcome == "tied"


def test_the_tie_rule_chooses_only_among_those_tied_with_the_leader():
    ranking = rank(step_of(3, p1_p2=1, p2_p1=1, p1_p3=1, p3_p1=0, p2_p3=1, p3_p2=0))

    assert ranking.tied == ("p1", "p2") and ranking.winner in ranking.tied


def test_a_pair_that_lacks_an_order_counts_for_nothing_and_at_the_top_leaves_no_winner():
    below = rank(step_of(3, p1_p2=1, p2_p1=0, p2_p3=1, p3_p2=0, p3_p1=1))
    at_the_top = rank(step_of(3, p1_p3=1, p3_p1=0, p2_p3=1, p3_p2=0, p1_p2=1))

    assert (below.outcome, below.winner) == ("clear", "p1")
    assert (at_the_top.outcome, at_the_top.winner) == ("unjudged", None)


def contest(size, seed, bias, noise):
    """A step judged as the simulator judges, and the id of its best proposal."""
    rng, step, asked = random.Random(seed), step_of(size), []
    quality = {proposal.id: rng.random() for proposal in step.proposals}
    while pairs := next_pairs(step, asked):
        asked += pairs
        for a, b in [*pairs, *(pair[::-1] for pair in pairs)]:
            lead = quality[a] + bias - quality[b] + rng.gauss(0, noise) - rng.gauss(0, noise)
            compare(step, a, b, 1 / (1 + math.exp(-10 * lead)))
    return step, max(quality, key=quality.get)


@pytest.mark.parametrize("size", [3, 6, 16])
def test_under_bias_and_noise_a_clear_winner_is_the_best_and_calls_grow_linearly(size):
    clear = []
    for seed in range(150):
        step, best = contest(size, seed, bias=0.1, noise=0.05)
        assert len(step.comparisons) <= 4 * size
        if (ranking := rank(step)).outcome == "clear":
            clear.append(ranking.winner == best)

    assert len(clear) >= 10 and sum(clear) >= 0.95 * len(clear)
