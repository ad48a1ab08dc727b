"""What the operator lets other people's runs use, and how much of it."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from concilio.ceremony.casting import provider_of
from concilio.errors import UsageError
from concilio.providers.table import PROVIDERS
from concilio.settings import Settings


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
    allowed_checks: Names = ()
    max_body_bytes: int = Field(default=16 * 2**20, ge=1024)
    max_calls: int = Field(default=2000, ge=1)
    max_queued: int = Field(default=1000, ge=1)
    max_running: int = Field(default=500, ge=1)

    def grants(self, model: str, settings: Settings) -> bool:
        """With no list, any model of an endpoint that the operator set up, but never `local:`."""
        if model in ("noop", settings.default_model, *self.replace_models, *self.replace_judges):
            return True
        if provider_of(model) == "local":  # A pattern here would let a caller name any file.
            return model in self.allowed_models
        if self.allowed_models:
            return any(fnmatchcase(model, pattern) for pattern in self.allowed_models)
        return provider_of(model) in configured_endpoints(settings)


def configured_endpoints(settings: Settings) -> list[str]:
    """Ollama's usual address is built in, which does not mean that the operator chose it."""
    default = provider_of(settings.default_model or "")
    return [
        name
        for name in settings.endpoint_names
        if name == default
        or name in settings.file.endpoints
        or PROVIDERS[name].url_variable in settings.environment
        or PROVIDERS[name].key_variable in settings.environment
    ]
