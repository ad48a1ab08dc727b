"""What every part of a ceremony file shares: its base class, and the forms of names and lists."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

RENAMED = {"agent.kind": "agent_kind"}
"""Each former spelling of a key, and today's. Files and stored runs may use either."""

MAX_NAMES = 5000
ID_PATTERN = r"^\w[\w .-]{0,99}$"
Id = Annotated[str, Field(pattern=ID_PATTERN)]
Words = Annotated[str, Field(pattern=r"\S")]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def short_for(key: str, convert: Any = str) -> BeforeValidator:
    return BeforeValidator(lambda v: {key: convert(v)} if isinstance(v, str | bool) else v)


ONE_OR_MORE = BeforeValidator(_listed)
Names = Annotated[tuple[Words, ...], Field(max_length=MAX_NAMES), ONE_OR_MORE]


class Part(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )

    description: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        """Drop `x-` keys and empty ones, rename old keys, and nest `provider.model`."""
        if not isinstance(data, dict):
            return data
        tidy = {k: v for k, v in data.items() if v is not None and not str(k).startswith("x-")}
        for old, new in RENAMED.items():
            if old in tidy and new in cls.model_fields and new not in tidy:
                tidy[new] = tidy.pop(old)
        for key in [key for key in tidy if "." in str(key)]:
            head, _, rest = key.partition(".")
            if head == "provider" and isinstance(block := tidy.get(head, {}), dict):
                if rest in block:
                    raise ValueError(f"`{key}` is also set under `provider`")
                tidy[head] = {**block, rest: tidy.pop(key)}
        return tidy
