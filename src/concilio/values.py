"""The base classes of events and records, and the values that every layer uses."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    GetPydanticSchema,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
)

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Method = Literal["pairwise", "score"]


def _load(value: str, info: ValidationInfo) -> str:
    return info.context.get(value) if info.context else value


def _store(text: str, info: SerializationInfo) -> str:
    return info.context.put(text) if info.context else text


Text = Annotated[str, AfterValidator(_load), PlainSerializer(_store, return_type=str)]
"""Free text. In memory it is the text; in a stored event, the salted hash that points to it."""
Agreement = Literal["unanimous", "majority", "split"]
Outcome = Literal[
    "clear",
    "lean",
    "tied",
    "uncontested",
    "unjudged",
    "no_valid_proposal",
    "no_quorum",
    "done",
    "failed",
]
_EVERY_FIELD: dict[type, set[str]] = {}


class CompactModel(BaseModel):
    """A pydantic model that uses less memory, for types of which a run holds hundreds."""

    model_config = ConfigDict(defer_build=True)

    def model_post_init(self, _context: Any) -> None:
        # The set of given fields is half of an instance's memory and is never read, so a class's
        # instances share one. Pydantic has no public setter, hence its bound in pyproject.toml.
        if (fields := _EVERY_FIELD.get(kind := type(self))) is None:
            fields = _EVERY_FIELD[kind] = set(kind.model_fields)
        object.__setattr__(self, "__pydantic_fields_set__", fields)


class Value(CompactModel):
    model_config = ConfigDict(frozen=True)


class Tokens(Value):
    input: int
    """Cached tokens included."""
    output: int
    """Reasoning included."""
    cached: int | None = None
    cache_written: int | None = None


def split_effort(name: str) -> tuple[str, str | None]:
    """A model's name, and how hard it is to think if the name ends as in `openai:NAME@high`."""
    model, _, effort = name.rpartition("@")
    return (model, effort) if model and effort in get_args(Effort) else (name, None)


def among(table: Mapping[str, object]) -> GetPydanticSchema:
    """Annotates a string that must be one of a table's names."""
    return GetPydanticSchema(lambda _, schema: schema(Literal[tuple(table)]))
