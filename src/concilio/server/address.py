"""Where the server listens, and under which names it answers."""

import socket
from fnmatch import fnmatchcase
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field

from concilio.errors import UsageError
from concilio.hosting.policy import FromEnvironment, Names


class Address(FromEnvironment):
    listen_host: str = "127.0.0.1"
    listen_port: int = Field(default=8484, ge=0, le=65535)
    allowed_hosts: Names = ()
    trusted_proxies: Names = ("127.0.0.1", "::1")
    tls_cert: Path | None = None
    tls_key: Path | None = None

    @property
    def private(self) -> bool:
        """Whether only this machine can connect. A non-loopback allowed host implies a proxy."""
        return _is_loopback(self.listen_host) and all(map(_is_loopback, self.allowed_hosts))

    def answers_to(self, host_header: str) -> bool:
        """Check `Host` against DNS rebinding, which needs a name and so spares IP addresses."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if "@" in host_header or "/" in host_header:
            return False
        known = (self.listen_host, *self.allowed_hosts)
        if _is_loopback(name) or any(fnmatchcase(name, pattern.lower()) for pattern in known):
            return True
        return not self.private and _is_ip(name)

    def listen(self) -> socket.socket:
        place = f"{self.listen_host} port {self.listen_port}"
        try:
            family = socket.AF_INET6 if ":" in self.listen_host else socket.AF_INET
            both = self.listen_host == "::" and socket.has_dualstack_ipv6()
            return socket.create_server(
                (self.listen_host, self.listen_port),
                family=family,
                backlog=2048,
                dualstack_ipv6=both,
            )
        except (OSError, TypeError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            fix = "Choose another with --host or --port."
            raise UsageError(f"cannot listen on {place}: {cause}", fix) from None

    def url(self, port: int) -> str:
        host = f"[{self.listen_host}]" if ":" in self.listen_host else self.listen_host
        return f"http{'s' if self.tls_cert else ''}://{host}:{port}"


def _is_ip(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _is_loopback(name: str) -> bool:
    return name == "localhost" or (_is_ip(name) and ip_address(name).is_loopback)
