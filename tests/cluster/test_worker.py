"""Workers as real processes, with a real NATS. Where the database matters, it is Postgres."""

import signal

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tests.support.command import concilio
from tests.support.servers import eventually, free_port
from tests.support.workloads import gated, one_step

ALONE = one_step(num_agents=1, judge=False)
NEVER = 600_000
CRASH = """
import os

def crash(text):
    os._exit(9)
"""


def test_any_replica_follows_approves_and_cancels_a_run_that_holds_no_worker(
    shared_store, bus, worker, server
):
    worker("--runs", 1)
    here, there = server(), server()

    runs = [here.start(gated()) for _ in range(3)]
    assert [there.settled(run)["status"] for run in runs] == ["waiting"] * 3
    eventually(lambda: bus.state("CONCILIO_WORK").messages == 0)

    there.http.post(f"/v1/runs/{runs[0]}/approve", json={"reason": "Fine."}).raise_for_status()
    there.http.post(f"/v1/runs/{runs[1]}/cancel", json={}).raise_for_status()
    concilio("approve", runs[2], "--reason", "From a terminal, which tells NATS nothing.")

    assert "completed" in here.http.get(f"/v1/runs/{runs[0]}/events").text
    assert [here.settled(run)["status"] for run in runs] == ["completed", "cancelled", "completed"]


def test_a_run_accepted_by_a_server_that_then_dies_unheard_is_not_lost(
    shared_store, bus, worker, server, reaches
):
    doomed = server()
    bus.stop()
    run = doomed.start(ALONE)
    assert doomed.http.get("/readyz").status_code == 200
    assert doomed.record(run)["usage"]["calls"] == 0
    doomed.process.kill()
    bus.start()
    assert bus.state("CONCILIO_WORK").messages == 0

    worker()

    reaches(run, "completed")


def test_a_call_that_outlasts_the_acknowledgement_time_is_made_once(
    shared_store, bus, sim, worker, store_only, reaches
):
    model = sim("--latency-ms", 9000)
    slack = {"CONCILIO_NATS_ACK_WAIT": "4", "CONCILIO_STORE": shared_store}
    for started in [worker(env=slack), worker(env=slack)]:
        started.started()

    record = reaches(store_only(ALONE, model="vllm:sim"), "completed")

    assert len(model.calls()) == len(record.calls) == 1


def test_sigterm_hands_runs_back_without_waiting_for_any_timeout(
    shared_store, bus, sim, worker, store_only, reaches, monkeypatch
):
    monkeypatch.setenv("CONCILIO_NATS_ACK_WAIT", "3600")
    monkeypatch.setenv("CONCILIO_STORE", f"{shared_store}?lease=3600")
    stuck = sim("--latency-ms", NEVER)
    runs = [store_only(ALONE, model="vllm:sim") for _ in range(3)]
    leaving = worker()
    eventually(lambda: len(stuck.calls()) == 3)
    sim()
    worker().started()

    leaving.process.send_signal(signal.SIGTERM)

    assert leaving.process.wait() == 0
    assert leaving.entries("worker stopped")[0]["handed_back"] == 3
    for run in runs:
        stops = [stop.status for stop in reaches(run, "completed").stops]
        assert stops == ["interrupted", "completed"]


def test_a_cancelled_run_frees_its_worker_in_the_middle_of_a_call(
    shared_store, bus, sim, worker, store_only, reaches, archive
):
    stuck = sim("--latency-ms", NEVER)
    first, second = store_only(ALONE, model="vllm:sim"), store_only(ALONE)
    worker("--runs", 1)
    eventually(stuck.calls)
    assert archive(lambda engine: engine.record(second)).calls == []

    archive(lambda engine: engine.cancel(first))

    reaches(second, "completed")
    eventually(lambda: bus.state("CONCILIO_WORK").messages == 0)


def test_a_run_that_keeps_killing_its_worker_is_failed_and_its_neighbours_are_not(
    bus, sim, home, tmp_path, monkeypatch, worker, store_only, archive
):
    package = tmp_path / "crashing-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: crashing\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[concilio.validators]\ncrash = crashing:crash\n")
    (tmp_path / "crashing.py").write_text(CRASH)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    sim("--latency-ms", 1000)
    neighbours = [store_only(ALONE, model="vllm:sim") for _ in range(2)]
    poison = store_only(one_step(num_agents=1, judge=False, validators=["crash"]))
    workers = [worker()]

    def all_ended():
        if workers[-1].process.poll() is not None:
            workers.append(worker())
        return not archive(lambda engine: engine.store.backlog()).queued and all(
            summary.status in ("completed", "failed") for summary in archive(lambda e: e.runs())
        )

    eventually(all_ended, 240)

    record = archive(lambda engine: engine.record(poison))
    assert record.status == "failed"
    assert "its worker died 4 times in a row" in record.reason
    assert {archive(lambda e, run=run: e.record(run)).status for run in neighbours} == {"completed"}
    eventually(lambda: bus.events(poison)[-1:] and bus.events(poison)[-1][0] == "ceremony.failed")


def test_a_run_that_no_worker_is_set_up_for_fails_with_the_reason(
    bus, sim, worker, store_only, reaches
):
    worker().started()
    sim()

    record = reaches(store_only(ALONE, model="vllm:sim"), "failed")

    assert "no worker could drive it" in record.reason
    assert "VLLM_BASE_URL" in record.reason


def test_a_nats_that_lost_everything_is_refilled_from_the_store(
    shared_store, bus, worker, store_only, reaches
):
    port = free_port()
    running = worker("--port", port).started()

    def get(path):
        return httpx2.get(f"http://127.0.0.1:{port}{path}", trust_env=False)

    bus.stop()
    bus.forget()
    run = store_only(ALONE)
    eventually(lambda: get("/readyz").json() == {"store": True, "nats": False})
    assert (get("/readyz").status_code, get("/healthz").status_code) == (503, 200)
    errors = 'concilio_nats_publish_errors_total{subject_kind="work"} 0.0'
    eventually(lambda: errors not in get("/metrics").text)
    assert "concilio_runs_queued 1.0" in get("/metrics").text

    bus.start()

    reaches(run, "completed")
    eventually(lambda: len(bus.events(run)) == 3)
    assert get("/readyz").status_code == 200
    assert len(running.entries("taking runs is held up")) == 1
    samples = {
        (sample.name.removeprefix("concilio_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(get("/metrics").text)
        for sample in family.samples
    }
    assert samples["nats_publish_duration_seconds_count", "ceremony.started"] == 1
    assert (samples["postgres_pool_size",], samples["runs_queued",]) == (10, 0)


def test_messages_for_unknown_runs_are_dropped_with_a_warning(bus, worker):
    lost = worker().started()

    bus.publish("concilio.work." + "0" * 32, b"")
    bus.publish("concilio.work.last", b"")

    eventually(lambda: bus.state("CONCILIO_WORK").messages == 0)
    assert "another CONCILIO_STORE" in lost.log()


def test_a_worker_with_no_bus_says_what_to_set():
    assert "CONCILIO_NATS_URL is not set" in concilio("worker", status=2).stderr
