"""What the operator configured: the environment, and `concilio.toml`."""

import getpass
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from concilio.errors import UsageError
from concilio.journal.values import Person
from concilio.providers.table import CLOUD_SECRETS, PROTOCOLS, PROVIDERS, BuiltInProvider
from concilio.text.strings import fix_surrogates
from concilio.values import Effort, Tokens, among


def _url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must be an address that starts with http:// or https://")
    if parts.username:
        raise ValueError("it must not hold a password: name a variable in `key_variable`")
    return url.strip()


Url = Annotated[str, AfterValidator(_url)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
ModelNames = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
VARIABLE = re.compile(r"\$\{(\w+)\}")
"""In a header's value, it stands for a variable that holds a secret."""
CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict", "num_predict")


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


class Prices(Table):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)

    def __call__(self, tokens: Tokens) -> float:
        cached = min(tokens.cached or 0, tokens.input) if self.cached is not None else 0
        written = min(tokens.cache_written or 0, tokens.input - cached)
        surcharge = written * (self.cache_write - self.input) if self.cache_write else 0
        read = (tokens.input - cached) * self.input + cached * (self.cached or 0) + surcharge
        return (read + tokens.output * self.output) / 1e6


class Endpoint(Table):
    url: Url | None = None
    protocol: Annotated[str, among(PROTOCOLS)] = "chat"
    key_variable: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")
    key_header: HeaderName | None = None
    key_command: list[str] | None = Field(None, min_length=1)
    headers: dict[HeaderName, Annotated[str, Field(pattern=r"^[ -~]*$")]] = {}
    command: list[str] | None = Field(None, min_length=1)
    effort: Effort | None = None
    context: int | None = Field(None, ge=512)
    opens_reasoning: bool | None = None
    concurrency: int = Field(512, ge=1)
    max_tokens: int = Field(4096, ge=1)
    timeout: float = Field(600, gt=0)
    stream: bool | None = None
    extra: dict[str, Any] = {}
    price_list: str | None = None
    prices: dict[str, Prices] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.command and (self.url or self.key_command or self.headers or self.extra):
            raise ValueError("a `command` takes no `url`, `key_command`, `headers` or `extra`")
        if not all(type(n) is int and n > 0 for n in self._extra_values(*CAPS, "n", "best_of")):
            raise ValueError(
                "a cap or a count of replies in `extra` must be a whole number above 0"
            )
        return self

    def _extra_values(self, *names: str) -> list[Any]:
        tables = [self.extra, *(it for it in self.extra.values() if isinstance(it, dict))]
        tables = [it for it in tables if it is not self.extra.get("reasoning")]
        return [table[name] for table in tables for name in names if name in table]

    @property
    def fixed_cap(self) -> int | None:
        return max(self._extra_values(*CAPS), default=None)

    @property
    def choices(self) -> int:
        return int(max(self._extra_values("n", "best_of"), default=1))

    @property
    def least_cap(self) -> int:
        """A cap must leave room for an answer after any budget for thinking."""
        budgets = [n for n in self._extra_values("budget_tokens") if type(n) is int]
        return max(budgets) + 4096 if budgets else 1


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


class ToolSettings(Table):
    """An MCP server."""

    command: list[str] | None = Field(None, min_length=1)
    url: Url | None = None
    allow: list[str] = Field(min_length=1)
    key_variable: str | None = None
    variables: list[str] = []
    timeout: float = Field(60, gt=0)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("it needs exactly one of `command` and `url`")
        return self


class Local(Table):
    context: int = Field(default=8192, ge=512)
    threads: int | None = Field(default=None, ge=1)


class SettingsFile(Table):
    model: ModelNames = ()
    judge: ModelNames = ()
    budget: float = Field(default=10.0, ge=0)
    endpoints: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Endpoint] = {}
    executors: dict[str, ExecutorSettings] = {}
    tools: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], ToolSettings] = {}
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
    def usual_models(self) -> tuple[str, ...]:
        """Those that seats take in turn where nothing else names any."""
        return (named,) if (named := self.environment.get("CONCILIO_MODEL")) else self.file.model

    @property
    def usual_judges(self) -> tuple[str, ...]:
        return () if "CONCILIO_MODEL" in self.environment else self.file.judge

    @property
    def ceiling(self) -> float:
        """US dollars, for a run that names no budget."""
        if (given := self.environment.get("CONCILIO_BUDGET")) is None:
            return self.file.budget
        try:
            return SettingsFile.model_validate({"budget": given.removeprefix("$")}).budget
        except ValidationError:
            fix = "Give US dollars, such as 25 or 2.50."
            raise UsageError(f"CONCILIO_BUDGET cannot be `{given}`", fix) from None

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
    def tokens(self) -> Path:
        return Path(
            self._place("CONCILIO_TOKENS", self.config.with_name("tokens.json"))
        ).expanduser()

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

    def built_in(self, name: str) -> BuiltInProvider | None:
        """The provider of this name, unless an endpoint of the user's has taken its place."""
        known, own = PROVIDERS.get(name), self.file.endpoints.get(name)
        replaced = known and own and (own.command or (own.url and known.replaceable))
        return None if replaced else known

    def signs_in(self, name: str) -> bool:
        """Whether an endpoint has no key of ours, and so uses this machine's own credentials."""
        known, endpoint = self.built_in(name), self.endpoint(name)
        can = PROTOCOLS[endpoint.protocol].finds_credentials or bool(known and known.entra)
        return can and not (endpoint.key_command or endpoint.key_variable in self.environment)

    def _resolved(self, name: str) -> Endpoint:
        declared = self.file.endpoints.get(name)
        fields = declared.model_dump(exclude_unset=True) if declared else {}
        if declared and declared.command:
            return Endpoint.model_validate({"concurrency": 4} | fields)
        if known := self.built_in(name):
            variables = sorted(known.key_variables, key=lambda it: it not in self.environment)
            usual = {k: v for k, v in vars(known).items() if k in Endpoint.model_fields}
            fields = usual | {"key_variable": next(iter(variables), None)} | fields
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
        except KeyError, OSError:  # A container's user may have no name.
            name = "unnamed user"
        return Person(name=fix_surrogates(name))

    def key(self, variable: str | None) -> str | None:
        key = self.environment.get(variable or "")
        if key and not (key.isascii() and key.isprintable()):
            raise UsageError(f"{variable} holds a character that no key has", "Copy it again.")
        return key

    @property
    def key_variables(self) -> set[str]:
        tables: list[Endpoint | ExecutorSettings | ToolSettings] = [
            *self.file.tools.values(),
            *self.file.endpoints.values(),
            *self.file.executors.values(),
        ]
        headers = (it for table in self.file.endpoints.values() for it in table.headers.values())
        return {
            *(name for known in PROVIDERS.values() for name in known.key_variables),
            *(table.key_variable for table in tables if table.key_variable),
            *(name for header in headers for name in VARIABLE.findall(header)),
        }

    @cached_property
    def keys(self) -> list[str]:
        """Every key to mask. Those that are fetched later are added to it."""
        names = self.key_variables.union(CLOUD_SECRETS).intersection(self.environment)
        return sorted((self.environment[name] for name in names), key=len, reverse=True)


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
