"""One `concilio serve` under load: memory, the time of reads, and a kill half-way.

python -m benchmarks.server [--runs 500] [--workload drone|ask] [--no-kill]

It needs Linux, for the process's peak memory.
"""

import argparse
import asyncio
import os
import random
import re
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median, quantiles

import aiohttp

from concilio.api.archive import Archive
from concilio.journal.summary import Query
from tests.support.servers import simulator
from tests.support.serving import serving
from tests.support.workloads import BRIEF, DRONE, one_step

WORKLOADS = {
    "drone": ({"ceremony": DRONE.read_text(), "inputs": BRIEF}, 60),
    "ask": ({"ceremony": one_step(num_agents=3)}, 15),
}
"""A request's body, and the calls that its run makes."""
READS_A_SECOND = 20
SUBMITTERS = 16


class Load:
    def __init__(self, http):
        self.http, self.runs = http, []
        self.reads = {"record": [], "list": []}
        self.most_at_once = 0

    async def submit(self, body, number):
        async def submitter():
            for _ in turns:
                async with self.http.post("/v1/runs", json=body) as response:
                    self.runs.append((await response.json())["id"])

        turns = iter(range(number))
        await asyncio.gather(*(submitter() for _ in range(SUBMITTERS)))

    async def read_steadily(self):
        """At a fixed rate, however slow the answers: a stall then counts for every read in it."""
        rng, due = random.Random(0), time.monotonic()
        async with asyncio.TaskGroup() as reads:
            while True:
                await asyncio.sleep((due := due + 1 / READS_A_SECOND) - time.monotonic())
                if self.runs and rng.random() < 0.75:
                    reads.create_task(self.read("record", f"/v1/runs/{rng.choice(self.runs)}"))
                else:
                    reads.create_task(self.read("list", "/v1/runs"))

    async def read(self, kind, path):
        began = time.monotonic()
        async with self.http.get(path) as response:
            await response.read()
        self.reads[kind].append((time.monotonic() - began) * 1000)

    async def until(self, enough):
        while True:
            async with self.http.get("/metrics") as response:
                text = await response.text()
            self.most_at_once = max(self.most_at_once, total(text, "runs_running"))
            answered = total(text, "provider_request_duration_seconds_count")
            if enough(await self.has("interrupted") or await self.has("running"), answered):
                return
            await asyncio.sleep(1)

    async def has(self, status):
        async with self.http.get(f"/v1/runs?status={status}&limit=1") as response:
            return bool((await response.json())["runs"])


def total(exposition, name):
    samples = re.findall(rf"^concilio_{name}(?:{{.*}})? (\S+)$", exposition, re.MULTILINE)
    return int(sum(map(float, samples)))


async def phase(server, title, body, number, enough):
    began = time.monotonic()
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        server.url, raise_for_status=True, connector=connector
    ) as http:
        load = Load(http)
        async with http.get("/v1/runs?limit=500") as response:
            load.runs = [run["id"] for run in (await response.json())["runs"]]
        reading = asyncio.create_task(load.read_steadily())
        await load.submit(body, number)
        submitted = time.monotonic() - began
        await load.until(enough)
        assert not reading.done(), reading.exception()
        reading.cancel()
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6
    stat = Path(f"/proc/{server.process.pid}/stat").read_text().split()
    cpu = (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")
    print(
        f"{title}: {time.monotonic() - began:.0f} s ({submitted:.1f} s to submit, {cpu:.0f} s of "
        f"CPU), {load.most_at_once} runs at once, peak {peak:.0f} MB, load {os.getloadavg()[0]:.1f}"
    )
    for kind, times in {**load.reads, "all": [*load.reads["record"], *load.reads["list"]]}.items():
        p99 = quantiles(times, n=100, method="inclusive")[-1]
        print(
            f"  {len(times):5} reads, {kind:6}: median {median(times):.0f} ms, "
            f"99th percentile {p99:.0f} ms, longest {max(times):.0f} ms"
        )


async def outcome(store, runs):
    async with Archive(store) as archive:
        found = await archive.runs(Query(limit=None))
        repeated = calls = 0
        for summary in found:
            record = await archive.record(summary.id)
            answered = Counter(call.key for call in record.calls if call.reply is not None)
            calls, repeated = calls + len(answered), repeated + answered.total() - len(answered)
    statuses = Counter(summary.status for summary in found)
    print(f"  {dict(statuses)}; {calls:,} calls answered, {repeated} of them more than once")
    assert statuses == {"completed": runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--workload", choices=WORKLOADS, default="drone")
    parser.add_argument("--no-kill", action="store_true", help="leave the server undisturbed")
    options = parser.parse_args()
    (body, calls), runs = WORKLOADS[options.workload], options.runs

    def finished(unfinished, _answered):
        return not unfinished

    def half_way(_unfinished, answered):
        return answered > runs * calls / 2

    with tempfile.TemporaryDirectory() as folder, simulator("--latency-ms", 1000) as sim:
        (config := Path(folder, "concilio.toml")).touch()
        env = sim.env | {
            "CONCILIO_STORE": f"{folder}/runs.db",
            "CONCILIO_SIGNING_KEY": f"{folder}/key.pem",
            "CONCILIO_CONFIG": str(config),
            "CONCILIO_MAX_RUNNING": str(runs),
            "CONCILIO_REPLACE_MODELS": "vllm:sim",
        }
        if options.no_kill:
            with serving(env=env) as server:
                asyncio.run(phase(server, "Undisturbed", body, runs, finished))
        else:
            with serving(env=env) as server:
                asyncio.run(phase(server, "Until SIGKILL", body, runs, half_way))
                server.process.kill()
            with serving(env=env) as server:
                asyncio.run(phase(server, "Restarted", body, 0, finished))
        asyncio.run(outcome(env["CONCILIO_STORE"], runs))


if __name__ == "__main__":
    main()
