"""The command line and a real receiver, with everything that can happen to either."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

import pytest
import trustme

from tests.support.command import concilio, concilio_json, launch
from tests.support.servers import eventually, free_port
from tests.support.serving import serving
from tests.support.workloads import DRONE_ARGUMENTS, gated
from tests.telemetry.collector import (
    CAPTURE,
    FIVE,
    OTLP,
    assert_each_fact_is_told_once,
    assert_one_whole_tree,
)

RUN = ["run", *DRONE_ARGUMENTS, "--model", "vllm:sim"]
ASK = ["ask", "Which battery?", "--model", "noop", "--json"]
PROTOCOLS = ["grpc", "http/protobuf"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_receiver_that_demands_a_certificate_gets_the_whole_tree(
    sim, collect, protocol, tmp_path
):
    sim()
    collector = collect(protocol)
    trustme.CA().cert_pem.write_to_path(str(bundle := tmp_path / "company.pem"))
    identity = {
        "REQUESTS_CA_BUNDLE": str(bundle),
        "OTEL_SERVICE_NAME": "councils",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=flight%20test",
        OTLP + "HEADERS": "X-Scope-OrgID=drones",
    }

    record = concilio_json(*RUN, env=identity)

    assert_one_whole_tree(collector, record)
    assert_each_fact_is_told_once(collector, record)
    steps = collector.named("deliberate")
    assert [{name for name, _ in step.events} for step in steps] == [FIVE] * 4
    [root] = collector.named("run_ceremony")
    assert {step.parent for step in steps} == {root.id}
    assert (root["concilio.status"], root.failed) == ("completed", False)
    assert root.resource["service.name"] == "councils"
    assert root.resource["deployment.environment.name"] == "flight test"
    assert (collector.clients, collector.headers["x-scope-orgid"]) == ({"concilio"}, "drones")
    calls = collector.named("chat")
    assert {(c.name, c["gen_ai.provider.name"]) for c in calls} == {("chat sim", "vllm")}
    for kind in ("input_tokens", "output_tokens"):
        assert sum(call[f"gen_ai.usage.{kind}"] for call in calls) == record["usage"][kind]


def test_a_large_council_loses_no_event(sim, collector, tmp_path):
    checks = [{"check": "not_empty"}, {"question": "Is it safe?"}, {"question": "Is it cheap?"}]
    step = {"prompt": "Choose a battery.", "num_agents": 16, "rounds": 3, "validators": checks}
    step["positions"] = False
    (file := tmp_path / "large.yaml").write_text(
        json.dumps({"steps": [{"id": "a", "config": step}]})
    )
    yes = {"when": "Is it", "reply": json.dumps({"reason": "It is.", "answer": "yes"})}
    (script := tmp_path / "script.json").write_text(json.dumps([yes]))
    sim("--tokens", 900, "--script", script)

    record = concilio_json("run", file, "--model", "vllm:sim", env={CAPTURE: "true"})

    assert_one_whole_tree(collector, record)
    assert_each_fact_is_told_once(collector, record)
    [span] = collector.named("deliberate")
    assert len(span.events) == 16 + 3 * 16 + 3 * 16 + 16 + 1
    sizes = [len(str(value).encode()) for _, event in span.events for value in event.values()]
    assert max(sizes) == 2048


def test_a_failed_run_sends_its_tree_and_resuming_it_goes_on_in_that_trace(sim, collector):
    sim("--faults", "empty=1")
    failed = concilio_json(*RUN, status=1)

    assert_one_whole_tree(collector, failed)
    assert all(span.failed for span in collector.spans)
    assert {call["error.type"] for call in collector.named("chat")} == {"empty_content"}
    assert [e["outcome"] for e in collector.told("deliberation completed")] == ["no_quorum"]

    sim()
    assert_one_whole_tree(collector, concilio_json("resume", "last"))
    first, second = collector.named("run_ceremony")
    assert (second.parent, second["concilio.status"], second.failed) == (
        first.id,
        "completed",
        False,
    )


@contextmanager
def hanging_after(replies, simulator):
    """A model server that passes on so many replies, and then gives no more."""
    allowed, over = threading.Semaphore(replies), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if not allowed.acquire(blocking=False):
                over.wait()
                return
            with urlopen(Request(simulator.url + self.path, body)) as reply:
                self.send_response(200)
                self.send_header("Content-Type", reply.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(reply.read())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield {"VLLM_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1"}
        finally:
            over.set()
            server.shutdown()


@contextmanager
def stuck_in_its_second_step(simulator, collector):
    with hanging_after(17, simulator) as env, launch(*RUN, env=env) as process:
        try:
            eventually(lambda: len(collector.named("chat")) == 17)
            yield process
            process.communicate()
        finally:
            process.kill()


def test_a_run_that_ends_on_sigterm_sends_its_tree_and_resuming_repeats_nothing(sim, collector):
    with stuck_in_its_second_step(sim(), collector) as process:
        process.send_signal(signal.SIGTERM)

    assert process.returncode == 130
    assert_one_whole_tree(collector, concilio_json("show", "last"))
    first, second = collector.named("deliberate")
    assert {name for name, _ in first.events} == FIVE
    assert second["concilio.status"] == "interrupted"
    assert second.told("proposal drafted")

    record = concilio_json("resume", "last")
    assert_one_whole_tree(collector, record)
    assert_each_fact_is_told_once(collector, record)


def test_a_run_that_was_killed_and_resumed_is_one_trace_with_no_event_twice(sim, collector):
    with stuck_in_its_second_step(sim(), collector) as process:
        process.kill()

    record = concilio_json("resume", "last")

    assert_one_whole_tree(collector, record)
    assert_each_fact_is_told_once(collector, record)
    assert [{name for name, _ in s.events} for s in collector.named("deliberate")] == [FIVE] * 4
    [root] = collector.named("run_ceremony")
    assert len(root.told("run taken over")) == 1


def test_a_run_that_is_cancelled_from_elsewhere_has_a_whole_tree(sim, collector):
    with stuck_in_its_second_step(sim(), collector):
        concilio("cancel", "last")

    assert_one_whole_tree(collector, concilio_json("show", "last"))
    assert [root["concilio.status"] for root in collector.named("run_ceremony")] == ["cancelled"]


def test_a_server_traces_a_run_through_its_gate_and_logs_its_id(collector):
    with serving(env={"CONCILIO_MODEL": "noop"}) as served:
        run = served.start(gated())
        served.settled(run)
        served.http.post(f"/v1/runs/{run}/approve", json={"reason": "Fine."}).raise_for_status()
        record = served.settled(run)
        eventually(lambda: "run completed" in served.log())
        entries = list(map(json.loads, served.log().splitlines()))

    assert_one_whole_tree(collector, record)
    assert_each_fact_is_told_once(collector, record)
    told = [entry["message"] for entry in entries if entry.get("run_id") == run]
    assert [told.count(f"run {act}") for act in ("started", "waiting", "completed")] == [1, 1, 1]


def test_text_leaves_only_where_it_is_switched_on_and_the_way_is_told_once(sim, collector):
    sim()
    quiet = concilio(*RUN)

    assert quiet.stderr.count(CAPTURE) == 1
    assert b"[[q=" not in collector.received

    assert CAPTURE not in concilio(*ASK, env={CAPTURE: "false"}).stderr
    assert b"Which battery?" not in collector.received

    record = concilio_json(*RUN, env={CAPTURE: "true"})
    previews = [draft.get("preview", "")[:100] for draft in collector.told("proposal drafted")]
    assert record["steps"][0]["proposals"][0]["versions"][0][:100] in previews


def test_a_key_that_a_server_echoes_reaches_no_span(sim, collector):
    sim("--key", "the-right-one")

    concilio(*RUN, status=1, env={"VLLM_API_KEY": "sk-mistaken-key", CAPTURE: "true"})

    assert {call["error.type"] for call in collector.named("chat")} == {"unauthorized"}
    assert b"[key]" in collector.received
    assert b"sk-mistaken-key" not in collector.received


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("trouble", ["down", "hanging", "refusing"])
def test_a_collector_in_trouble_fails_no_run_and_is_reported_once(collect, protocol, trouble):
    collector = collect(protocol)
    collector.answering.clear()
    env = {
        "down": {OTLP + "ENDPOINT": f"https://127.0.0.1:{free_port()}"},
        "refusing": {OTLP + "CLIENT_CERTIFICATE": "", OTLP + "CLIENT_KEY": ""},
        # Longer than a test may take, so it is Concilio that gives up and not the exporter.
        "hanging": {OTLP + "TIMEOUT": "3600"},
    }[trouble]

    done = concilio(*ASK, env=env)

    assert json.loads(done.stdout)["status"] == "completed"
    assert done.stderr.count("Spans did not reach https://127.0.0.1") == 1
    assert not collector.spans


@pytest.mark.parametrize("off", [None, "OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none"])
def test_with_no_exporter_set_nothing_is_imported_or_sent(collector, monkeypatch, off):
    monkeypatch.setenv(*(off or f"{OTLP}ENDPOINT=").split("="))
    program = "import concilio, sys; concilio.ask('Which?', model='noop'); print(*sys.modules)"

    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    heavy = ("opentelemetry", "grpc", "google.protobuf", "prometheus", "concilio.telemetry.")
    assert [name for name in modules if name.startswith(heavy)] == ["concilio.telemetry.switch"]
    assert not collector.spans
