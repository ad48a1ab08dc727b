"""Getting into NATS: passwords, tokens, keys and TLS."""

import asyncio
import json
import os
from base64 import urlsafe_b64encode

import nkeys
import pytest
import trustme

from concilio.cluster.connection import PAUSE, BusError
from concilio.cluster.settings import ClusterSettings
from concilio.errors import ConcilioError, UsageError
from concilio.telemetry.metrics import Metrics
from tests.support.nats import nats_server
from tests.support.servers import free_port

PERMITTED = """
authorization { users: [{
    user: concilio
    password: "open@se/same,"
    permissions: { publish: ["concilio.>", "$JS.API.>", "$JS.ACK.>"], subscribe: ["_INBOX.>"] }
}] }
"""


async def enter(url, **files):
    """Queue a run and take it again."""
    variables = {f"CONCILIO_NATS_{name.upper()}": str(value) for name, value in files.items()}
    async with ClusterSettings.load(variables | {"CONCILIO_NATS_URL": url}).bus(Metrics()) as bus:
        assert [await bus.offer("abc"), await bus.offer("abc")] == [True, False]
        inbox = bus.work(30)
        while not (delivery := await inbox.next()):
            pass
        await delivery.done()


async def refused(url, remedy, **files):
    with pytest.raises(ConcilioError, match=remedy) as raised:
        await enter(url, **files)
    assert "sesame" not in str(raised.value)


async def test_a_password_lets_in_a_user_with_only_the_documented_permissions():
    with nats_server(PERMITTED) as server:
        await refused(f"nats://concilio:sesame@127.0.0.1:{server.port}", "Check the login")
        await refused(server.url, "Check the login")
        await enter(f"nats://concilio:open%40se%2Fsame%2C@127.0.0.1:{server.port}")


async def test_a_token_lets_in_and_a_dead_server_in_the_list_is_passed_over():
    with nats_server("authorization { token: sesame }") as server:
        await enter(f"nats://127.0.0.1:{free_port()}, nats://sesame@127.0.0.1:{server.port}")


def new_key(kind):
    seed = nkeys.encode_seed(os.urandom(32), kind)
    return seed, nkeys.from_seed(bytearray(seed)).public_key.decode()


def claim(issuer, subject, **rights):
    """A JWT as NATS reads it."""

    def part(data):
        return urlsafe_b64encode(data).rstrip(b"=")

    head = {"typ": "JWT", "alg": "ed25519-nkey"}
    body = {"iss": issuer[1], "sub": subject[1], "iat": 1, "nats": rights | {"version": 2}}
    signed = b".".join(part(json.dumps(fields).encode()) for fields in (head, body))
    return (signed + b"." + part(nkeys.from_seed(bytearray(issuer[0])).sign(signed))).decode()


async def test_a_credentials_file_lets_in(tmp_path):
    operator, user = new_key(nkeys.PREFIX_BYTE_OPERATOR), new_key(nkeys.PREFIX_BYTE_USER)
    system, account = new_key(nkeys.PREFIX_BYTE_ACCOUNT), new_key(nkeys.PREFIX_BYTE_ACCOUNT)
    free = dict.fromkeys(("subs", "data", "payload"), -1)
    stored = free | dict.fromkeys(("conn", "disk_storage", "streams", "consumer"), -1)
    config = f"""
        operator: "{claim(operator, operator, type="operator")}"
        system_account: {system[1]}
        resolver: MEMORY
        resolver_preload: {{
            {system[1]}: "{claim(operator, system, type="account")}"
            {account[1]}: "{claim(operator, account, type="account", limits=stored)}"
        }}
    """
    (tmp_path / "user.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\n{claim(account, user, type='user', **free)}\n"
        f"-----BEGIN USER NKEY SEED-----\n{user[0].decode()}\n------END USER NKEY SEED------\n"
    )

    with nats_server(config) as server:
        await refused(server.url, "Check the login")
        await enter(server.url, credentials=tmp_path / "user.creds")


async def test_a_key_lets_in(tmp_path):
    seed, public = new_key(nkeys.PREFIX_BYTE_USER)
    (tmp_path / "user.nk").write_bytes(seed + b"\n")

    with nats_server(f"authorization {{ users: [{{nkey: {public}}}] }}") as server:
        await refused(server.url, "Check the login")
        await enter(server.url, credentials=tmp_path / "user.nk")


async def test_mutual_tls_checks_both_sides(tmp_path):
    authority = trustme.CA()
    ca, stranger, pair = (tmp_path / name for name in ("ca.pem", "stranger.pem", "pair.pem"))
    authority.cert_pem.write_to_path(ca)
    trustme.CA().cert_pem.write_to_path(stranger)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    tls = f'tls {{ cert_file: "{pair}", key_file: "{pair}", ca_file: "{ca}", verify: true }}'

    with nats_server(tls) as server:
        url = f"tls://127.0.0.1:{server.port}"
        await refused(url, "CONCILIO_NATS_CA", ca=stranger, cert=pair, key=pair)
        await refused(url, "CONCILIO_NATS_CERT", ca=ca)
        await enter(url, ca=ca, cert=pair, key=pair)


async def test_a_certificate_that_is_renewed_in_place_serves_the_next_connection(tmp_path):
    ca, pair = tmp_path / "ca.pem", tmp_path / "pair.pem"

    def renew():
        (authority := trustme.CA()).cert_pem.write_to_path(ca)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)

    renew()
    tls = f'tls {{ cert_file: "{pair}", key_file: "{pair}", ca_file: "{ca}", verify: true }}'
    with nats_server(tls) as server:
        cluster = ClusterSettings(nats_url=server.url, nats_ca=ca, nats_cert=pair, nats_key=pair)
        async with cluster.bus(Metrics()) as bus:
            server.stop()
            while bus.connection.up:
                await asyncio.sleep(0.02)
            ca.unlink()
            with pytest.raises(BusError, match="CONCILIO_NATS_CA"):
                await bus.offer("abc")
            renew()
            server.start()
            await asyncio.sleep(PAUSE)

            assert await bus.offer("abc")


async def test_tls_that_was_asked_for_is_never_dropped_and_jetstream_is_needed():
    with nats_server(jetstream=False) as server:
        await refused(f"tls://127.0.0.1:{server.port}", "must offer TLS")
        await refused(server.url, "Start the server with JetStream")
    await refused(f"nats://concilio:sesame@127.0.0.1:{server.port}", "Check that the server is up")


@pytest.mark.parametrize(
    ("url", "files", "named"),
    [
        ("http://127.0.0.1:1", {}, "CONCILIO_NATS_URL"),
        ("nats://concilio:open/sesame@127.0.0.1:1", {}, "CONCILIO_NATS_URL"),
        ("nats://concilio:open,sesame@127.0.0.1:1", {}, "CONCILIO_NATS_URL"),
        ("nats://127.0.0.1:1", {"ca": __file__}, "CONCILIO_NATS_CA"),
        ("nats://127.0.0.1:1", {"key": __file__}, "needs CONCILIO_NATS_CERT"),
        ("nats://127.0.0.1:1", {"credentials": "absent.creds"}, "No such file"),
        ("nats://127.0.0.1:1", {"credentials": os.devnull}, "holds no credentials"),
        ("nats://127.0.0.1:1", {"ack_wait": "soon"}, "CONCILIO_NATS_ACK_WAIT"),
    ],
)
async def test_a_wrong_setting_is_named_before_anything_is_contacted(url, files, named):
    with pytest.raises(UsageError, match=named) as raised:
        await enter(url, **files)

    assert "sesame" not in str(raised.value)
