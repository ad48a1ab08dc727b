"""Which proxy, if any, a request goes through. A proxy never gets to read a key."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str, *, secret: bool) -> str | None:
    """`secret` says whether the request carries a key, which only TLS hides from a proxy."""
    parts, proxies = urlsplit(url), getproxies()
    host, encrypted = parts.hostname or "", parts.scheme == "https"
    port = parts.port or (443 if encrypted else 80)
    if (
        (secret and not encrypted)
        or f".{host}".endswith(".localhost")
        or proxy_bypass(f"{host}:{port}")
        or _is_direct_address(host, proxies.get("no", ""))
    ):
        return None
    proxy = proxies.get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _is_direct_address(host: str, no_proxy: str) -> bool:
    """Whether it is this machine, or within a range or a wildcard that NO_PROXY lists."""
    entries = no_proxy.lower().replace(",", " ").split()
    if any(host.endswith(entry[1:]) for entry in entries if entry.startswith("*")):
        return True
    try:
        address = ip_address(host)
    except ValueError:
        return False
    for entry in entries:
        with suppress(ValueError):
            if address in ip_network(entry.strip("[]"), strict=False):
                return True
    return address.is_loopback or address.is_unspecified
