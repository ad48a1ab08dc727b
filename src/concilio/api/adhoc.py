"""One-step ceremonies, for callers who have a task and no file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from concilio.api.intake import ModelLike, Options, Sources, UserObjects
from concilio.ceremony.council import Setup
from concilio.ceremony.steps import MAX_ROUNDS, MAX_SEATS
from concilio.errors import UsageError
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


class Asking(Options, total=False):
    """The keywords of `Engine.ask`."""

    seats: int | None
    rounds: int
    options: Sequence[str]
    constraints: Sequence[str]
    criteria: Sequence[str]
    baseline: bool
    tools: Sequence[str]
    inputs: Mapping[str, Any] | None
    follow: str | None
    sources: Sources


class Deliberating(Options, total=False):
    """The keywords of `Engine.deliberate`."""

    council: Sequence[Seat | ModelLike]
    constraints: Sequence[str]
    validators: Sequence[Check | str | Mapping[str, Any]]
    rounds: int
    sources: Sources
    config: Mapping[str, Any] | None


TERMS = ("options", "constraints", "criteria", "baseline", "tools")
"""The keywords of `question`."""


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
    text: str,
    seats: int | None,
    rounds: int,
    models: int,
    inputs: Sequence[str],
    *,
    options: Sequence[str] = (),
    constraints: Sequence[str] = (),
    criteria: Sequence[str] = (),
    baseline: bool = False,
    tools: Sequence[str] = (),
) -> Definition:
    """Three seats, or one for each model if there are more."""
    size = max(SEATS, models) if seats is None else seats
    if size not in range(1, MAX_SEATS + 1) or rounds not in range(MAX_ROUNDS + 1):
        raise UsageError(f"a council has 1 to {MAX_SEATS} seats and 0 to {MAX_ROUNDS} rounds")
    config = {"num_agents": size, "rounds": rounds, "options": options, "constraints": constraints}
    config |= {"judge": {"criteria": criteria}, "baseline": baseline, "tools": tools}
    definition = one_step("ask", "answer", text, config)
    return definition | {"inputs": {"required": inputs}}


def deliberation(
    task: str,
    council: Sequence[Seat | ModelLike],
    checks: Sequence[Check | str | Mapping[str, Any]],
    config: Mapping[str, Any],
    setup: Setup,
    objects: UserObjects,
) -> Definition:
    council = [council] if isinstance(council, str) else council
    seats = _participants(
        council or [Seat()] * max(SEATS, setup.council_size), setup.models, objects
    )
    # A plain function that writes proposals cannot be expected to judge them too.
    candidates = filter(None, [*setup.models, *(s["model"] for s in seats), setup.default_model])
    usual = () if setup.models else setup.usual_judges
    judges = setup.judges or usual or [m for m in candidates if not objects.is_a_function(m)][:1]
    judge = config.get("judge", {})
    if isinstance(judge, Mapping):
        judge = {"model": judges, **judge} if judges or judge else False
    validators = [objects.check(check) if callable(check) else check for check in checks]
    step = {"participants": seats, "validators": validators, **config, "judge": judge}
    return one_step("deliberate", "deliberate", task, step)


def delegation(
    task: str,
    workers: Sequence[ModelLike],
    config: Mapping[str, Any],
    setup: Setup,
    objects: UserObjects,
) -> Definition:
    lead = next(iter(setup.models), setup.default_model)
    step = {
        "model": lead,
        "participants": [{"model": model} for model in objects.model_list(workers) or setup.models],
        "join": "write" if lead else "list",
    }
    return one_step("delegate", "delegate", task, step | dict(config), "delegate")


def _participants(
    council: Sequence[Seat | ModelLike], spare: Sequence[str], objects: UserObjects
) -> list[Definition]:
    """A string is a seat's label, as in a file. Seats with no model take the spare ones in turn."""
    turn, seats = cycle(spare or [None]), []
    for member in council:
        if not isinstance(member, Seat):
            member = Seat(name=member) if isinstance(member, str) else Seat(model=member)  # noqa: PLW2901
        model = (
            None if member.human else objects.model(member.model) if member.model else next(turn)
        )
        seats.append(vars(member) | {"model": model})
    return seats
