"""What guards may read, and the facts about transitions that the lint and the rules share."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from concilio.ceremony.model import Ceremony, Transition

STEP_FIELDS = ("status", "outcome", "open_blockers", "open_objections", "robust", "output")
APPROVALS = ("none", "approved", "rejected")


@lru_cache(maxsize=1024)
def compile_guard(expression: str) -> Any:
    """Raises ValueError if it is not CEL."""
    import cel

    return cel.compile(expression)


def handled_failures(ceremony: Ceremony, way: Transition) -> set[str]:
    """After a step fails, only a transition that names that failure can open."""
    statuses = filter(None, (ceremony.guards[name].step_status for name in way.guards))
    return {step for step, status in statuses if status == "FAILED"}


def reachable(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    reached, ahead = set(), list(starts)
    while ahead:
        if (state := ahead.pop()) not in reached:
            reached.add(state)
            ahead += edges.get(state, ())
    return reached
