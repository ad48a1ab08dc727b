"""Chooses an adapter for each name. Heavy packages are imported only when one is chosen."""

import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from concilio.api.endpoints import WITH_PASSWORDS, Endpoints, in_the_settings
from concilio.ceremony.casting import provider_of
from concilio.ceremony.council import Setup
from concilio.errors import UsageError, needs_extra, suggest
from concilio.ports import Deployment, Executor, Job, Model, Price, Store, ToolServer, UserModel
from concilio.providers import executors
from concilio.providers.credentials import Key
from concilio.providers.faults import SettingNames
from concilio.providers.function import Function
from concilio.providers.noop import Noop
from concilio.providers.prices import free
from concilio.settings import RESERVED, Settings
from concilio.telemetry.switch import Telemetry
from concilio.threads import in_a_thread
from concilio.values import split_effort
lazy from concilio.providers.http import HttpClient
lazy from concilio.stores.sql import SqlStore
lazy from concilio.stores.sqlite import Sqlite

SMALL_MODEL = (
    "{name} is a small model: it is a weak critic and judge, so check its advice. "
    "For real work use a "
    "hosted model, or one of 20 billion parameters or more on vLLM or Ollama."
)


def open_store(location: str) -> Store:
    if location.startswith(("postgresql://", "postgres://")):
        try:
            from concilio.stores.postgres import Postgres

            return SqlStore(Postgres(location))
        except ImportError as error:
            raise needs_extra("cluster", error) from None
    if "://" in location:
        fix = "Give a file's path, or a postgresql:// address."
        raise UsageError(f"a store cannot be at {location.partition('://')[0]}://", fix)
    return SqlStore(Sqlite(Path(location)))


