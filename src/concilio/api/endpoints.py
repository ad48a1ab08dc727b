"""From a model's name to the model at one of the operator's endpoints."""

import os
import pkgutil
import re
import shutil
from importlib.util import find_spec
from typing import Any

from concilio.ceremony.casting import no_model
from concilio.errors import UsageError, needs_extra, suggest
from concilio.ports import Deployment, Habits, Model, Price, ProviderError
from concilio.providers import credentials
from concilio.providers.command import Command
from concilio.providers.faults import SettingNames
from concilio.providers.prices import listed_context, listed_price
from concilio.providers.remote import EitherProtocol, ModelOptions
from concilio.providers.table import CLOUD_SECRETS, PROTOCOLS
from concilio.settings import VARIABLE, Endpoint, Settings
from concilio.values import split_effort
lazy from concilio.providers.http import HttpClient
lazy from concilio.providers.ollama import has_only_chat_completions

WITH_PASSWORDS = {"CONCILIO_STORE", "CONCILIO_NATS_URL", "PGPASSWORD"}
_OURS = ("CONCILIO_", "OTEL_EXPORTER_", "AWS_ACCESS_KEY_ID", "GOOGLE_APPLICATION_CREDENTIALS")
"""With the keys, the variables that a program in a model's place does not get."""


def in_the_settings(settings: Settings, fix: str) -> list[str]:
    """A fix for the operator, and the same for a server's caller."""
    return [f"{fix} in {file}." for file in (settings.config, "the server's concilio.toml")]


