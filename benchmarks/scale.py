"""What ten times the size costs in CPU, memory and export, with a model that takes no time."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
import tracemalloc

from benchmarks.bytecode import compile_package
from benchmarks.inputs import Instant, briefs, prose, states, steps
from concilio import Engine
from concilio.audit.exports import export

CASES = {
    "seats": (6, lambda n: (steps(1, num_agents=n), {})),
    "steps": (20, lambda n: (steps(n), {})),
    "steps side by side": (90, lambda n: (steps(n, see_prior=False), {})),
    "states, each with a guard": (90, lambda n: (states(n, see_prior=False), {})),
    "briefs, each with its file": (100, lambda n: briefs(n, files=n)),
    "briefs that quote one 1 MB file": (20, lambda n: briefs(n, words=150_000)),
    "kB of source": (1000, lambda n: (steps(4), {"s": prose(n * 150)})),
    "source files": (300, lambda n: (steps(4), {f"f{i}": prose(50, i) for i in range(n)})),
}


async def measure(case, size):
    ceremony, sources = CASES[case][1](size)
    with tempfile.TemporaryDirectory() as folder:
        async with Engine(
            store=f"{folder}/runs.db", env={"CONCILIO_SIGNING_KEY": f"{folder}/key"}
        ) as engine:
            await engine.run(steps(1), model=Instant())
            began = time.process_time()
            record = await engine.run(ceremony, sources=sources, model=(model := Instant()))
            cpu = time.process_time() - began
            assert record.status == "completed", record.reason
            exported = len(export(await engine.stored(record.id), "json"))
            tracemalloc.start()
            await engine.run(ceremony, sources=sources, model=Instant())
            memory = tracemalloc.get_traced_memory()[1] / 2**20
            return cpu, memory, exported, model.prompt_characters


def main():
    compile_package()
    print("| Grown | CPU, s | Memory, MB | CPU | Memory | The JSON export | The prompts |")
    print(f"|---|{'--:|' * 6}")
    for case, (size, _) in CASES.items():
        command = [sys.executable, "-m", "benchmarks.scale", case]
        small, large = (
            json.loads(subprocess.check_output([*command, str(n)])) for n in (size, size * 10)
        )
        ratios = " | ".join(
            f"×{after / before:.1f}" for before, after in zip(small, large, strict=True)
        )
        amounts = f"{small[0]:.2f} to {large[0]:.2f} | {small[1]:.1f} to {large[1]:.1f}"
        print(f"| {size:,} to {size * 10:,} {case} | {amounts} | {ratios} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:  # One measurement, in a process of its own.
        print(json.dumps(asyncio.run(measure(sys.argv[1], int(sys.argv[2])))))
    else:
        main()
