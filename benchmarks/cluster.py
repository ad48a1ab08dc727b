"""Servers and workers on Postgres and NATS, all on this machine: faults, scaling and a run's cost.

    python -m benchmarks.cluster [drill] [recovery] [scaling] [footprint] [depth]

Timeouts are the defaults, and Postgres waits for its disk at each commit.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from dataclasses import asdict
from hashlib import md5
from pathlib import Path

import yaml

from concilio.api.wiring import open_store
from concilio.journal.summary import Query
from tests.support.drill import CEREMONY, drill, examine, site
from tests.support.postgres import postgres_server, query
from tests.support.servers import eventually
from tests.support.workloads import BRIEF, DRONE, one_step

FINISHED_RUNS = """
INSERT INTO runs (id, epoch, ceremony, title, status, models, started, calls, summarised, published)
SELECT md5(n::text), 2, 'drone', 'A survey drone', 'completed', 'vllm:sim', n, 60, 200, 200
FROM generate_series(1, {runs}) n; ANALYZE runs
"""


def faults(folder):
    """300 runs of two deliberations, with two-second calls."""
    with site(folder, ("--latency-ms", 2000, "--tokens", 100), fsync="on") as place:
        found = asdict(drill(place, 300, slots=16))
    return found | {"taken_over": {k: _spread(v) for k, v in found["taken_over"].items()}}


def recovery(folder):
    """A worker is killed with 20 runs in hand, while another has room for them."""
    with site(folder, ("--latency-ms", 1000, "--tokens", 100), fsync="on") as place:
        server, doomed = place.server(), place.worker(50).started()
        ids = [server.start(CEREMONY, inputs={"case": f"Case {n}."}) for n in range(20)]
        eventually(lambda: len(place.held_by(doomed)) == 20)
        place.worker(50).started()
        doomed.kill()
        hit = {"killed": (time.time(), place.held_by(doomed))}
        eventually(lambda: place.completed() == 20, 300)
        return {"taken_over": _spread(examine(place, ids, hit).taken_over["killed"])}


def scaling(folder, slots=8, rounds=4):
    """Runs a minute, from the first call to the last end. Each worker gets as many to do."""
    rates, ceremony = {}, one_step(num_agents=3)
    for count in (1, 4):
        with site(folder, ("--latency-ms", 2000, "--tokens", 100), fsync="on") as place:
            server, runs = place.server(), count * slots * rounds
            for worker in [place.worker(slots) for _ in range(count)]:
                worker.started()
            began = time.time()
            for _ in range(runs):
                server.start(ceremony)
            _wait(place, runs)
            rates[count] = 60 * runs / (place.number("SELECT max(ended) FROM runs") - began)
    return {
        "runs a minute": {count: round(rate, 1) for count, rate in rates.items()},
        "ratio": round(rates[4] / rates[1], 2),
    }


def footprint(folder, runs=100):
    """What one drone ceremony, with 400-token replies, costs each part."""
    ceremony = yaml.safe_load(DRONE.read_text())
    with site(folder, ("--latency-ms", 1000, "--spread", 0.3), fsync="on") as place:
        server, worker = place.server(), place.worker(50).started()
        server.settled(server.start(ceremony, inputs=BRIEF))
        parts = {"server": server, "worker": worker, "postgres": place.postgres, "nats": place.nats}

        def totals():
            one = place.number
            return {
                "calls": one("SELECT sum(calls) FROM runs"),
                "events": place.events(),
                "texts": one("SELECT count(*) FROM texts"),
                "transactions that write": one("SELECT pg_current_xact_id()::text::bigint"),
                "kB of tables": one("SELECT pg_database_size(current_database())") / 1000,
                "kB of them texts": one("SELECT pg_total_relation_size('texts')") / 1000,
                "kB of log": float(one("SELECT pg_current_wal_lsn() - '0/0'")) / 1000,
                "messages": sum(
                    place.nats.state(f"CONCILIO_{name}").last_seq for name in ("WORK", "EVENTS")
                ),
                "kB of messages kept": place.nats.state("CONCILIO_EVENTS").bytes / 1000,
                "tokens in": (stats := place.model.stats())["prompt_tokens"],
                "tokens out": stats["output_tokens"],
                **{f"ms of CPU, {name}": _cpu(part.process.pid) for name, part in parts.items()},
            }

        before = totals()
        for _ in range(runs):
            server.start(ceremony, inputs=BRIEF)
        _wait(place, runs + 1)
        eventually(place.all_published)
        each = {name: round((now - before[name]) / runs, 1) for name, now in totals().items()}
        [(deflated,)] = place.rows("SELECT sum(length(deflated)) / 1000 FROM texts")
        return each | {
            "kB of deflated text": round(deflated / (runs + 1), 1),
            **{
                f"MB at most, {name}": _peak(parts[name].process.pid)
                for name in ("server", "worker")
            },
        }


def depth(folder, runs=1_000_000):
    """Milliseconds for what workers and servers ask all the time, with a day's runs stored."""
    asked = {
        "sweep": lambda store: store.unattended(16),
        "outbox": lambda store: store.outbox.take(8, 15),
        "queue length": lambda store: store.backlog(),
        "newest page": lambda store: store.summaries(Query()),
        "find by prefix": lambda store: store.find(md5(b"7").hexdigest()[:12]),
    }

    async def measure(url):
        store, times = open_store(url), {name: [] for name in asked}
        await store.backlog()
        query(url, FINISHED_RUNS.format(runs=runs))
        for name, ask in [*asked.items()] * 25:
            began = time.perf_counter()
            await ask(store)
            times[name].append(1000 * (time.perf_counter() - began))
        await store.close()
        return {f"ms, {name}": round(statistics.median(took), 1) for name, took in times.items()}

    with postgres_server() as server:
        return asyncio.run(measure(server.empty_database()))


def _wait(place, runs):
    """It looks seldom, so that looking adds little to what is measured."""
    while place.completed() < runs:
        time.sleep(2)


def _spread(seconds):
    if not seconds:
        return "no run was hit"
    return f"{len(seconds)} runs, median {statistics.median(seconds):.1f} s, most {max(seconds)} s"


def _cpu(pid):
    """Milliseconds, with those of its children, living or not."""
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return 1000 * ticks / os.sysconf("SC_CLK_TCK") + sum(map(_cpu, children))


def _peak(pid):
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(status["VmHWM"].split()[0]) // 1000


PARTS = {
    "drill": faults,
    "recovery": recovery,
    "scaling": scaling,
    "footprint": footprint,
    "depth": depth,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            result = PARTS[name](Path(folder))
        about = {"seconds": round(time.monotonic() - began), "load": round(os.getloadavg()[0], 1)}
        print(yaml.safe_dump({name: result | about}, sort_keys=False), flush=True)
