"""How often a `clear` winner is the simulator's planted best, under a biased and noisy judge."""

import asyncio
import tempfile
from collections import Counter

from concilio import Engine
from tests.support.servers import simulator
from tests.support.workloads import one_step, quality

JUDGE = ["--bias", 0.1, "--noise", 0.05, "--tokens", 12, "--reason-tokens", 4]
CASES = [
    ("vllm:sim", 3, 400),
    ("vllm:sim", 16, 100),
    ("anthropic:sim", 3, 400),
    ("anthropic:sim", 16, 100),
]


async def main():
    print("| Model | Seats | Steps | `clear` | Of those, the best | Most comparisons |")
    print(f"|---|{'--:|' * 5}")
    for model, seats, runs in CASES:
        with tempfile.TemporaryDirectory() as folder, simulator(*JUDGE) as server:
            env = server.env | {"CONCILIO_SIGNING_KEY": f"{folder}/key"}
            async with Engine(model=model, store=f"{folder}/runs.db", env=env) as engine:
                ceremony = one_step(num_agents=seats, rounds=0)
                records = await asyncio.gather(*(engine.run(ceremony) for _ in range(runs)))
        steps = [record.steps[0] for record in records]
        best = Counter(
            quality(step.text) == max(quality(proposal.text) for proposal in step.proposals)
            for step in steps
            if step.outcome == "clear"
        )
        most = max(len(step.comparisons) for step in steps)
        print(f"| `{model}` | {seats} | {runs} | {best.total()} | {best[True]} | {most} |")


if __name__ == "__main__":
    asyncio.run(main())
