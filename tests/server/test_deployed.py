"""The web app as it is deployed: several replicas on Postgres, behind a proxy that speaks TLS."""

import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from threading import Barrier

import pytest
import trustme
from playwright.async_api import expect

from tests.support.browser import browser
from tests.support.servers import eventually, free_port, program
from tests.support.serving import client, serving
from tests.support.workloads import gated

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  upstream replicas {{ {replicas} }}
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem;
    location / {{ proxy_pass http://replicas; proxy_set_header Host $http_host; }}
  }}
}}
"""


@pytest.fixture(scope="module")
def replicas(team, postgres):
    env = team.env | {"CONCILIO_STORE": postgres.empty_database()}
    with ExitStack() as stack:
        yield [stack.enter_context(serving(env=env, token=team.tokens["ana"])) for _ in range(2)]


@contextmanager
def tls_proxy(folder, replicas):
    """nginx, which gives each request to the next replica."""
    port, certificate = free_port(), trustme.CA().issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
    listed = " ".join(f"server {it.url.removeprefix('http://')};" for it in replicas)
    (folder / "nginx.conf").write_text(NGINX.format(port=port, replicas=listed))

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            eventually(listens)
            yield f"https://127.0.0.1:{port}"
        finally:
            process.kill()


def test_of_two_approvals_at_once_on_two_replicas_one_is_recorded_and_the_other_told(
    team, replicas
):
    together, names = Barrier(2), ("ana", "bo")

    def approve(replica, name, record):
        [question] = record["questions"]
        form = {"act": "approve", "subject": question["key"], "shown": question["digest"]}
        with client(replica.url, team.tokens[name]) as http:
            http.get("/session")
            together.wait(60)
            return http.post(f"/runs/{record['id']}/decide", data=form | {"text": f"Says {name}."})

    for _ in range(5):
        record = replicas[0].settled(replicas[0].start(gated(), model="noop"))
        with ThreadPoolExecutor(2) as pool:
            pages = dict(zip(names, pool.map(approve, replicas, names, [record] * 2), strict=True))

        done = replicas[1].settled(record["id"])
        winner = done["questions"][0]["decision"]["by"]["name"]
        [loser] = set(names) - {winner}
        assert (done["status"], len(done["transitions"])) == ("completed", 1)
        assert (pages[winner].status_code, pages[loser].status_code) == (303, 409)
        assert f"{winner} approved it" in pages[loser].text
        assert f"Says {loser}." in pages[loser].text


async def test_signing_in_deciding_and_signing_out_behind_a_tls_proxy(team, replicas, tmp_path):
    run = replicas[0].settled(replicas[0].start(gated(), model="noop"))["id"]
    expect.set_options(timeout=60_000)
    with tls_proxy(tmp_path, replicas) as url:
        async with browser(ignore_https_errors=True) as tab:
            page = tab.page
            await page.goto(f"{url}/runs/{run}")
            await page.get_by_label("Your token").fill(team.tokens["bo"])
            await page.get_by_role("button", name="Sign in").click()
            await page.get_by_label("Your reason").fill("Good.")
            [cookie] = await page.context.cookies()
            assert cookie["secure"] and cookie["httpOnly"]

            await page.get_by_role("button", name="Approve").click()
            await expect(page.locator("#decision")).to_contain_text("approved by bo")
            await page.get_by_role("button", name="Sign out").click()
            await expect(page).to_have_url(re.compile(f"^{url}/login"))

            assert await page.context.cookies() == []
            assert all(address.startswith(url) for address in tab.requests)

    for replica in replicas:
        with client(replica.url, cookies={cookie["name"]: cookie["value"]}) as stolen:
            assert stolen.get("/session").status_code == 401
