"""`concilio batch` under the fault mix, killed half-way and started again, on the simulator."""

import argparse
import asyncio
import csv
import json
import os
import resource
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from concilio import Archive, Query
from tests.support.command import COMMAND
from tests.support.servers import simulator
from tests.support.workloads import FAULTS

CALLS_A_CASE = 12
CEREMONY = {
    "inputs": {"required": ["ticket"]},
    "steps": [{"id": "s", "config": {"prompt": "Urgent?", "num_agents": 3, "options": ["y", "n"]}}],
}


async def answered():
    """Each stored call that has a usable reply, and how many attempts its key has had."""
    found = {}
    async with Archive() as archive:
        for summary in await archive.runs(Query(limit=None)):
            calls = (await archive.record(summary.id)).calls
            tries = Counter(call.key for call in calls)
            found |= {(summary.id, c.key): tries[c.key] for c in calls if c.reply and not c.failure}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    size = parser.parse_args().cases
    faults = "--faults", FAULTS, "--positions", "aab", "--tokens", 100
    with tempfile.TemporaryDirectory() as folder, simulator(*faults) as server:
        os.chdir(folder)
        os.environ |= server.env | {"CONCILIO_STORE": "runs.db", "CONCILIO_SIGNING_KEY": "key"}
        Path("triage.yaml").write_text(json.dumps(CEREMONY))
        Path("cases.csv").write_text("ticket\n" + "".join(f"Ticket {n}\n" for n in range(size)))
        command = [*COMMAND, "batch", "triage.yaml", "cases.csv", "--output", "out.csv"]
        command += ["--model", "vllm:sim", "--at-once", "32"]
        began = time.monotonic()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as first:
            while first.poll() is None and server.stats()["calls"] < size * CALLS_A_CASE * 0.6:
                time.sleep(0.5)
            first.kill()
        before = asyncio.run(answered())
        subprocess.run(command, stderr=subprocess.DEVNULL)
        seconds, used = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        after = asyncio.run(answered())
        rows = csv.DictReader(Path("out.csv").open(encoding="utf-8-sig"))  # noqa: SIM115
        repeated = sum(after[call] > tries for call, tries in before.items())
        print(dict(Counter(row["status"] for row in rows)))
        print(f"{repeated} of the {len(before):,} calls stored before the kill were made again.")
        print(f"{len(after):,} calls in all, {used.ru_maxrss / 1000:.0f} MB, {seconds:.0f} s.")


if __name__ == "__main__":
    main()
