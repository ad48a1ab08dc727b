"""What the operator lets other people's runs use, and how much of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from concilio.ceremony.casting import provider_of
from concilio.errors import UsageError
from concilio.settings import Settings
from concilio.values import split_effort


def _split(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return [name.strip() for name in value.split(",") if name.strip()]


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]


class FromEnvironment(BaseModel):
    """Settings of which each is read from `CONCILIO_` and its name in capitals."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    manual: ClassVar[str] = "docs/server.md"

    @classmethod
    def load(cls, environment: Mapping[str, str]) -> Self:
        variables = {name: f"CONCILIO_{name.upper()}" for name in cls.model_fields}
        given = {name: environment[var] for name, var in variables.items() if var in environment}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = (f"{variables[str(e['loc'][0])]}: {e['msg']}" for e in error.errors())
            raise UsageError("\n".join(faults), f"{cls.manual} lists the settings.") from None


class Policy(FromEnvironment):
    ceremonies: Path | None = None
    replace_models: Names = ()
    replace_judges: Names = ()
    allowed_models: Names = ()
    allowed_executors: Names = ()
    allowed_tools: Names = ()
    allowed_checks: Names = ()
    max_body_bytes: int = Field(default=16 * 2**20, ge=1024)
    max_calls: int = Field(default=2000, ge=1)
    max_queued: int = Field(default=1000, ge=1)
    max_running: int = Field(default=500, ge=1)

    def grants(self, model: str, settings: Settings) -> bool:
        """With no list, any model of an endpoint that the operator set up, but never `local:`."""
        usual = *settings.usual_models, *settings.usual_judges
        names = {model, split_effort(model)[0]}
        if names & {"noop", *usual, *self.replace_models, *self.replace_judges}:
            return True
        if provider_of(model) == "local":  # A pattern here would let a caller name any file.
            return model in self.allowed_models
        if self.allowed_models:
            return any(fnmatchcase(it, pattern) for it in names for pattern in self.allowed_models)
        return provider_of(model) in configured_endpoints(settings)


@dataclass(frozen=True)
class GrantedModels:
    """What a caller may choose from."""

    names: list[str]
    patterns: list[str]

    @classmethod
    def under(cls, policy: Policy, settings: Settings) -> Self:
        endpoints = configured_endpoints(settings)
        allowed = policy.allowed_models or [f"{name}:*" for name in endpoints]
        patterns = [it for it in allowed if not set(it).isdisjoint("*?[")]
        known = [
            *policy.replace_models,
            *settings.usual_models,
            *policy.replace_judges,
            *settings.usual_judges,
            *(it for it in allowed if it not in patterns),
            *(
                f"{name}:{model}"
                for name, endpoint in settings.file.endpoints.items()
                for model in endpoint.prices
            ),
            "noop",
        ]
        return cls([it for it in dict.fromkeys(known) if policy.grants(it, settings)], patterns)


def configured_endpoints(settings: Settings) -> list[str]:
    """Those that the operator set up, but for any that would act as this machine or its user.

    Ollama's usual address is built in, which does not mean that the operator chose it.
    """
    usual = set(map(provider_of, settings.usual_models))

    def is_open(name: str) -> bool:
        known, endpoint = settings.built_in(name), settings.endpoint(name)
        has_key = endpoint.key_command or endpoint.key_variable in settings.environment
        if endpoint.command or settings.signs_in(name):
            return False
        has_address = known and known.url_variable in settings.environment
        return bool(has_key or has_address or name in usual or name in settings.file.endpoints)

    return list(filter(is_open, settings.endpoint_names))
