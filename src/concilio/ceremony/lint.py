"""The mistakes in a ceremony that its shape alone does not show."""

from collections.abc import Collection, Iterable, Iterator
from inspect import signature

from concilio.ceremony.checks import BUILT_IN, Checks
from concilio.ceremony.contract import compile_schema
from concilio.ceremony.lint_flow import flow_problems
from concilio.ceremony.model import Ceremony, Config, Kind, Step
from concilio.errors import Location, Problem, suggest
from concilio.text.strings import excerpt

INTERVENTIONS = ("request_intervention", "respond_to_intervention")

_WITH_MODELS = {
    "prompt",
    "model",
    "fallback",
    "constraints",
    "participants",
    "agent_kind",
    "provider",
}
_EVERYWHERE = {"description", "see_prior", "specialty"}
_ONLY: dict[Kind, set[str]] = {
    "delegate": {"briefs", "max_briefs", "join"},
    "execute": {"executor", "input"},
}
KEYS: dict[Kind, set[str]] = {
    "deliberate": set(Config.model_fields) - _ONLY["delegate"] - _ONLY["execute"],
    "delegate": _EVERYWHERE | _WITH_MODELS | _ONLY["delegate"],
    "execute": _EVERYWHERE | _ONLY["execute"],
}


def lint(ceremony: Ceremony, checks: Checks) -> list[Problem]:
    """`checks` holds the validators that exist, by name."""
    steps = [step.id for step in ceremony.steps]
    problems = [
        *twice(steps, ("steps",), "step"),
        *twice((state.id for state in ceremony.states), ("states",), "state"),
        *twice((role.id for role in ceremony.roles), ("roles",), "role"),
        *_inputs(ceremony),
        *_roles(ceremony),
        *_models(ceremony, ()),
        *flow_problems(ceremony),
    ]
    for name, output in ceremony.outputs.items():
        if output.step and output.step not in steps:
            message = f"this output is the result of `{output.step}`, which is not under `steps`"
            problems.append(
                Problem(("outputs", name, "step"), message, suggest(output.step, steps))
            )
    for number, step in enumerate(ceremony.steps):
        problems += _step(ceremony, step, ("steps", number, "config"), checks)
    return problems


def check_names(ceremony: Ceremony) -> set[str]:
    return {v.check for step in ceremony.steps for v in step.config.validators if v.check}


def twice(names: Iterable[str | None], at: Location, noun: str) -> Iterator[Problem]:
    seen = set()
    for number, name in enumerate(names):
        if name and name in seen:
            yield Problem((*at, number), f"there is already a {noun} `{name}`", "Rename one.")
        seen.add(name)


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


def _step(ceremony: Ceremony, step: Step, at: Location, checks: Checks) -> Iterator[Problem]:
    config = step.config
    for key in sorted(config.model_fields_set - KEYS[step.kind]):
        kind = next(kind for kind, keys in KEYS.items() if key in keys)
        message = f"`{key}` means nothing in a step of kind `{step.kind}`"
        yield Problem((*at, key), message, f"Remove it, or give the step `kind: {kind}`.")
    needed = "executor" if step.kind == "execute" else "prompt"
    if not getattr(config, needed):
        yield Problem(at, f"step `{step.id}` has no `{needed}`", "Add one under `config`.")
    others = [other.id for other in ceremony.steps if other is not step] if config.input else []
    if config.input and config.input not in others:
        yield Problem(
            (*at, "input"), f"`{config.input}` is not another step", suggest(config.input, others)
        )
    if config.model and (config.agent_kind or config.provider.model or config.provider.endpoint):
        message = "`model` already says which provider and model"
        yield Problem((*at, "model"), message, "Remove it, or `agent_kind` and `provider`'s.")
    yield from _models(config, at)
    yield from _seats(step, at)
    yield from twice((brief.id for brief in config.briefs), (*at, "briefs"), "brief")
    yield from _validators(config, (*at, "validators"), checks)
    yield from _contract(
        config, (*at, "output_contract"), [*ceremony.inputs.required, *ceremony.inputs.optional]
    )


def _models(level: Ceremony | Config, at: Location) -> Iterator[Problem]:
    seats = level.participants if isinstance(level, Config) else ()
    named: dict[Location, Iterable[str | None]] = {
        ("model",): [level.model],
        ("fallback",): level.fallback,
        ("judge",): level.judge.model if level.judge else (),
        **{("participants", number, "model"): [who.model] for number, who in enumerate(seats)},
    }
    for place, models in named.items():
        for model in models:
            if model and model != "noop" and not model.partition(":")[2]:
                fix = "Write PROVIDER:NAME, such as openai:NAME or ollama:NAME."
                yield Problem((*at, *place), f"`{excerpt(model, 80)}` does not name a model", fix)


def _seats(step: Step, at: Location) -> Iterator[Problem]:
    config = step.config
    if len(config.participants) > config.seats:
        message = f"there are {len(config.participants)} participants for {config.seats} seats"
        yield Problem((*at, "num_agents"), message, "Remove `num_agents`, or raise it.")
    if config.quorum and config.quorum > config.seats:
        message = f"a quorum of {config.quorum} can never be met by {config.seats} seats"
        yield Problem((*at, "quorum"), message, "Lower it, or add seats.")
    yield from twice((who.name for who in config.participants), (*at, "participants"), "seat")
    for number, who in enumerate(config.participants):
        if who.human and (who.model or step.kind != "deliberate"):
            message = "a person's seat has no model" if who.model else "a worker cannot be a person"
            yield Problem((*at, "participants", number, "human"), message, "Remove `human`.")


def _validators(config: Config, at: Location, checks: Checks) -> Iterator[Problem]:
    for number, validator in enumerate(config.validators):
        if bool(validator.check) == bool(validator.question):
            message = "a validator is either a `check` or a `question`"
            yield Problem((*at, number), message, "Give exactly one of the two.")
        elif validator.check and validator.check not in checks:
            message = f"there is no check `{validator.check}`"
            yield Problem((*at, number), message, suggest(validator.check, checks))
        elif validator.check:
            try:
                signature(checks[validator.check]).bind("", **validator.options)
                if checks[validator.check] in BUILT_IN.values():  # These are safe to try.
                    checks[validator.check]("", **validator.options)
            except TypeError as error:
                message = f"`{validator.check}` cannot take these options: {error}"
                yield Problem((*at, number), message, "Mend its `options`.")
            except ValueError:
                pass  # Some built-in functions do not say what they take.


def _contract(config: Config, at: Location, inputs: Collection[str]) -> Iterator[Problem]:
    if not (contract := config.output_contract):
        return
    if contract.json_schema is not None:
        try:
            compile_schema(contract.json_schema)
        except ValueError as error:
            cause = excerpt(str(error).partition("\n")[0], 300)
            yield Problem((*at, "json_schema"), f"this is not a usable JSON Schema: {cause}")
    for name in [name for name, allowed in contract.allowed_values.items() if not allowed]:
        yield Problem((*at, "allowed_values", name), f"`{name}` has no allowed value", "List some.")
    if evidence := contract.evidence:
        support = evidence.semantic_support
        bodies = support.bodies_from_context if support else None
        for name in filter(None, [evidence.allowed_refs_from_context, bodies]):
            if name not in inputs:
                yield Problem((*at, "evidence"), f"`{name}` is not an input", suggest(name, inputs))
