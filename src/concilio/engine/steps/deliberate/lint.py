"""The mistakes in a deliberation's seats, validators and contract."""

from collections.abc import Collection, Iterator
from inspect import signature

from concilio.ceremony.checks import BUILT_IN, Checks
from concilio.ceremony.choice import allowed_values, position_fields
from concilio.ceremony.contract import compile_schema
from concilio.ceremony.guards import expressions, reads
from concilio.ceremony.lint import twice
from concilio.ceremony.model import Ceremony
from concilio.ceremony.steps import DeliberateConfig
from concilio.errors import Location, Problem, suggest
from concilio.text.json_values import comparable, spelt
from concilio.text.strings import excerpt


def problems(
    step: str, config: DeliberateConfig, ceremony: Ceremony, checks: Checks
) -> Iterator[Problem]:
    yield from _seats(config)
    yield from _one_position(step, config, ceremony)
    yield from _choices(config, ceremony)
    yield from _validators(config, ("validators",), checks)
    inputs = [*ceremony.inputs.required, *ceremony.inputs.optional]
    yield from _contract(config, ("output_contract",), inputs)


def _seats(config: DeliberateConfig) -> Iterator[Problem]:
    if len(config.participants) > config.seats:
        message = f"there are {len(config.participants)} participants for {config.seats} seats"
        yield Problem(("num_agents",), message, "Remove `num_agents`, or raise it.")
    if config.quorum and config.quorum > config.seats:
        message = f"a quorum of {config.quorum} can never be met by {config.seats} seats"
        yield Problem(("quorum",), message, "Lower it, or add seats.")
    for number, who in enumerate(config.participants):
        if who.human and who.model:
            at = ("participants", number, "human")
            yield Problem(at, "a person's seat has no model", "Remove `human`.")


def _one_position(step: str, config: DeliberateConfig, ceremony: Ceremony) -> Iterator[Problem]:
    """A guard compares `position` with one value, which several parts would never equal."""
    parts = [*position_fields(ceremony, step, config)]
    parts += ["its option"] if config.options and not config.position else []
    read = (found[:3] for it in expressions(ceremony) for found in reads(it))
    if len(parts) > 1 and ("steps", step, "position") in read:
        message = f"a guard reads this step's `position`, which is made of {' and '.join(parts)}"
        yield Problem(("output_contract",), message, "Read `output.FIELD`, or name one `position`.")


def _choices(config: DeliberateConfig, ceremony: Ceremony) -> Iterator[Problem]:
    alone = (ceremony.positions if config.positions is None else config.positions) is False
    for key in ("options", "position", "veto"):
        if alone and getattr(config, key):
            message = f"`{key}` means nothing with `positions: false`"
            yield Problem((key,), message, "Remove one of the two.")
    yield from twice(map(comparable, config.options), ("options",), "choice")
    if len(config.options) == 1:
        yield Problem(("options",), "one option is no choice", "List two or more.")
    contract = config.output_contract
    if config.position and not contract:
        message = "`position` names a field of the contract, and there is no `output_contract`"
        yield Problem(("position",), message, "Add one, or use `options`.")
    if config.options and len(config.position) > 1:
        message = "`options` can be the values of only one field"
        yield Problem(("position",), message, "Name one, or use `allowed_values`.")
    schema = (contract and contract.json_schema) or {}
    if schema.get("additionalProperties") is False:
        known = list(schema.get("properties", ()))
        for name in (name for name in config.position if name.partition(".")[0] not in known):
            yield Problem(
                ("position",), f"the contract has no field `{name}`", suggest(name, known)
            )
    allowed = allowed_values(contract)
    closed = config.options or [
        spelt(v) for f in config.position or allowed for v in allowed.get(f, ())
    ]
    any_value = not config.options and not set(config.position) <= allowed.keys()
    for choice in config.veto if not any_value else ():
        if comparable(choice) not in map(comparable, closed):
            fix = (
                suggest(choice, closed) if closed else "Add `options`, or a contract's `position`."
            )
            yield Problem(("veto",), f"no seat can take `{choice}`", fix)


def _validators(config: DeliberateConfig, at: Location, checks: Checks) -> Iterator[Problem]:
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


def _contract(config: DeliberateConfig, at: Location, inputs: Collection[str]) -> Iterator[Problem]:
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
