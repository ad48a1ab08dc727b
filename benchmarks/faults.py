"""The drone ceremony under faults and crashes, on default settings, against the simulator."""

import argparse
import asyncio
import os
import random
import tempfile
import time

from concilio import Engine
from tests.support.crashes import kill_and_resume
from tests.support.servers import simulator
from tests.support.workloads import BRIEF, DRONE, FAULTS, damaged

CALLS = 60
CONDITIONS = {
    "The faults alone": ([], "vllm:sim", False),
    "With `--limit 4`": (["--limit", 4, "--latency-ms", 10], "vllm:sim", False),
    "With `--slots 1`": (["--slots", 1, "--latency-ms", 2], "vllm:sim", False),
    "With 1% of calls stalled": (["--faults", f"{FAULTS},stall=0.01"], "vllm:sim", False),
    "Streamed": ([], "vllm:sim", True),
    "Streamed, Anthropic's protocol": ([], "anthropic:sim", True),
}


async def under_faults(runs, options, model, stream):
    with simulator("--faults", FAULTS, *options) as server:
        async with Engine(model=model, stream=stream, env=os.environ | server.env) as engine:
            records = await asyncio.gather(*(engine.run(DRONE, BRIEF) for _ in range(runs)))
        served = server.calls()
    finished = sum(record.status == "completed" for record in records)
    gaps = sum(len(step.gaps) for record in records for step in record.steps)
    extra = len(served) / (runs * CALLS) - 1
    return f"{finished} of {runs} | {len(damaged(records, served))} | {gaps} | {extra:.1%}"


def killed(times):
    rng = random.Random(0)
    with simulator("--latency-ms", 40, "--decode-ms", 0.1, "--spread", 0.35) as server:
        crashes = [
            kill_and_resume(server, rng.randint(1, 54), rng.random() / 25) for _ in range(times)
        ]
    print(
        f"Killed {times} times: {sum(c.status_after_the_kill == 'interrupted' for c in crashes)} "
        f"showed as interrupted, {sum(c.final_status == 'completed' for c in crashes)} completed, "
        f"{sum(c.repeated for c in crashes)} of {sum(c.stored for c in crashes)} "
        "stored calls repeated."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--kills", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {
            "CONCILIO_STORE": f"{folder}/runs.db",
            "CONCILIO_SIGNING_KEY": f"{folder}/key",
        }
        print("| | Finished | Damaged texts | Calls given up | More calls | Seconds |")
        print(f"|---|{'--:|' * 5}")
        for name, condition in CONDITIONS.items() if options.runs else ():
            began = time.monotonic()
            figures = asyncio.run(under_faults(options.runs, *condition))
            print(f"| {name} | {figures} | {time.monotonic() - began:.0f} |", flush=True)
        killed(options.kills)


if __name__ == "__main__":
    main()
