"""Runs one contender in a process of its own, and prints what it took: NAME URL FOLDER RUNS."""

import asyncio
import json
import re
import sys
import time
from importlib import import_module
from pathlib import Path


async def main(name, url, folder, runs):
    async with import_module(f"benchmarks.peers.{name}").runner(url, Path(folder)) as run:
        if runs > 1:
            await run()  # What is imported or built on first use is start-up, not a call's cost.
        cpu = time.process_time()
        await asyncio.gather(*(run() for _ in range(runs)))
        cpu = time.process_time() - cpu
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(json.dumps({"cpu": cpu, "peak_mb": int(peak) / 1024}))


asyncio.run(main(*sys.argv[1:4], int(sys.argv[4])))
