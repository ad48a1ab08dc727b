"""NATS addresses, credentials and TLS. No error message includes a password."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from concilio.errors import UsageError


@dataclass(frozen=True)
class NatsAddress:
    servers: list[str]
    options: dict[str, Any] = field(repr=False)
    """Keyword arguments for `nats.connect`."""

    def __str__(self) -> str:
        return ",".join(self.servers)

    @classmethod
    def of(
        cls,
        urls: str,
        *,
        credentials: Path | None = None,
        ca: Path | None = None,
        cert: Path | None = None,
        key: Path | None = None,
    ) -> Self:
        servers: list[str] = []
        options: dict[str, Any] = {}
        for url in urls.split(","):
            server, login = _split(url.strip())
            servers.append(server)
            options |= login
        if credentials:
            options |= _credentials_option(credentials)
        if ca or cert or key or any(server.startswith(("tls:", "wss:")) for server in servers):
            options["tls"] = _tls(ca, cert, key)
        return cls(servers, options)


def _split(url: str) -> tuple[str, dict[str, Any]]:
    try:
        parts = urlsplit(url)
        known = parts.scheme in ("nats", "tls", "ws", "wss") and parts.port != 0
        if not (known and parts.hostname) or "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
    except ValueError:
        raise UsageError(
            "CONCILIO_NATS_URL cannot be read",
            "Write it as nats://USER:PASSWORD@HOST:4222 or tls://HOST:4222, with commas between "
            "servers. In a password, write @ as %40, / as %2F and a comma as %2C.",
        ) from None
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    if parts.password:
        return server, {"user": unquote(parts.username or ""), "password": unquote(parts.password)}
    return server, {"token": unquote(parts.username)} if parts.username else {}


def _credentials_option(path: Path) -> dict[str, Any]:
    try:
        held = path.read_bytes().strip()
    except OSError as error:
        raise UsageError(f"CONCILIO_NATS_CREDENTIALS: {path}: {error.strerror}") from None
    if b"BEGIN NATS USER JWT" in held:
        return {"user_credentials": str(path)}
    if held.startswith(b"SU"):
        return {"nkeys_seed": str(path)}
    fix = "Give a .creds file, or a file that holds a user's NKey seed."
    raise UsageError(f"CONCILIO_NATS_CREDENTIALS: {path} holds no credentials", fix)


def _tls(ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    if key and not cert:
        raise UsageError("CONCILIO_NATS_KEY needs CONCILIO_NATS_CERT")
    variables = "CONCILIO_NATS_CA"
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            variables = "CONCILIO_NATS_CERT and CONCILIO_NATS_KEY"
            context.load_cert_chain(cert, key)
    except OSError as error:
        raise UsageError(f"{variables} cannot be used: {error}", "Name PEM files.") from None
    return context
