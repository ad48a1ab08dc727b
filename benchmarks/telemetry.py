"""What telemetry costs: CPU for each model call, and the wait at exit for a collector in trouble.

python -m benchmarks.telemetry
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

from tests.support.command import COMMAND
from tests.support.servers import free_port, simulator
from tests.support.workloads import BRIEF, DRONE

RUNS = 40
REPEATS = 5


async def drive(watched: bool) -> None:
    """Prints this process's CPU for each call, the exporter's threads and the flush included."""
    from concilio import Engine
    from concilio.telemetry.metrics import Metrics

    async with Engine(model="vllm:sim", watchers=[Metrics()] if watched else []) as engine:
        await engine.run(DRONE, BRIEF)
        await asyncio.sleep(0.5)
        ceremony, began = engine.load(DRONE), time.process_time()
        records = await asyncio.gather(*(engine.run(ceremony, BRIEF) for _ in range(RUNS)))
    assert all(record.status == "completed" for record in records)
    print((time.process_time() - began) * 1000 / sum(record.usage.calls for record in records))


def cpu(plain: dict[str, str], collector) -> None:
    from tests.telemetry.collector import CAPTURE

    watched = {"WATCHED": "1", "CONCILIO_LOG_LEVEL": "info"}
    cases = {
        "none": {},
        "metrics and logs": watched,
        "traces": collector.env,
        "metrics, logs and traces with text": watched | collector.env | {CAPTURE: "true"},
    }
    figures: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(REPEATS):
        for name, env in cases.items():
            collector.clear()
            command = [sys.executable, "-m", "benchmarks.telemetry", "drive"]
            done = subprocess.run(command, env=plain | env, capture_output=True, check=True)
            figures[name].append(float(done.stdout))
            sent = RUNS + 1 if env.keys() >= collector.env.keys() else 0
            assert len(collector.named("run_ceremony")) == sent
    for name, each in figures.items():
        print(f"{name:36} {median(each):.2f} ms a call ({min(each):.2f} to {max(each):.2f})")


def exits(plain: dict[str, str], collector) -> None:
    def seconds(env: dict[str, str]) -> float:
        command = [*COMMAND, "ask", "Which?", "--model", "vllm:sim", "--json"]
        done = subprocess.run(command, env=plain | env, capture_output=True, check=True)
        return time.time() - datetime.fromisoformat(json.loads(done.stdout)["ended"]).timestamp()

    def report(name: str, env: dict[str, str]) -> None:
        each = [seconds(env) for _ in range(REPEATS)]
        print(f"{name:36} {median(each):.1f} s from the run's end to exit (most: {max(each):.1f})")

    down = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"https://127.0.0.1:{free_port()}"}
    report("no collector", {})
    report("a collector that answers", collector.env)
    report("one that is down", collector.env | down)
    collector.answering.clear()
    report("one that never answers", collector.env)


def main() -> None:
    from tests.telemetry.collector import Certificates, receiving

    with (
        tempfile.TemporaryDirectory() as folder,
        simulator() as sim,
        receiving(Certificates(Path(folder))) as collector,
    ):
        own = {"CONCILIO_STORE": f"{folder}/runs.db", "CONCILIO_SIGNING_KEY": f"{folder}/key.pem"}
        plain = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "CONCILIO_"))}
        cpu(plain | own | sim.env, collector)
        exits(plain | own | sim.env, collector)
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["drive"]:
        asyncio.run(drive("WATCHED" in os.environ))
    else:
        main()
