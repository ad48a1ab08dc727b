"""The versions of the rules. A run is driven and verified under the one that it started with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from concilio.errors import Untrusted
from concilio.journal.record import Record, Step
from concilio.journal.values import Ranking
from concilio.rules.moves import Halt, Move
from concilio.rules.v1 import ranking, transitions
from concilio.rules.v2 import grouping, selection
from concilio.rules.v2 import transitions as v2_transitions
from concilio.rules.v2.grouping import Grouped
from concilio.values import Outcome

Pair = tuple[str, str]


@dataclass(frozen=True)
class Rules:
    all_pairs_up_to: int
    """So many proposals all meet, each pair as soon as both are ready."""
    next_pairs: Callable[[Step, Sequence[Pair]], list[Pair]]
    """For more proposals: the pairs to compare now, given those asked for so far."""
    rank: Callable[[Record, Step], Ranking]
    outcome: Callable[[Step], Outcome]
    """Of a ranked step, once any baselines are judged."""
    next_move: Callable[[Record], Move]
    divided: Callable[[Record, Step], str | None]
    """Why a person must settle a step's result before an executor gets it, if they must."""
    group: Callable[[Step, bool], Grouped | list[Pair]] | None
    """None where every proposal stands alone."""


VERSIONS = {
    1: Rules(
        all_pairs_up_to=ranking.ALL_PAIRS_UP_TO,
        next_pairs=ranking.next_pairs,
        rank=lambda _, step: ranking.rank(step),
        outcome=lambda step: step.ranking.outcome if step.ranking else "failed",
        next_move=transitions.next_move,
        divided=lambda *_: None,
        group=None,
    ),
    2: Rules(
        all_pairs_up_to=ranking.ALL_PAIRS_UP_TO,
        next_pairs=selection.next_pairs,
        rank=selection.rank,
        outcome=selection.outcome,
        next_move=v2_transitions.next_move,
        divided=v2_transitions.unfit_to_execute,
        group=grouping.group,
    ),
}
"""A change that alters any result is a new row. No row is ever changed or removed."""
CURRENT = max(VERSIONS)


def rules_of(record: Record) -> Rules:
    if record.rules not in VERSIONS:
        message = f"run {record.id[:8]} follows rules {record.rules}, which this release lacks"
        raise Untrusted(message, "Upgrade Concilio.")
    return VERSIONS[record.rules]


def is_stuck(record: Record) -> bool:
    """The run failed by its ceremony's own rules, so resuming would only fail again."""
    if record.status != "failed" or record.rules not in VERSIONS:
        return False
    if record.unreviewed_steps:
        return False
    if failed := record.failed_steps:
        level = (step.id for step in failed if step.ranking and step.ranking.is_level)
        return any(record.definition.deliberation(name).on_tie == "fail" for name in level)
    return rules_of(record).next_move(record) == Halt("failed", record.reason or "")
