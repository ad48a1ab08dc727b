"""The base classes of events and records, and the values that every layer uses."""

import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, SerializationInfo, ValidationInfo
from pydantic_core import core_schema

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Method = Literal["pairwise", "score"]


def _load(value: str, info: ValidationInfo) -> str:
    return texts.get(value) if (texts := info.context) else value


def _store(text: str, info: SerializationInfo) -> str:
    return texts.put(text) if (texts := info.context) else text


def _text_schema(*_: object) -> core_schema.CoreSchema:
    """Only JSON can hold a hash, so making an event in memory calls no Python for its texts."""
    text = core_schema.str_schema()
    stored = core_schema.plain_serializer_function_ser_schema(
        _store, info_arg=True, return_schema=text
    )
    loaded = core_schema.with_info_after_validator_function(_load, text)
    return core_schema.json_or_python_schema(loaded, text, serialization=stored)


Text = Annotated[str, GetPydanticSchema(_text_schema)]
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


class CompactModel(BaseModel):
    """A pydantic model that is small and quick, for types of which a run holds hundreds."""

    model_config = ConfigDict(defer_build=True)

    if not TYPE_CHECKING:
        # The set of given fields is half of an instance's memory and is never read, so it is
        # dropped: the setter does nothing, and is built in because every instance calls it.
        # Pydantic has no public way to do that, hence its bound in pyproject.toml.
        __pydantic_fields_set__ = property(lambda self: set(type(self).model_fields), operator.is_)
        __setattr__ = object.__setattr__  # Pydantic's own is there to keep that set.


class Value(CompactModel):
    model_config = ConfigDict(frozen=True)

    if not TYPE_CHECKING:
        __setattr__ = BaseModel.__setattr__  # It refuses every change.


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
