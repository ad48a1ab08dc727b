"""A pydantic class as a step's contract, and the decision as an object of that class."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, PydanticUserError

from concilio.api.intake import UserObjects
from concilio.errors import UsageError
from concilio.journal.record import Record
from concilio.ports import Check
from concilio.text.json_values import Unreadable, read_model


class TypedRecord[T: BaseModel](Record):
    output_type: type[T] = Field(exclude=True)

    @property
    def output(self) -> T:
        """The decision. Raises `ConcilioError`, with the reason, unless the run completed."""
        return self.output_as(self.output_type)


def as_typed(record: Record, output: type[BaseModel] | None) -> Record:
    return TypedRecord.model_construct(**vars(record), output_type=output) if output else record


def contract_of(
    output: type[BaseModel] | None, objects: UserObjects, config: Mapping[str, Any]
) -> dict[str, Any]:
    """The keys to add to a step's `config`. The class's own validators become a check."""
    if output is None:
        return {}
    if not (isinstance(output, type) and issubclass(output, BaseModel)):
        raise UsageError(f"`output` must be a pydantic class, not {output!r}")
    if config.get("output_contract"):
        raise UsageError("`output` is the contract, so `output_contract` cannot be given too")
    try:
        schema = output.model_json_schema()
    except PydanticUserError as error:
        raise UsageError(f"{output.__name__} has no JSON Schema: {error.message}") from None
    if "$ref" in schema:  # A class that holds itself.
        schema |= _defined(schema, schema.pop("$ref"))
    if schema.get("type") != "object":
        raise UsageError(f"{output.__name__} is not an object", "Make it a field of a class.")
    for field in schema.get("properties", {}).values():
        if "enum" in _defined(schema, field.get("$ref", "")):  # So that it counts as the position.
            field.update(_defined(schema, field.pop("$ref")))

    checks = [*config.get("validators", ()), output.__name__]
    objects.checks[output.__name__] = as_check(output)
    return {"output_contract": {"json_schema": schema}, "validators": checks}


def as_check(given: Check | type[BaseModel]) -> Check:
    """A pydantic class passes the texts that it can be made from."""
    if not (isinstance(given, type) and issubclass(given, BaseModel)):
        return given
    model = given

    def fits(text: str) -> bool | str:
        try:
            read_model(text, model)
        except Unreadable as error:
            return str(error)
        return True

    return fits


def _defined(schema: Mapping[str, Any], pointer: str) -> dict[str, Any]:
    return dict(schema.get("$defs", {}).get(pointer.rpartition("/")[2], {}))