class Endpoints:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients: dict[tuple[str, str], Any] = {}

    def parse(self, name: str) -> tuple[str, str, Endpoint]:
        """The endpoint's name, the model's own, and the settings with any effort in the name."""
        settings, (plain, effort) = self._settings, split_effort(name)
        provider, _, model = plain.partition(":")
        if provider == "python":
            fix = "Pass it again, as in Engine(models={NAME: ...}), or resume with another model."
            raise UsageError(
                f"`{name}` was a Python object in the program that started the run", fix
            )
        declared = settings.file.endpoints.get(provider)
        nameless = declared and declared.command and "{model}" not in "".join(declared.command)
        if not (model or nameless):
            raise no_model(f"`{name}` does not name a model")
        if provider not in settings.endpoint_names:
            near = suggest(provider, [*settings.endpoint_names, "local"])
            fixes = in_the_settings(settings, f"{near} Or declare [endpoints.{provider}]")
            raise UsageError(f"`{name}` names an unknown provider", *fixes)
        endpoint = settings.endpoint(provider)
        if endpoint.command and not re.fullmatch(r"(?:\w[\w.:/@\[\]-]*)?", model):
            raise UsageError(f"`{name}` cannot be a model's name: a program might take it for more")
        return (
            provider,
            model,
            endpoint.model_copy(update={"effort": effort}) if effort else endpoint,
        )

    def price(self, name: str) -> Price | None:
        _, model, endpoint = self.parse(name)
        if own := endpoint.prices.get(model):
            return own
        return listed_price(endpoint.price_list, model) if endpoint.price_list else None

    def context(self, name: str) -> int | None:
        _, model, endpoint = self.parse(name)
        listed = listed_context(endpoint.price_list, model) if endpoint.price_list else None
        return endpoint.context or listed

    def lacks(self, provider: str) -> tuple[str, str] | None:
        """What an endpoint needs before it can be called, and how to supply that."""
        settings, endpoint = self._settings, self._settings.endpoint(provider)
        known, protocol = settings.built_in(provider), PROTOCOLS[endpoint.protocol]
        for command in filter(None, (endpoint.command, endpoint.key_command)):
            if not shutil.which(os.path.expanduser(command[0])):
                return f"the program {command[0]}", "Install it, or give its whole path."
        if endpoint.url is None and not (endpoint.command or protocol.finds_credentials):
            example = (
                "https://NAME.openai.azure.com"
                if known and known.entra
                else "http://localhost:8000/v1"
            )
            return "an address", f"Set {self._names(provider).url}, for example to {example}."
        # A server of one's own may need no key; a hosted one, or one declared with a key, does.
        hosted = not known or (endpoint.url == known.url and not protocol.finds_credentials)
        needed = [endpoint.key_variable] if hosted and not endpoint.key_command else []
        for variable in filter(None, [*needed, *VARIABLE.findall(str(endpoint.headers))]):
            if not settings.key(variable):
                return "a key", f"Set {variable}."
        package = "azure.identity" if self._uses_entra(provider) else protocol.package
        if package and not (_installed(package) and _installed("pydantic_ai")):
            return "the `cloud` extra", needs_extra("cloud", ImportError(name=package)).fix
        return None

    def _uses_entra(self, provider: str) -> bool:
        known = self._settings.built_in(provider)
        return bool(known and known.entra and self._settings.signs_in(provider))

    def _names(self, provider: str) -> SettingNames:
        known, endpoint = self._settings.built_in(provider), self._settings.endpoint(provider)
        key = endpoint.key_variable or f"`key_variable` under [endpoints.{provider}]"
        if endpoint.key_command:
            key = f"`key_command` under [endpoints.{provider}]"
        elif self._settings.signs_in(provider):
            key = f"that this machine is signed in to {provider}, and may use that model there"
        url = known.url_variable if known else f"`url` under [endpoints.{provider}]"
        if endpoint.protocol == "ollama":
            return SettingNames(key, url, f"`context` under [endpoints.{provider}]")
        return SettingNames(key, url)

    def deploy(self, name: str) -> Deployment:
        provider, model, endpoint = self.parse(name)
        if lacking := self.lacks(provider):
            what, fix = lacking
            raise UsageError(f"`{name}` needs {what}", fix, f"Ask the operator. {fix}")
        schemas: Any = (
            "unless_cached" if PROTOCOLS[endpoint.protocol].schema_spoils_cache else "enforced"
        )
        return Deployment(
            name,
            self._command(name, model, endpoint)
            if endpoint.command
            else self._served(provider, model, endpoint),
            endpoint.url or provider,
            concurrency=endpoint.concurrency,
            max_tokens=endpoint.max_tokens,
            timeout=endpoint.timeout,
            price=self.price(name),
            remote=True,
            context=self.context(name),
            fixed_cap=endpoint.fixed_cap,
            least_cap=endpoint.least_cap,
            choices=endpoint.choices,
            schemas="in_words" if endpoint.command else schemas,
            habits=Habits(thinks=self.may_think(name)),
        )

    def may_think(self, name: str) -> bool:
        """Whether to expect long silences and hidden tokens before any reply has shown them."""
        _, _, endpoint = self.parse(name)
        hosted = endpoint.protocol not in ("chat", "ollama") or bool(endpoint.command)
        return endpoint.effort != "none" and (hosted or bool(endpoint.effort))

    def _command(self, name: str, model: str, endpoint: Endpoint) -> Model:
        program, *rest = list(endpoint.command or ())
        if ("{effort}" in "".join(rest)) != bool(endpoint.effort):
            fix = "Write {effort} in its `command`, and give it an `effort`; or do neither."
            raise UsageError(f"`{name}` cannot be told how hard to think", fix)
        rest = [
            it.replace("{model}", model).replace("{effort}", endpoint.effort or "") for it in rest
        ]
        withheld = self._settings.key_variables.union(WITH_PASSWORDS, CLOUD_SECRETS)
        environment = {
            variable: value
            for variable, value in os.environ.items()
            if variable not in withheld and not variable.startswith(_OURS)
        }
        if key := self._settings.key(endpoint.key_variable):
            environment[endpoint.key_variable or ""] = key
        found = shutil.which(os.path.expanduser(program)) or program
        return Command([os.path.abspath(found), *rest], environment)

    def _served(self, provider: str, model: str, endpoint: Endpoint) -> Model:
        options = ModelOptions(
            endpoint.extra,
            endpoint.stream,
            endpoint.effort,
            endpoint.context,
            endpoint.opens_reasoning,
            bool(endpoint.fixed_cap),
        )

        def speaking(protocol: str) -> Model:
            adapter = "sdk:SdkModel" if PROTOCOLS[protocol].package else PROTOCOLS[protocol].adapter
            client = self.client(provider, protocol)
            return _resolved(adapter)(client, model, options)  # type: ignore[no-any-return]

        def responses() -> Model:
            if not (_installed("pydantic_ai") and _installed("openai")):
                fix = needs_extra("cloud", ImportError(name="openai")).fix
                cause = f"{model} serves only OpenAI's Responses API, which needs the `cloud` extra"
                raise ProviderError("unknown_model", cause, fix, free=True)
            return speaking("responses")

        first = speaking(endpoint.protocol)
        if endpoint.protocol == "openai":
            return EitherProtocol(first, lambda error: _needs_responses(error.said), responses)
        if endpoint.protocol == "ollama":
            return EitherProtocol(first, has_only_chat_completions, lambda: speaking("chat"))
        return first

    def client(self, provider: str, protocol: str) -> Any:
        """An endpoint's models share its connections and its key."""
        library = protocol if PROTOCOLS[protocol].package else ""
        if (provider, library) in self._clients:
            return self._clients[provider, library]
        settings, endpoint = self._settings, self._settings.endpoint(provider)
        source: str | credentials.Fetch | None = settings.key(endpoint.key_variable)
        if endpoint.key_command:
            source = credentials.from_command(endpoint.key_command)
        elif self._uses_entra(provider):
            source = settings.key("AZURE_OPENAI_AD_TOKEN") or credentials.from_entra()
        key, names = credentials.Key(source, settings.keys), self._names(provider)
        headers = {
            name.lower(): VARIABLE.sub(lambda found: settings.key(found[1]) or "", value)
            for name, value in endpoint.headers.items()
        }
        if library:
            client = _resolved(PROTOCOLS[protocol].adapter)(
                endpoint.url,
                key,
                headers=headers,
                names=names,
                environment=settings.environment,
                timeout=endpoint.timeout,
            )
        else:
            known = settings.built_in(provider)
            is_token = known and known.entra and not settings.key(endpoint.key_variable)
            header = None if is_token else endpoint.key_header
            client = HttpClient(
                endpoint.url or "", key, key_header=header, headers=headers, names=names
            )
        return self._clients.setdefault((provider, library), client)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()


def _needs_responses(said: str) -> bool:
    """As OpenAI says it, and as Azure does."""
    return bool(
        re.search(r"v1/responses|Responses API|chatCompletion operation does not work", said)
    )


def _resolved(adapter: str) -> Any:
    return pkgutil.resolve_name(f"concilio.providers.{adapter}")


def _installed(package: str) -> bool:
    return bool(find_spec(package.partition(".")[0]) and find_spec(package))
