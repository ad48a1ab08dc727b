"""Who may do what: rights on every route, sessions, Host and Origin."""

import re
import stat
import time

import pytest
from starlette.requests import HTTPConnection

from concilio.server import api, callers, health
from concilio.server.app import PAGES
from concilio.server.tokens import TokenFile
from tests.support.command import concilio, concilio_json
from tests.support.serving import client, refusal, serving
from tests.support.workloads import gated

HTML = {"Accept": "text/html"}
OPEN = {"GET /healthz", "GET /readyz", "GET /login", "POST /login", "GET /static/{name}"}
NEEDS = {
    "read": [
        "GET /openapi.json",
        "GET /v1/runs",
        "GET /v1/runs/{id}",
        "GET /v1/runs/{id}/events",
        "GET /v1/runs/{id}/export",
        "GET /v1/ceremonies",
        "GET /v1/ceremonies/{name}",
        "POST /v1/checks",
        "GET /",
        "GET /compare",
        "GET /stats",
        "GET /inbox",
        "GET /session",
        "GET /runs/{id}",
        "GET /runs/{id}/live",
        "POST /logout",
    ],
    "run": [
        "POST /v1/runs",
        "POST /v1/deliberations",
        "POST /v1/estimates",
        "POST /v1/runs/{id}/cancel",
        "POST /v1/runs/{id}/resume",
        "GET /new",
        "POST /new",
        "GET /new/{name}",
        "POST /new/{name}",
        "POST /runs/{id}/cancel",
        "POST /runs/{id}/resume",
        "POST /v1/runs/{id}/revisit",
        "GET /runs/{id}/revisit",
        "POST /runs/{id}/revisit",
    ],
    "approve": [
        "POST /v1/runs/{id}/approve",
        "POST /v1/runs/{id}/reject",
        "POST /v1/runs/{id}/answer",
        "POST /runs/{id}/decide",
    ],
    "metrics": ["GET /metrics"],
}


@pytest.fixture(scope="module")
def waiting(team):
    return team.server.settled(team.server.start(gated()))


def test_the_table_of_rights_names_every_route():
    routes = [route for router in (api.router, health.router, *PAGES) for route in router.routes]
    served = {f"{method} {route.path}" for route in routes for method in route.methods}

    assert served | {"GET /openapi.json"} == OPEN.union(*NEEDS.values())


@pytest.mark.parametrize(("right", "route"), [(r, route) for r in NEEDS for route in NEEDS[r]])
def test_a_route_refuses_a_caller_without_its_right(team, waiting, right, route):
    method, path = route.format(id=waiting["id"], name="purchase").split()
    body = {"json": {"reason": "Fine."}} if method == "POST" else {}

    refusal(team["nobody"].request(method, path, **body), 401, "unauthenticated")
    wrong = {"Authorization": f"Bearer {team.tokens['ana']}x"}
    refusal(team["nobody"].request(method, path, headers=wrong, **body), 401, "unauthenticated")
    details = refusal(team[f"no-{right}"].request(method, path, **body), 403, "forbidden")

    assert f"`{right}`" in details["detail"]
    assert team.server.record(waiting["id"]) == waiting


def test_probes_need_neither_a_token_nor_our_name(team):
    for path in ("/healthz", "/readyz"):
        assert team["nobody"].get(path, headers={"Host": "pod.test"}).json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8484", 200),
        ("[::1]:8484", 200),
        ("CONCILIO.test", 200),
        ("192.0.2.7:8484", 200),
        ("other.test", 421),
        ("concilio.test.other.test", 421),
        ("localhost.other.test", 421),
    ],
)
def test_only_our_own_names_are_answered(server, host, status):
    assert server.http.get("/v1/runs", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "navigate"},
    ],
)
def test_another_sites_page_cannot_send_a_request(server, waiting, headers):
    response = server.http.post(f"/v1/runs/{waiting['id']}/cancel", headers=headers)

    refusal(response, 403, "foreign_origin")


