"""How seats say what they choose: by option, by a contract's fields, or in a line."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from concilio.ceremony.guards import expressions, guards_read, output_paths
from concilio.ceremony.model import Ceremony
from concilio.ceremony.steps import Contract, DeliberateConfig


@dataclass(frozen=True)
class ChoiceForm:
    options: tuple[str, ...] = ()
    """The seat names one of these, apart from its text."""
    fields: tuple[str, ...] = ()
    """Dotted paths into the contract's object, whose values are the position."""
    required: bool = False
    """The file named those fields, so a proposal without one is not valid."""
    allowed: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    numbers: bool = False
    """The result goes to an executor, so its numbers and booleans are part of the position."""
    line: bool = False
    """The seat states its position in one line, apart from its text."""
    veto: tuple[str, ...] = ()

    @property
    def by_value(self) -> bool:
        return bool(self.options or self.fields)


def allowed_values(contract: Contract | None) -> dict[str, tuple[Any, ...]]:
    """The top-level fields that may hold only certain values."""
    fields = (contract.json_schema or {}).get("properties") if contract else None
    listed = {
        name: tuple(schema["enum"])
        for name, schema in (fields.items() if isinstance(fields, dict) else ())
        if isinstance(schema, dict) and isinstance(schema.get("enum"), list)
    }
    return listed | (contract.allowed_values if contract else {})


def position_fields(ceremony: Ceremony, step: str, config: DeliberateConfig) -> tuple[str, ...]:
    if config.position or not config.output_contract:
        return config.position
    read = (path for it in expressions(ceremony) for path in output_paths(it, step))
    return tuple(dict.fromkeys([*allowed_values(config.output_contract), *read]))


def choice_form(ceremony: Ceremony, step: str) -> ChoiceForm:
    """`ceremony` is in its long form. With `positions: false`, seats state nothing."""
    config = ceremony.deliberation(step)
    if not config.positions:
        return ChoiceForm()
    contract, options = config.output_contract, config.options
    allowed, fields = allowed_values(contract), position_fields(ceremony, step, config)
    if options and config.position:  # The options are then that field's values.
        allowed, options = allowed | {fields[0]: options}, ()
    wanted = config.seats > 1 or "position" in guards_read(ceremony, step)
    return ChoiceForm(
        options=options,
        fields=fields,
        required=bool(config.position),
        allowed=allowed,
        numbers=bool(contract) and not config.position and _feeds_an_executor(ceremony, step),
        line=wanted and not (options or fields),
        veto=config.veto,
    )


def _feeds_an_executor(ceremony: Ceremony, step: str) -> bool:
    """Whether a step that acts names this one, or can follow it with no other result between."""
    if any(other.config.input_step == step for other in ceremony.steps):
        return True
    state = ceremony.step(step).state or ""
    here = [other.id for other in ceremony.steps_in(state)]
    ahead, onward = [(state, here.index(step) + 1)], ceremony.onward()
    seen: set[str] = set()
    while ahead:
        state, start = ahead.pop()
        for other in ceremony.steps_in(state)[start:]:
            if not other.config.acts:
                break
            if other.config.input_step is None:
                return True
        else:
            ahead += [(later, 0) for later in set(onward.get(state, ())) - seen]
            seen.update(onward.get(state, ()))
    return False
