"""What the operator configured: the environment, and `concilio.toml`."""

import getpass
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from concilio.errors import UsageError
from concilio.journal.values import Person
from concilio.providers.table import PROTOCOLS, PROVIDERS
from concilio.text.strings import fix_surrogates
from concilio.values import Tokens, among


def _url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must be an address that starts with http:// or https://")
    if parts.username:
        raise ValueError("it must not hold a password: name a variable in `key_variable`")
    return url.strip()


Url = Annotated[str, AfterValidator(_url)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


class Prices(Table):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)

    def __call__(self, tokens: Tokens) -> float:
        cached = min(tokens.cached or 0, tokens.input) if self.cached is not None else 0
        fresh = (tokens.input - cached) * self.input + cached * (self.cached or 0)
        return (fresh + tokens.output * self.output) / 1e6


class Endpoint(Table):
    url: Url | None = None
    protocol: Annotated[str, among(PROTOCOLS)] = "chat"
    key_variable: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")
    key_header: str | None = Field(None, pattern=r"^[\w-]+$")
    concurrency: int = Field(512, ge=1)
    max_tokens: int = Field(4096, ge=1)
    timeout: float = Field(600, gt=0)
    stream: bool | None = None
    extra: dict[str, Any] = {}
    price_list: str | None = None
    prices: dict[str, Prices] = {}


class ExecutorSettings(Table):
    command: list[str] | None = Field(None, min_length=1)
    url: Url | None = None
    python: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    key_variable: str | None = None
    timeout: float = Field(300, gt=0)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.command, self.url, self.python))) != 1:
            raise ValueError("it needs exactly one of `command`, `url` and `python`")
        return self


class Local(Table):
    context: int = Field(default=8192, ge=512)
    threads: int | None = Field(default=None, ge=1)


class SettingsFile(Table):
    model: str | None = None
    endpoints: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Endpoint] = {}
    executors: dict[str, ExecutorSettings] = {}
    local: Local = Field(default_factory=Local)


RESERVED = ("local", "noop", "python")


@dataclass(frozen=True)
class Settings:
    environment: Mapping[str, str]
    config: Path
    file: SettingsFile
    _endpoints: dict[str, Endpoint] = field(default_factory=dict)

    @classmethod
    def load(
        cls, config: str | os.PathLike[str] | None = None, env: Mapping[str, str] | None = None
    ) -> Self:
        """The file is never taken from the working folder, which may be someone else's checkout."""
        environment = {
            k: v.strip() for k, v in (os.environ if env is None else env).items() if v.strip()
        }
        named = config or environment.get("CONCILIO_CONFIG")
        path = Path(
            named or platformdirs.user_config_path("concilio") / "concilio.toml"
        ).expanduser()
        return cls(
            environment,
            path,
            _read(path) if named or path.exists() else SettingsFile.model_construct(),
        )

    def __repr__(self) -> str:
        return f"Settings({self.config})"  # The environment holds keys.

    @property
    def default_model(self) -> str | None:
        return self.environment.get("CONCILIO_MODEL") or self.file.model

    @property
    def store(self) -> str:
        return self._place("CONCILIO_STORE", platformdirs.user_data_path("concilio") / "runs.db")

    @property
    def nats_url(self) -> str | None:
        """Where it is set, workers drive the runs that a server or a person sets going."""
        return self.environment.get("CONCILIO_NATS_URL")

    @property
    def signing_key(self) -> Path:
        default = platformdirs.user_data_path("concilio") / "signing-key.pem"
        return Path(self._place("CONCILIO_SIGNING_KEY", default)).expanduser()

    @property
    def cache(self) -> Path:
        default = platformdirs.user_cache_path("concilio")
        return Path(self._place("CONCILIO_CACHE", default)).expanduser()

    def _place(self, variable: str, default: Path) -> str:
        return self.environment.get(variable) or str(default)

    @property
    def endpoint_names(self) -> list[str]:
        return list(dict.fromkeys([*PROVIDERS, *self.file.endpoints]))

    def endpoint(self, name: str) -> Endpoint:
        """The environment's address wins over the file's, and the file over what is built in."""
        if name not in self._endpoints:
            self._endpoints[name] = self._resolved(name)
        return self._endpoints[name]

    def _resolved(self, name: str) -> Endpoint:
        declared = self.file.endpoints.get(name)
        fields = declared.model_dump(exclude_unset=True) if declared else {}
        if known := PROVIDERS.get(name):
            fields = {k: v for k, v in vars(known).items() if k in Endpoint.model_fields} | fields
            try:
                if url := self.environment.get(known.url_variable):
                    fields["url"] = _url(known.read_url(url))
            except ValueError as error:
                raise UsageError(f"{known.url_variable} cannot be used: {error}") from None
        return Endpoint.model_validate(fields)

    def person(self, who: str | Person | None = None) -> Person:
        """Someone who states their own name. By default it is the one they log in with."""
        if isinstance(who, Person):
            return who
        try:
            name = who or self.environment.get("CONCILIO_USER") or getpass.getuser()
        except (KeyError, OSError):  # A container's user may have no name.
            name = "unnamed user"
        return Person(name=fix_surrogates(name))

    def key(self, variable: str | None) -> str | None:
        key = self.environment.get(variable or "")
        if key and not (key.isascii() and key.isprintable()):
            raise UsageError(f"{variable} holds a character that no key has", "Copy it again.")
        return key

    @property
    def key_variables(self) -> set[str]:
        tables: list[Endpoint | ExecutorSettings] = [
            *self.file.endpoints.values(),
            *self.file.executors.values(),
        ]
        built_in = {known.key_variable for known in PROVIDERS.values()}
        return set(filter(None, built_in | {table.key_variable for table in tables}))

    @property
    def keys(self) -> list[str]:
        return [self.environment[name] for name in self.key_variables if name in self.environment]


def _read(path: Path) -> SettingsFile:
    try:
        file = SettingsFile.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        faults = (f"{path}: {'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise UsageError("\n".join(faults), "docs/models.md lists the settings.") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None
    if taken := [name for name in RESERVED if name in file.endpoints]:
        raise UsageError(f"{path}: `{taken[0]}` cannot name an endpoint", "Choose another name.")
    return file
