"""Debian's Prometheus and its promtool, against running engines."""

import asyncio
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import yaml
from prometheus_client import start_http_server

from concilio import Engine
from concilio.telemetry.metrics import JUDGING, Metrics
from concilio.testing import Scripted, failure, prefers
from tests.support.servers import ROOT, eventually, program
from tests.support.serving import serving
from tests.support.workloads import BRIEF, DRONE, gated
from tests.telemetry.councils import blocked, seats
from tests.telemetry.scrapes import FILES, prometheus

ALERT_TESTS = Path(__file__).with_name("alerts_test.yaml")
GRAFANA = {"$namespace": ".*", "$__rate_interval": "5m", "$__interval": "5m", "$__range": "1h"}


@pytest.fixture
def priced(home):
    (home / "concilio.toml").write_text("[endpoints.vllm.prices.sim]\ninput = 1\noutput = 2\n")


def promtool(*arguments, stdin=None):
    command = [program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_what_prometheus_scrapes_from_a_server_equals_the_records(sim, priced, tmp_path):
    sim("--faults", "500=0.05,empty=0.05")
    drone = yaml.safe_load(DRONE.read_text())
    with (
        serving(env={"CONCILIO_MODEL": "vllm:sim"}) as served,
        prometheus(tmp_path, served.url) as p,
    ):
        runs = [served.start(drone, inputs=BRIEF) for _ in range(2)] + [served.start(gated())]
        records = [served.settled(run) for run in runs]
        eventually(lambda: p.query("sum(concilio_runs_running)") == {"": 0})
        p.scrape()
        promtool("check", "metrics", stdin=served.http.get("/metrics").text)

        def counted(name, by=""):
            return p.query(f"sum by ({by}) (concilio_{name}) > 0")

        steps = [step for record in records for step in record["steps"]]
        calls = [call for record in records for call in record["calls"]]
        judging = [call for call in calls if call["phase"] in JUDGING]
        objections = [o for step in steps for each in step["proposals"] for o in each["objections"]]
        assert counted("ceremony_completed_total", "outcome") == {"completed": 2}
        assert counted("runs_waiting") == {"": 1}
        assert counted("ceremony_step_total", "step") == Counter(step["id"] for step in steps)
        assert counted("deliberation_completed_total", "outcome") == Counter(
            step["outcome"] for step in steps
        )
        assert counted("deliberation_objections_total", "answer") == Counter(
            objection["answer"] for objection in objections
        )
        assert counted("provider_request_duration_seconds_count") == {"": len(calls)}
        assert counted("judge_latency_seconds_count") == {"": len(judging)}
        assert counted("judge_score_count") == {"": sum(len(s["comparisons"]) for s in steps)}
        assert counted("provider_errors_total")
        for who, made in (("provider", calls), ("judge", judging)):
            assert counted(f"{who}_errors_total", "error_kind") == Counter(
                call["failure"]["kind"] for call in made if call["failure"]
            )
            assert counted(f"{who}_tokens_total", "token_type") == {
                "prompt": sum(call["tokens"]["input"] for call in made if call["tokens"]),
                "completion": sum(call["tokens"]["output"] for call in made if call["tokens"]),
            }
        cost = sum(record["usage"]["cost"] for record in records)
        assert counted("provider_cost_usd_total") == {"": pytest.approx(cost)}


def queries():
    """Each of the dashboard's, as Grafana would send it, and each in the manual."""
    for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]:
        for target in panel.get("targets", []):
            if "expr" in target:
                yield re.sub(r"\$\w+", lambda name: GRAFANA[name[0]], target["expr"])
    manual = (ROOT / "docs" / "telemetry.md").read_text("utf-8")
    for block in re.findall(r"```promql\n(.*?)```", manual, re.DOTALL):
        yield from block.split("\n\n")


async def a_bit_of_everything(engine, metrics):
    await engine.run(DRONE, BRIEF, model="vllm:sim")
    await engine.run(blocked(), model="noop")
    await engine.run(blocked(), model=Scripted(failure("refused")))
    judge = Scripted(name="judge", compare=failure("refused"))
    for each in (judge, prefers("LiPo")):
        await engine.deliberate("Choose.", council=seats("Use LiPo.", "Use cells."), judge=each)
    # A worker feeds these; the cluster's tests show that it does.
    metrics.pool_size.set(10)
    metrics.nats_publish_seconds.labels("work").observe(0.01)
    metrics.nats_publish_errors.labels("work").inc()


async def test_every_query_of_the_dashboard_and_the_manual_finds_data(sim, priced, tmp_path):
    sim()
    metrics = Metrics()
    server, _ = start_http_server(0, "127.0.0.1", metrics)
    try:
        with prometheus(tmp_path, f"http://127.0.0.1:{server.server_port}") as p:
            async with Engine(watchers=[metrics]) as engine:
                for _ in range(2):
                    await a_bit_of_everything(engine, metrics)
                    await asyncio.to_thread(p.scrape)
            results = {query: p.query(query).values() for query in queries()}
            rules = [rule for group in p.api("rules")["groups"] for rule in group["rules"]]
            names = set(p.api("label/__name__/values"))
    finally:
        server.shutdown()
        server.server_close()

    assert len(results) > 30
    assert [query for query, values in results.items() if not any(v >= 0 for v in values)] == []
    assert [rule["name"] for rule in rules if rule["health"] == "err"] == []
    assert {name for rule in rules for name in re.findall(r"concilio_\w+", rule["query"])} <= names


def test_every_alert_fires_when_it_should_and_only_then():
    groups = yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"]
    cases = [
        c
        for test in yaml.safe_load(ALERT_TESTS.read_text())["tests"]
        for c in test["alert_rule_test"]
    ]
    fired = {case["alertname"] for case in cases if case.get("exp_alerts")}
    assert fired == {rule["alert"] for group in groups for rule in group["rules"]}

    promtool("test", "rules", ALERT_TESTS)
