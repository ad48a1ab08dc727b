"""Metric label values. Callers choose the names in a ceremony, so cardinality is capped."""

from collections.abc import Callable
from typing import get_args

from concilio.journal.values import Answer, FailureKind, Phase
from concilio.text.strings import excerpt
from concilio.values import Agreement, Outcome

OTHER = "other"
LONGEST = 100
MOST = {
    "ceremony": 50,
    "step": 200,
    "from_state": 200,
    "specialty": 100,
    "model": 30,
    "provider": 30,
}
"""How many names of each kind get a series, besides those that the operator reserved."""

OPERATIONS: dict[Phase, str] = {phase: phase for phase in get_args(Phase)} | {"draft": "generate"}
ERROR_KINDS = tuple(kind for kind in get_args(FailureKind) if kind != "abandoned")
TOKEN_TYPES = ("prompt", "completion")
ENDINGS = ("completed", "rejected", "failed", "cancelled")
STEP_ENDINGS = ("completed", "failed")
OUTCOMES = tuple(outcome for outcome in get_args(Outcome) if outcome != "done")
ANSWERS = (*get_args(Answer), "unconfirmed")
AGREEMENTS = get_args(Agreement)
DISCRIMINATIONS = ("tie", "agreed", "reranked")
ORDERS = ("agreed", "followed_order", "undecided")
LENGTHS = ("longest", "shorter", "equal")


class Names:
    """Caps a label's cardinality: the first names seen keep their value, the rest get `other`."""

    def __init__(self, label: str, admitted: Callable[..., None]) -> None:
        self._room, self._admitted = MOST[label], admitted
        self._known: set[tuple[str, ...]] = set()

    def __call__(self, *names: str, reserved: bool = False) -> tuple[str, ...]:
        """The label values for a name, or for a ceremony and a name within it."""
        if names in self._known:
            return names
        names = tuple(name if len(name) <= LONGEST else excerpt(name, LONGEST) for name in names)
        if names not in self._known and not reserved:
            self._room -= 1
            if self._room < 0:
                names = (*names[:-1], OTHER)
        if names not in self._known:
            self._known.add(names)
            self._admitted(*names)
        return names
