"""The server as a process: starting, refusing to start, a full queue, signals and restarts."""

import asyncio
import signal
import socket
import sqlite3
import ssl
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import trustme

from concilio.server.address import Address
from concilio.server.priority import RequestsFirst, background, reading
from tests.support.command import concilio
from tests.support.servers import eventually
from tests.support.serving import client, messages, refusal, serving
from tests.support.workloads import BRIEF, DRONE, gated, one_step

STALLED = ("--latency-ms", 600_000)


@pytest.mark.parametrize(
    ("arguments", "env", "said"),
    [
        (["--host", "0.0.0.0"], {}, "needs tokens"),
        ([], {"CONCILIO_ALLOWED_HOSTS": "concilio.test"}, "needs tokens"),
        (["--tokens", "missing.json"], {}, "no tokens file at missing.json"),
        (["--ceremonies", "."], {}, "bad.yaml:1:8"),
        ([], {"CONCILIO_MAX_QUEUED": "many"}, "CONCILIO_MAX_QUEUED: "),
        ([], {"CONCILIO_TLS_CERT": "bad.yaml"}, "the certificate cannot be used"),
        (["--model", "vlm:x"], {}, "Did you mean `vllm`"),
    ],
)
def test_it_does_not_start_unsafe_or_misconfigured(tmp_path, arguments, env, said):
    (tmp_path / "bad.yaml").write_text("steps: 7\n")

    done = concilio("serve", "--port", 0, *arguments, env=env, cwd=tmp_path, status=2)

    assert said in done.stderr and not done.stdout


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = concilio("serve", "--port", taken.getsockname()[1], status=2).stderr

    assert "already in use" in said and "--port" in said


@pytest.mark.parametrize("host", ["192.0.2.7", "0.0.0.0", "other.test", "a@localhost", "", "[::"])
def test_a_private_server_answers_to_loopback_alone(host):
    assert not Address().answers_to(host)


def test_without_tokens_people_state_their_names_and_the_first_token_ends_that():
    with serving("--model", "noop") as server:
        server.settled(run := server.start(gated({"role": "cfo"})))
        body = {"reason": "Fine.", "by": "bo", "roles": ["cfo"]}
        server.http.post(f"/v1/runs/{run}/approve", json=body).raise_for_status()

        by = server.settled(run)["questions"][0]["decision"]["by"]
        assert by == {"name": "bo", "roles": ["cfo"], "authenticated": False}
        refusal(server.http.get("/v1/runs", headers={"Host": "other.test"}), 421, "foreign_host")
        concilio("token", "create", "ana", "--right", "read")
        refusal(server.http.get("/v1/runs"), 401, "unauthenticated")


def test_it_speaks_tls_and_is_not_ready_without_its_store(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    env = {"CONCILIO_TLS_CERT": str(tmp_path / "pem"), "CONCILIO_STORE": str(tmp_path / "db")}

    with serving(env=env) as server, client(server.url, verify=context) as https:
        assert server.url.startswith("https://") and https.get("/readyz").status_code == 200
        with closing(sqlite3.connect(tmp_path / "db")) as db:
            db.execute("ALTER TABLE runs RENAME TO gone")

        refusal(https.get("/readyz"), 503, "service_unavailable")
        refusal(https.get("/v1/runs"), 503, "store_unavailable")
        assert [https.get(path).status_code for path in ("/healthz", "/metrics")] == [200, 200]


def test_a_full_queue_refuses_a_burst_and_a_cancellation_makes_room(sim):
    models = sim(*STALLED)
    limits = {"CONCILIO_MAX_RUNNING": "1", "CONCILIO_MAX_QUEUED": "3"}
    with serving("--model", "vllm:sim", env=limits) as server, ThreadPoolExecutor(12) as pool:

        def post(key):
            headers = {"Idempotency-Key": str(key)}
            return server.http.post("/v1/runs", json={"ceremony": one_step()}, headers=headers)

        first = post("first").json()["id"]
        eventually(models.calls)
        burst = [*pool.map(post, range(12)), *map(post, range(12, 16))]

        assert Counter(response.status_code for response in burst) == {202: 3, 429: 13}
        assert refusal(burst[-1], 429, "queue_full") and burst[-1].headers["retry-after"]
        assert post("first").json()["id"] == first and len(models.calls()) == 1
        server.http.post(f"/v1/runs/{first}/cancel").raise_for_status()
        eventually(lambda: len(models.calls()) == 2)
        assert post("later").status_code == 202


def test_sigterm_ends_streams_and_interrupts_runs_which_the_next_start_finishes(sim):
    models = sim(*STALLED)
    with serving("--model", "vllm:sim") as server:
        run = server.start(one_step())
        eventually(models.calls)
        with server.http.stream("GET", f"/v1/runs/{run}/events") as response:
            events = messages(response.iter_lines())
            next(events)
            server.process.send_signal(signal.SIGTERM)
            assert "end" not in [event["type"] for _, event in events]
        assert server.process.wait() == 0 and '"error"' not in server.log()

    sim()
    with serving() as server:
        record = server.settled(run)

    assert [stop["status"] for stop in record["stops"]] == ["interrupted", "completed"]


def test_killed_and_restarted_it_finishes_every_run_and_repeats_no_stored_call(sim):
    sim(*STALLED)
    with serving("--model", "vllm:sim", env={"CONCILIO_MAX_RUNNING": "4"}) as server:
        runs = [server.start(DRONE.read_text(), inputs=BRIEF) for _ in range(8)]
        server.process.kill()
    models = sim("--latency-ms", 100, "--tokens", 20)
    with serving(env={"CONCILIO_MAX_RUNNING": "4"}) as server:
        eventually(lambda: len(models.calls()) > 40)
        server.process.kill()

    sim("--tokens", 20)
    with serving() as server:
        records = [server.settled(run) for run in runs]

    for record in records:
        answered = [call["key"] for call in record["calls"] if call["reply"] is not None]
        assert record["status"] == "completed" and len(answered) == len(set(answered)) == 60


def test_another_process_on_the_same_store_streams_a_run_that_it_does_not_drive(team):
    with serving(env=team.env, token=team.tokens["ana"]) as replica:
        run = team.server.start(DRONE.read_text(), inputs=BRIEF, model="vllm:sim")
        with replica.http.stream("GET", f"/v1/runs/{run}/events") as response:
            *events, (_, end) = messages(response.iter_lines())

        assert end["status"] == "completed" and run not in replica.log()
        assert [number for number, _ in events] == list(range(1, replica.record(run)["events"] + 1))


def test_a_request_goes_before_the_work_of_runs_which_keeps_its_order_and_is_never_starved():
    order = []

    async def work(number):
        order.append(number)

    async def main():
        runs = [asyncio.create_task(work(n), context=background()) for n in range(20_000)]
        await asyncio.create_task(work("request"))
        with reading():
            await asyncio.gather(*runs)

    with asyncio.Runner(loop_factory=RequestsFirst) as runner:
        runner.run(main())

    assert order.index("request") < 20_000
    assert [number for number in order if number != "request"] == list(range(20_000))
