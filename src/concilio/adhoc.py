"""One-step ceremonies, for callers who have a task and no file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from concilio.domain.ceremony import MAX_ROUNDS, MAX_SEATS
from concilio.domain.errors import UsageError
from concilio.intake import ModelLike, Own
from concilio.ports import Check

SEATS = 3
Definition = dict[str, Any]


@dataclass(frozen=True)
class Seat:
    """A place on a council. Without a model it gets the engine's."""

    name: str | None = None
    persona: str | None = None
    model: ModelLike | None = None
    human: bool = False


def one_step(
    name: str, step: str, task: str, config: Mapping[str, Any], kind: str = "deliberate"
) -> Definition:
    if not task.strip():
        raise UsageError("the question is blank")
    return {
        "name": name,
        "steps": [{"id": step, "kind": kind, "config": {"prompt": task, **config}}],
    }


def question(
    text: str, seats: int | None, rounds: int, models: int, inputs: Sequence[str], **config: Any
) -> Definition:
    """Three seats, or one for each model if there are more."""
    size = max(SEATS, models) if seats is None else seats
    if not (1 <= size <= MAX_SEATS and 0 <= rounds <= MAX_ROUNDS):
        raise UsageError(f"a council has 1 to {MAX_SEATS} seats and 0 to {MAX_ROUNDS} rounds")
    definition = one_step("ask", "answer", text, {"num_agents": size, "rounds": rounds, **config})
    return definition | {"inputs": {"required": inputs}}


def participants(
    council: Sequence[Seat | ModelLike], spare: Sequence[str], own: Own
) -> list[Definition]:
    """A string is a seat's label, as in a file. Seats with no model take the spare ones in turn."""
    turn, seats = cycle(spare or [None]), []
    for member in council:
        if not isinstance(member, Seat):
            member = Seat(name=member) if isinstance(member, str) else Seat(model=member)  # noqa: PLW2901
        model = None if member.human else own.model(member.model) if member.model else next(turn)
        seats.append(vars(member) | {"model": model})
    return seats


def validators(checks: Sequence[Check | str | Mapping[str, Any]], own: Own) -> list[Any]:
    return [own.check(check) if callable(check) else check for check in checks]
