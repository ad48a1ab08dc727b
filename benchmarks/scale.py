"""What ten times the size costs the engine in CPU and memory, with a model that takes no time."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

from concilio import Engine, Reply
from concilio.testing import objections, revision
from tests.support.workloads import one_step


class Instant:
    def __init__(self):
        self.calls = self.prompt_characters = 0

    async def ask(self, prompt, heard=None):
        self.calls += 1
        self.prompt_characters += sum(map(len, prompt.parts))
        text = f"{self.calls * 7919 % 1009:04} " + "word " * 300
        said = {
            "critique": objections(text),
            "revise": revision(text, "fixed"),
            "brief": {"answer": text, "sources": ["s"]},
            "join": {"answer": text, "sources": ["s"]},
        }.get(prompt.phase, text)
        if prompt.phase == "compare":
            said = {"winner": "AB"[prompt.subject.a < prompt.subject.b], "reason": "It is."}
        return Reply(said if isinstance(said, str) else json.dumps(said))


def steps(number, **config):
    config = {"prompt": "Decide.", "num_agents": 3, **config}
    return {"steps": [{"id": f"s{n}", "config": config} for n in range(number)]}


def briefs(number):
    listed = [{"id": f"b{n}", "question": f"Part {n}?", "sources": ["s"]} for n in range(number)]
    return {"steps": [one_step(briefs=listed)["steps"][0] | {"kind": "delegate"}]}


CASES = {
    "seats": (6, lambda n: (one_step(num_agents=n), {})),
    "steps": (20, lambda n: (steps(n), {})),
    "briefs": (100, lambda n: (briefs(n), {"s": "A fact."})),
    "kB of source": (1000, lambda n: (steps(4), {"s": os.urandom(n * 500).hex()})),
    "source files": (300, lambda n: (steps(4), {f"f{i}": f"File {i}." for i in range(n)})),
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
            tracemalloc.start()
            await engine.run(ceremony, sources=sources, model=Instant())
            return cpu, tracemalloc.get_traced_memory()[1] / 2**20, model.prompt_characters


def main():
    print("| Grown | CPU, s | Memory, MB | CPU | Memory | The prompts |\n|---|--:|--:|--:|--:|--:|")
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
