"""The providers that need no declaring, and the protocols that an endpoint may speak."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

PROTOCOLS = {
    "chat": "concilio.providers.chat:Chat",
    "openai": "concilio.providers.chat:OpenAI",
    "anthropic": "concilio.providers.messages:Messages",
}
"""Each one's adapter, which is imported when a model first needs it."""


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


@dataclass(frozen=True)
class BuiltInProvider:
    """The settings that an `[endpoints.NAME]` table would hold, and where else its address is."""

    url_variable: str
    url: str | None = None
    protocol: str = "chat"
    key_variable: str | None = None
    price_list: str | None = None
    read_url: Callable[[str], str] = _with_version
    """Turns the value of `url_variable` into the address."""


PROVIDERS = {
    "openai": BuiltInProvider(
        "OPENAI_BASE_URL", "https://api.openai.com/v1", "openai", "OPENAI_API_KEY", "openai"
    ),
    "anthropic": BuiltInProvider(
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        "anthropic",
        "ANTHROPIC_API_KEY",
        "anthropic",
        _without_version,
    ),
    "vllm": BuiltInProvider("VLLM_BASE_URL", key_variable="VLLM_API_KEY"),
    "ollama": BuiltInProvider("OLLAMA_HOST", "http://127.0.0.1:11434/v1", read_url=_ollama_host),
}
