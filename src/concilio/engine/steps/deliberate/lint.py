"""The mistakes in a deliberation's seats, validators and contract."""

from collections.abc import Collection, Iterator
from inspect import signature

from concilio.ceremony.checks import BUILT_IN, Checks
from concilio.ceremony.contract import compile_schema
from concilio.ceremony.model import Ceremony
from concilio.ceremony.steps import DeliberateConfig
from concilio.errors import Location, Problem, suggest
from concilio.text.strings import excerpt


def problems(config: DeliberateConfig, ceremony: Ceremony, checks: Checks) -> Iterator[Problem]:
    yield from _seats(config)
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
