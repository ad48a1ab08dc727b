"""How quickly a large store answers, and how much room a run takes in it.

    python -m benchmarks.archive [RUNS]

The store holds copies of 20 simulated drone runs, each copy with its whole journal.
"""

import asyncio
import os
import random
import resource
import secrets
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from concilio import Archive, Engine
from concilio.journal.journal import Journal
from concilio.journal.stored import Batch
from concilio.journal.summary import index_of
from tests.audit.runs import bytes_in
from tests.support.command import COMMAND
from tests.support.servers import simulator
from tests.support.workloads import BRIEF, DRONE

ORIGINALS = 20
REPEATS = 7


async def originals(store: Path) -> list[str]:
    async with Engine(model="vllm:sim") as engine:
        runs = [(await engine.run(DRONE, BRIEF)).id]
        before = bytes_in(store)
        runs += [(await engine.run(DRONE, BRIEF)).id for _ in range(ORIGINALS - 1)]
        plain = (bytes_in(store) - before) / (ORIGINALS - 1)
        before, source = bytes_in(store), random.Random(0).randbytes(500_000).hex()
        record = await engine.run(DRONE, BRIEF, {"large": source})
        holding = sum(source in record.prompt_of(call) for call in record.calls)
    print(f"a drone run: {plain / 1000:.0f} KB")
    print(f"with a 1 MB source in {holding} prompts: {(bytes_in(store) - before) / 1000:.0f} KB")
    return runs


async def fill(runs: list[str], total: int) -> None:
    async with Archive() as archive:
        batches = []
        for run in runs:
            stored = await archive.stored(run)
            index = index_of(Journal.open(stored).record)
            batches.append(Batch(1, stored.bodies, stored.texts, index, last=True))
        for number in range(total - len(runs) - 1):
            batch, run = batches[number % len(batches)], secrets.token_hex(16)
            index = replace(batch.index, summary=batch.index.summary.model_copy(update={"id": run}))
            await archive.store.release(
                await archive.store.create(run, replace(batch, index=index))
            )


def timed(*arguments: str) -> None:
    walls, cpus = [], []
    for _ in range(REPEATS):
        began, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)
        walls.append(time.perf_counter() - began)
        cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu)
    print(
        f"{' '.join(arguments):32} median {median(walls):.2f} s, best {min(walls):.2f} s, "
        f"CPU {median(cpus):.2f} s, load {os.getloadavg()[0]:.1f}"
    )


def main(total: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "runs.db")
        os.environ.update(CONCILIO_STORE=str(store), CONCILIO_SIGNING_KEY=f"{folder}/key.pem")
        with simulator("--context", 10**6, "--noise", 0.1) as server:
            os.environ.update(server.env)
            runs = asyncio.run(originals(store))
        asyncio.run(fill(runs, total))
        print(f"{total:,} runs: {bytes_in(store) / 1e6:,.0f} MB")
        run = runs[0][:8]
        timed("list")
        timed("list", "--outcome", "no_quorum")
        timed("list", "absent")
        timed("show", run)
        timed("why", run)
        timed("verify", run)
        timed("export", run, "--format", "html")
        timed("stats")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
