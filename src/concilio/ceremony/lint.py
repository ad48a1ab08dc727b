"""The mistakes in a ceremony that its shape alone does not show."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from concilio.ceremony.checks import Checks
from concilio.ceremony.lint_flow import flow_problems
from concilio.ceremony.model import Ceremony, Step
from concilio.ceremony.steps import ContestSettings, ModelConfig, ModelSettings
from concilio.errors import Location, Problem, suggest
from concilio.text.strings import excerpt

INTERVENTIONS = ("request_intervention", "respond_to_intervention")


def lint(ceremony: Ceremony, checks: Checks) -> list[Problem]:
    """`checks` holds the validators that exist, by name."""
    steps = [step.id for step in ceremony.steps]
    problems = [
        *twice(steps, ("steps",), "step"),
        *twice((state.id for state in ceremony.states), ("states",), "state"),
        *twice((role.id for role in ceremony.roles), ("roles",), "role"),
        *_inputs(ceremony),
        *_roles(ceremony),
        *_model_names(ceremony),
        *flow_problems(ceremony),
    ]
    for name, output in ceremony.outputs.items():
        if output.step and output.step not in steps:
            message = f"this output is the result of `{output.step}`, which is not under `steps`"
            problems.append(
                Problem(("outputs", name, "step"), message, suggest(output.step, steps))
            )
    for number, step in enumerate(ceremony.steps):
        for problem in _step(ceremony, step, checks):
            problems.append(replace(problem, at=("steps", number, "config", *problem.at)))
    return problems


def check_names(ceremony: Ceremony) -> set[str]:
    return {name for step in ceremony.steps for name in step.config.check_names}


def twice(names: Iterable[str | None], at: Location, noun: str) -> Iterator[Problem]:
    seen = set()
    for number, name in enumerate(names):
        if name and name in seen:
            yield Problem((*at, number), f"there is already a {noun} `{name}`", "Rename one.")
        seen.add(name)


def no_people(config: ModelConfig, why: str) -> Iterator[Problem]:
    """For a kind of step in which only models can take part."""
    for number, who in enumerate(config.participants):
        if who.human:
            yield Problem(("participants", number, "human"), why, "Remove `human`.")


def _inputs(ceremony: Ceremony) -> Iterator[Problem]:
    inputs = ceremony.inputs
    declared = [*inputs.required, *inputs.optional]
    for name in set(inputs.required) & set(inputs.optional):
        yield Problem(("inputs", "optional"), f"`{name}` is also required", "Keep one of the two.")
    for key, notes in (("help", inputs.help), ("examples", inputs.examples)):
        for name in notes.keys() - set(declared):
            yield Problem(
                ("inputs", key, name), f"`{name}` is not an input", suggest(name, declared)
            )


def _roles(ceremony: Ceremony) -> Iterator[Problem]:
    if not ceremony.roles:
        return
    actions: dict[str, Location] = {
        **{
            t.trigger: ("transitions", n, "trigger")
            for n, t in enumerate(ceremony.transitions)
            if t.trigger
        },
        **{step.id: ("steps", n, "id") for n, step in enumerate(ceremony.steps)},
    }
    owned = {action for role in ceremony.roles for action in role.allowed_actions}
    for action in [action for action in actions if action not in owned]:
        fix = "Add it to a role's `allowed_actions`."
        yield Problem(actions[action], f"no role owns `{action}`", fix)
    for number, role in enumerate(ceremony.roles):
        for index, action in enumerate(role.allowed_actions):
            if action not in actions and action not in INTERVENTIONS:
                at = ("roles", number, "allowed_actions", index)
                yield Problem(
                    at, f"`{action}` is neither a step nor a trigger", suggest(action, actions)
                )
    roles = [role.id for role in ceremony.roles]
    for name, guard in ceremony.guards.items():
        if guard.role and guard.role not in roles:
            message = f"`{guard.role}` is not under `roles`"
            yield Problem(("guards", name, "role"), message, suggest(guard.role, roles))


def _step(ceremony: Ceremony, step: Step, checks: Checks) -> Iterator[Problem]:
    config = step.config
    if config.required and not getattr(config, config.required):
        message = f"step `{step.id}` has no `{config.required}`"
        yield Problem((), message, "Add one under `config`.")
    if isinstance(config, ModelConfig):
        provider = config.provider
        if config.model and (config.agent_kind or provider.model or provider.endpoint):
            message = "`model` already says which provider and model"
            yield Problem(("model",), message, "Remove it, or `agent_kind` and `provider`'s.")
        yield from _model_names(config)
        declared = [*ceremony.inputs.required, *ceremony.inputs.optional]
        for name in (name for name in config.inputs or () if name not in declared):
            yield Problem(("inputs",), f"`{name}` is not an input", suggest(name, declared))
        yield from twice((who.name for who in config.participants), ("participants",), "seat")
    yield from config.lint(step, ceremony, checks)


def _model_names(level: ModelSettings) -> Iterator[Problem]:
    seats = level.participants if isinstance(level, ModelConfig) else ()
    judge = level.judge if isinstance(level, ContestSettings) else None
    named: dict[Location, Iterable[str | None]] = {
        ("model",): [level.model],
        ("fallback",): level.fallback,
        ("judge",): judge.model if judge else (),
        **{("participants", number, "model"): [who.model] for number, who in enumerate(seats)},
    }
    for place, models in named.items():
        for model in models:
            if model and model != "noop" and not model.partition(":")[2]:
                fix = "Write PROVIDER:NAME, such as openai:NAME or ollama:NAME."
                yield Problem(place, f"`{excerpt(model, 80)}` does not name a model", fix)