def test_another_site_may_link_to_a_page(server):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}

    response = server.http.get("/inbox", headers=link)

    assert response.status_code == 200
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_a_body_past_the_limit_is_refused_whether_or_not_it_states_its_length(team):
    json = {"Content-Type": "application/json"}
    chunks = (b" " * 1000 for _ in range(201))

    refusal(team["ana"].post("/v1/runs", content=b" " * 200_001, headers=json), 413, "too_large")
    refusal(team["ana"].post("/v1/runs", content=chunks, headers=json), 413, "too_large")
    refusal(team["nobody"].post("/login", data={"token": "x" * 5000}), 413, "too_large")


def test_a_browser_is_sent_to_sign_in_and_back_but_never_elsewhere(team):
    with client(team.server.url) as browser:
        asked = browser.get("/stats?days=7", headers=HTML)
        assert asked.headers["location"] == "/login?next=%2Fstats%3Fdays%3D7"
        assert browser.post("/login", data={"token": "guess"}).status_code == 401
        assert browser.post("/login", data={"token": team.tokens["runner"]}).status_code == 403

        def sign_in(onward, **headers):
            form = {"token": team.tokens["reader"], "next": onward}
            return browser.post("/login", data=form, headers=headers)

        for elsewhere in ("//other.test", "/\\other.test", "https://other.test", "/\t/other.test"):
            assert sign_in(elsewhere).headers["location"] == "/"
        assert "Secure" in sign_in("/", **{"X-Forwarded-Proto": "https"}).headers["set-cookie"]
        response = sign_in("/stats?days=7")
        assert response.headers["location"] == "/stats?days=7"
        cookie = response.headers["set-cookie"]
        assert "HttpOnly" in cookie and team.tokens["reader"] not in cookie
        assert browser.get("/v1/runs").status_code == 200
        refusal(browser.get("/new"), 403, "forbidden")
        browser.post("/logout")
        assert browser.get("/v1/runs").status_code == 401


def test_a_session_works_on_another_replica_until_its_token_is_revoked(team):
    file = team.folder / "tokens.json"
    token = concilio("token", "create", "cy", "--right", "read", "--file", file).stdout.strip()
    with client(team.server.url) as browser, serving(env=team.env) as replica:
        cookies = browser.post("/login", data={"token": token}).cookies
        headers = {"Cookie": f"{callers.COOKIE}={cookies[callers.COOKIE]}"}
        assert replica.http.get("/inbox", headers=headers).status_code == 200

        concilio("token", "revoke", "cy", "--file", file)

        assert replica.http.get("/inbox", headers=headers).status_code == 401
        assert browser.get("/v1/runs").status_code == 401
        assert token not in team.server.log() + replica.log()


async def test_a_session_ends_and_cannot_be_prolonged(engine, tmp_path):
    tokens, now = TokenFile(tmp_path / "tokens.json"), time.time()
    known = callers.Callers(tokens, engine, lambda: now)
    cookie = known.sign_in(tokens.create("ana", ["read"], []))

    def caller(value):
        header = (b"cookie", f"{callers.COOKIE}={value}".encode())
        return known.of(HTTPConnection({"type": "http", "headers": [header]}))

    assert (await caller(cookie)).person.name == "ana"
    now += callers.SESSION_SECONDS + 1
    assert await caller(cookie) is None
    assert await caller(re.sub(r"\.\d+\.", f".{int(now) + 60}.", cookie)) is None


def test_a_damaged_or_lost_tokens_file_lets_nobody_in(tmp_path):
    tokens = TokenFile(tmp_path / "tokens.json")
    assert tokens.current() is None
    tokens.create("ana", ["read"], [])
    assert len(tokens.current()) == 1

    tokens.path.write_text("{")
    assert tokens.current() == {}
    tokens.path.unlink()
    assert tokens.current() == {}


def test_tokens_are_made_listed_and_stored_only_as_hashes(home):
    made = concilio("token", "create", "ana", "--right", "read", "--right", "run", "--role", "cfo")

    file = home / "tokens.json"
    assert len(made.stdout.strip()) > 40 and made.stdout.strip() not in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    listed = [{"name": "ana", "rights": ["read", "run"], "roles": ["cfo"]}]
    assert concilio_json("token", "list") == listed
    assert "already" in concilio("token", "create", "ana", "--right", "read", status=2).stderr
    assert "Did you mean `ana`" in concilio("token", "revoke", "anna", status=2).stderr
