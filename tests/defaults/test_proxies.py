"""What a proxy gets to see, and what passes it by."""

import asyncio
import os
import ssl

import pytest
import trustme

from concilio.proxies import proxy_for
from tests.support.command import concilio
from tests.support.proxy import proxy
from tests.support.stub import KEY, completion, stub

ASK = "ask", "Which battery for the secret drone?", "--seats", 1, "--model", "vllm:m"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("VLLM_API_KEY", KEY)


@pytest.fixture
def authority(tmp_path):
    """The TLS context of a server named models.test, and the file of the authority behind it."""
    issuer, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("models.test").configure_cert(context)
    issuer.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context, str(tmp_path / "ca.pem")


async def ask(status=0, **env):
    return await asyncio.to_thread(concilio, *ASK, status=status, env=env)


async def test_a_proxy_sees_neither_the_key_nor_the_prompt(authority):
    context, file = authority
    async with stub(completion(), tls=context) as server, proxy(server.port) as between:
        await ask(HTTPS_PROXY=between.url, VLLM_BASE_URL="https://models.test", SSL_CERT_FILE=file)

    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert between.seen.startswith(b"CONNECT models.test:443")
    assert KEY.encode() not in between.seen and b"secret drone" not in between.seen


@pytest.mark.parametrize(("refusal", "remedy"), [(None, "SSL_CERT_FILE"), (407, "USER:PASSWORD")])
async def test_a_private_authority_and_a_proxys_password_are_named(authority, refusal, remedy):
    async with (
        stub(completion(), tls=authority[0]) as server,
        proxy(server.port, refusal) as between,
    ):
        done = await ask(1, HTTPS_PROXY=between.url, VLLM_BASE_URL="https://models.test")

    assert remedy in done.stdout + done.stderr and not server.bodies


async def test_a_server_at_the_unspecified_address_is_reached_directly():
    async with stub(completion()) as server, proxy(server.port) as between:
        url = f"http://0.0.0.0:{server.port}"
        await ask(HTTP_PROXY=between.url, VLLM_BASE_URL=url, VLLM_API_KEY="")

    assert server.bodies and not between.seen


@pytest.mark.parametrize(
    ("no_proxy", "url", "secret", "direct"),
    [
        ("gpu.lan:8000", "http://gpu.lan:8000/v1", False, True),
        ("gpu.lan:8000", "http://gpu.lan:9000/v1", False, False),
        ("10.0.0.0/8", "https://10.1.2.3/v1", True, True),
        ("10.0.0.0/8", "https://11.1.2.3/v1", True, False),
        ("a.test, *.lan", "https://gpu.lan/v1", True, True),
        ("", "http://gpu.lan/v1", True, True),
    ],
)
def test_what_no_proxy_lists_and_a_key_without_tls_go_direct(
    monkeypatch, no_proxy, url, secret, direct
):
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "http://proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)

    assert (proxy_for(url, secret=secret) is None) == direct
