"""Builds the SDK's OTLP exporter from the standard variables.

The SDK reads only `os.environ` and checks little. Here the variables may come from
`Engine(env=...)`, and one that cannot work is explained at the start.
"""

import logging
import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from opentelemetry.sdk.trace.export import SpanExporter
lazy import requests
lazy from grpc import ssl_channel_credentials
lazy from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
lazy from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

from concilio.errors import UsageError
from concilio.proxies import proxy_for

PREFIX = "OTEL_EXPORTER_OTLP_"
PROTOCOLS = ("grpc", "http/protobuf")
TLS_FILES = ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
PATH = "/v1/traces"


def pairs(text: str, variable: str) -> dict[str, str]:
    """Parse `NAME=VALUE,...`. An error never quotes the text, which may hold a secret."""
    entries = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    if not all(equals and len(name.split()) == 1 for name, equals, _ in entries):
        raise UsageError(f"{variable} cannot be read", "Write it as NAME=VALUE,NAME=VALUE.")
    return {name.strip(): unquote(value).strip() for name, _, value in entries}


class Destination:
    """A collector's address and TLS files. Raises `UsageError` if they are unusable or unsafe."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        address = self._setting("ENDPOINT")
        default = PROTOCOLS[bool(address) and address.rstrip("/").endswith((":4318", PATH))]
        self.protocol = self._setting("PROTOCOL") or default
        if self.protocol not in PROTOCOLS:
            fix = f"Use {' or '.join(PROTOCOLS)}."
            raise UsageError(f"{PREFIX}PROTOCOL cannot be `{self.protocol}`", fix)
        self.address = self._address(address)
        self.files = [self._setting(name) or None for name in TLS_FILES]
        self._check_tls()

    def _setting(self, name: str) -> str:
        return self._environment.get(f"{PREFIX}TRACES_{name}") or self._environment.get(
            PREFIX + name, ""
        )

    def _address(self, address: str) -> str:
        grpc = self.protocol == "grpc"
        address = address or f"http://localhost:{4317 if grpc else 4318}"
        if grpc and "://" not in address:
            plain = self._setting("INSECURE").lower() == "true"
            address = f"{'http' if plain else 'https'}://{address}"
        try:
            parts = urlsplit(address)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            fix = "Give one such as https://collector:4317."
            raise UsageError(f"{PREFIX}ENDPOINT is not an http:// or https:// address", fix)
        whole = grpc or f"{PREFIX}TRACES_ENDPOINT" in self._environment
        return address if whole else address.rstrip("/").removesuffix(PATH) + PATH

    def _check_tls(self) -> None:
        authority, certificate, key = self.files
        if any(self.files) and self.address.startswith("http://"):
            fix = "Use an https:// address, or name no certificate."
            raise UsageError(f"a certificate is named, but {PREFIX}ENDPOINT is not encrypted", fix)
        if key and not certificate:
            raise UsageError(f"{PREFIX}CLIENT_KEY needs {PREFIX}CLIENT_CERTIFICATE too")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        names, need = "CERTIFICATE", "the PEM file of the collector's authority"
        try:
            if authority:
                context.load_verify_locations(authority)
            names = "CLIENT_CERTIFICATE and _CLIENT_KEY"
            need = "the PEM files of a certificate and of its key, which has no passphrase"
            if certificate:
                context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            cause = "" if isinstance(error, ssl.SSLError) else f": {error.strerror}"
            raise UsageError(f"{PREFIX}{names} cannot be used{cause}", f"Name {need}.") from None

    def credentials(self) -> list[bytes | None]:
        return [Path(file).read_bytes() if file else None for file in self.files]

    def exporter(self) -> SpanExporter:
        """Timeouts and compression are left to the SDK, which reads their variables itself."""
        given = pairs(self._setting("HEADERS"), f"{PREFIX}HEADERS")
        headers = {name.lower(): value for name, value in given.items()}
        # The SDK parses the headers again, and logs in full any that has a `;` or a quotation mark.
        logging.getLogger("opentelemetry.util.re").setLevel(logging.ERROR)
        return self._over_grpc(headers) if self.protocol == "grpc" else self._over_http(headers)

    def _over_grpc(self, headers: dict[str, str]) -> SpanExporter:
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Else each failed handshake is printed.
        # By default the SDK presents the client certificate only if a CA file is named too.
        authority, certificate, key = self.credentials()
        tls = ssl_channel_credentials(authority, key or certificate, certificate)
        proxied = proxy_for(self.address, secret=bool(headers))
        options: Any = None if proxied else (("grpc.enable_http_proxy", 0),)
        plain = self.address.startswith("http://")
        return over_grpc.OTLPSpanExporter(
            self.address, plain, tls, headers, channel_options=options
        )

    def _over_http(self, headers: dict[str, str]) -> SpanExporter:
        authority, certificate, key = self.files
        session = requests.Session()
        session.trust_env = False  # Else it would choose the proxy and the authority itself.
        authority = authority or os.environ.get("REQUESTS_CA_BUNDLE")
        if proxy := proxy_for(self.address, secret=bool(headers)):
            session.proxies = {"all": proxy}
        return over_http.OTLPSpanExporter(
            self.address, authority, key, certificate, headers, session=session
        )