class Wiring:
    def __init__(
        self,
        settings: Settings,
        own_executors: Mapping[str, Callable[[Job], Any]],
        notify: Callable[[str], None],
    ) -> None:
        self.settings = settings
        self._executors, self._notify = own_executors, notify
        self._deployments: dict[str, Deployment] = {}
        self._clients: dict[str, HttpClient] = {}
        self.endpoints = Endpoints(settings)
        self.telemetry = Telemetry(settings.environment, notify)

    def addresses(self) -> dict[str, str]:
        urls = {name: self.settings.endpoint(name).url for name in self.settings.endpoint_names}
        return {name: url for name, url in urls.items() if url}

    def executor(self, name: str) -> Executor:
        settings, declared = self.settings, self.settings.file.executors.get(name)
        if name in self._executors:
            executor = executors.function(self._executors[name])
        elif declared is None:
            near = suggest(name, [*self._executors, *settings.file.executors])
            fixes = in_the_settings(settings, f"{near} Declare it as [executors.{name}]")
            raise UsageError(f"the executor `{name}` is not configured", *fixes)
        elif declared.command:
            withheld = (settings.key_variables | WITH_PASSWORDS) - {declared.key_variable}
            executor = executors.command(declared.command, withheld)
        elif declared.url:
            executor = executors.webhook(declared.url, settings.key(declared.key_variable))
        else:
            try:
                executor = executors.function(pkgutil.resolve_name(declared.python or ""))
            except (ImportError, AttributeError) as error:
                raise UsageError(f"the executor `{name}` cannot be loaded: {error}") from error
        return executors.bounded(executor, declared.timeout if declared else 300)

    def tools(self, name: str) -> ToolServer:
        """`name` is a server's, or `SERVER.TOOL` for one of its tools."""
        settings, (server, _, tool) = self.settings, name.partition(".")
        declared = settings.file.tools.get(server)
        if declared is None or (tool and tool not in declared.allow):
            near = (
                suggest(tool, declared.allow) if declared else suggest(server, settings.file.tools)
            )
            fixes = in_the_settings(settings, f"{near} Allow it under [tools.{server}]".strip())
            raise UsageError(f"the tool `{name}` is not configured", *fixes)
        try:
            from concilio.providers.tools import McpTools
        except ImportError as error:
            raise needs_extra("mcp", error) from None
        passed = filter(None, [declared.key_variable, *declared.variables])
        return McpTools(
            server,
            [tool] if tool else declared.allow,
            declared.timeout,
            declared.command,
            {it: settings.environment[it] for it in passed if it in settings.environment},
            declared.url,
            settings.key(declared.key_variable),
        )

    def context(self, name: str) -> int | None:
        """The most tokens in a call, where that is known before any."""
        if provider_of(name) in RESERVED:
            return self.settings.file.local.context if provider_of(name) == "local" else None
        return self.endpoints.context(name)

    def price(self, name: str) -> Price | None:
        """None if it is unknown. No model is loaded or called for this."""
        if provider_of(name) in ("noop", "local"):
            return free
        return None if provider_of(name) == "python" else self.endpoints.price(name)

    def may_think(self, name: str) -> bool:
        return provider_of(name) not in RESERVED and self.endpoints.may_think(name)

    def price_list_version(self, models: Iterable[str]) -> dict[str, str]:
        listed = any(self.price(name) and "genai_prices" in sys.modules for name in models)
        return {"genai-prices": sys.modules["genai_prices"].__version__} if listed else {}

    def check_prices(self, models: Iterable[str], setup: Setup) -> None:
        for name in models:
            if self.price(name) is None and setup.budget is not None:
                provider, _, model = split_effort(name)[0].partition(":")
                table = f'[endpoints.{provider}.prices."{model}"]'
                fix = (
                    f"Use --max-calls, or give its price in dollars a million tokens in "
                    f"{self.settings.config}:\n    {table}\n    input = 0.50\n    output = 1.50"
                )
                raise UsageError(
                    f"a budget cannot be kept, because `{name}` has no known price",
                    "Use max_calls." if provider == "python" else fix,
                    "Use `max_calls`, or ask the operator to give its price.",
                )

    async def deploy(self, name: str, own: Mapping[str, UserModel]) -> Deployment:
        if model := own.get(name):
            plain = not isinstance(model, Model)
            adapter = Function(model) if plain else model  # type: ignore[arg-type]
            return Deployment(name, adapter, name, drafts_only=plain)  # type: ignore[arg-type]
        if name not in self._deployments:
            if name == "noop":
                deployment = Deployment(name, Noop(), name, price=free)
            elif name.startswith("local:"):
                deployment = await self._local(name)
            else:
                deployment = self.endpoints.deploy(name)
            self._deployments.setdefault(name, deployment)
        return self._deployments[name]

    async def _local(self, name: str) -> Deployment:
        try:
            from concilio.providers import local, small, weights
        except ImportError as error:
            raise needs_extra("local", error) from None

        def start() -> local.Embedded:
            place = name.removeprefix("local:")
            gguf = weights.gguf_of(place, self.settings.cache, self._notify)
            if not local.is_loaded(gguf):
                self._notify(f"Loading {gguf.name} ({gguf.stat().st_size / 1e9:.1f} GB).")
            return local.embedded(gguf, **vars(self.settings.file.local))

        try:
            server = await in_a_thread(start)
        except UsageError as error:
            raise UsageError(f"`{name}` cannot be used: {error.message}", error.fix) from error
        http = self._clients.setdefault(
            name,
            HttpClient(
                f"{server.url}/v1",
                Key(server.key),
                names=SettingNames(context="`context` under [local] in concilio.toml"),
            ),
        )
        if server.small:
            self._notify(SMALL_MODEL.format(name=name))
        return Deployment(
            name,
            server.adapter(http, "local"),
            server.url,
            concurrency=local.SLOTS,
            max_tokens=small.ROOM if server.small else 4096,
            timeout=3600,
            price=free,
            context=self.settings.file.local.context,
            sentences=small.SENTENCES if server.small else None,
        )

    async def close(self) -> None:
        for http in self._clients.values():
            await http.close()
        await self.endpoints.close()
        await self.telemetry.close()
