"""The providers that need no declaring, and the protocols that an endpoint may speak."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

THINKING_ROOM = 25_000
"""The first cap on a hosted model's reply, which OpenAI advises for one that reasons."""
RATIONED_ROOM = 8192
"""Azure and Bedrock take the whole cap from the account's tokens a minute."""


@dataclass(frozen=True)
class Protocol:
    adapter: str
    """It is imported when a model first needs it: an `HttpModel`, or else an `SdkClient`."""
    package: str | None = None
    """For a protocol that we do not speak, the maker's package in the `cloud` extra."""
    finds_credentials: bool = False
    """That package finds the machine's own, and its own address."""
    schema_spoils_cache: bool = False


PROTOCOLS = {
    "chat": Protocol("chat:Chat"),
    "openai": Protocol("chat:OpenAI", schema_spoils_cache=True),
    "openrouter": Protocol("chat:OpenRouter", schema_spoils_cache=True),
    "anthropic": Protocol("messages:Messages", schema_spoils_cache=True),
    "ollama": Protocol("ollama:Ollama"),
    "responses": Protocol("sdk_clients:Responses", "openai", schema_spoils_cache=True),
    "gemini": Protocol("sdk_clients:Gemini", "google.genai"),
    "vertex": Protocol("sdk_clients:Vertex", "google.genai", finds_credentials=True),
    "bedrock": Protocol(
        "sdk_clients:Bedrock", "boto3", finds_credentials=True, schema_spoils_cache=True
    ),
}


def _with_version(url: str) -> str:
    """People write addresses with and without `/v1`, and each protocol wants one of the two."""
    return url if urlsplit(url).path.strip("/") else f"{url.rstrip('/')}/v1"


def _without_version(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")


def _ollama_host(host: str) -> str:
    """OLLAMA_HOST may be a host, a host and port, or an address."""
    if "://" not in host:
        host = f"http://{host}" if urlsplit(f"//{host}").port else f"http://{host}:11434"
    return f"{_without_version(host)}/v1".replace("//0.0.0.0", "//127.0.0.1")


def _azure_resource(url: str) -> str:
    """The portal shows a resource's address, or one deployment's whole path."""
    return re.sub(r"(?<![:/])(?:/openai(?:/.*)?|/)?\Z", "/openai/v1", url.rstrip("/"), count=1)


@dataclass(frozen=True)
class BuiltInProvider:
    """The settings that an `[endpoints.NAME]` table would hold, and where else its address is."""

    url_variable: str
    url: str | None = None
    protocol: str = "chat"
    key_variables: tuple[str, ...] = ()
    """The first of these that is set holds the key."""
    price_list: str | None = None
    max_tokens: int = 4096
    read_url: Callable[[str], str] = _with_version
    """Turns the value of `url_variable` into the address."""
    key_header: str | None = None
    entra: bool = False
    """With no key it signs in with Microsoft Entra ID."""
    replaceable: bool = True
    """An endpoint of the user's with this name and its own address takes nothing from here."""


PROVIDERS = {
    "openai": BuiltInProvider(
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
        "openai",
        ("OPENAI_API_KEY",),
        "openai",
        THINKING_ROOM,
        replaceable=False,
    ),
    "anthropic": BuiltInProvider(
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        "anthropic",
        ("ANTHROPIC_API_KEY",),
        "anthropic",
        THINKING_ROOM,
        _without_version,
        replaceable=False,
    ),
    "gemini": BuiltInProvider(
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        "gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "google",
        THINKING_ROOM,
        str,
    ),
    "openrouter": BuiltInProvider(
        "OPENROUTER_BASE_URL",
        "https://openrouter.ai/api/v1",
        "openrouter",
        ("OPENROUTER_API_KEY",),
        "openrouter",
        THINKING_ROOM,
    ),
    "azure": BuiltInProvider(
        "AZURE_OPENAI_ENDPOINT",
        None,
        "openai",
        ("AZURE_OPENAI_API_KEY",),
        "azure",
        RATIONED_ROOM,
        _azure_resource,
        key_header="api-key",
        entra=True,
    ),
    "bedrock": BuiltInProvider(
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        None,
        "bedrock",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "aws",
        RATIONED_ROOM,
        str,
    ),
    "vertex": BuiltInProvider(
        "GOOGLE_VERTEX_BASE_URL", None, "vertex", (), "google", THINKING_ROOM, str
    ),
    "vllm": BuiltInProvider("VLLM_BASE_URL", key_variables=("VLLM_API_KEY",), replaceable=False),
    "ollama": BuiltInProvider(
        "OLLAMA_HOST",
        "http://127.0.0.1:11434/v1",
        "ollama",
        read_url=_ollama_host,
        replaceable=False,
    ),
}
CLOUD_SECRETS = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "AZURE_OPENAI_AD_TOKEN",
)
"""These open more than models, so executors keep them. They are masked like any key."""
