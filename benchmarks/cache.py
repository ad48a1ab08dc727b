"""The share of prompt tokens read from a server's cache, and a hundred briefs beside one."""

import argparse
import asyncio
import os
import random
import tempfile

from benchmarks.inputs import briefs
from concilio import Engine
from tests.support.servers import simulator
from tests.support.simllm import WORDS
from tests.support.workloads import BRIEF, DRONE, one_step


async def run(folder, env, model, ceremony, inputs, sources):
    env = {**env, "CONCILIO_SIGNING_KEY": f"{folder}/key"}
    async with Engine(model=model, store=f"{folder}/runs.db", env=env) as engine:
        record = await engine.run(ceremony, inputs, sources)
    assert record.status == "completed", record.reason
    return record


async def cached(folder, env, model, words):
    source = " ".join(random.Random(0).choices(WORDS, k=words))
    usage = (await run(folder, env, model, DRONE, BRIEF, {"survey": source})).usage
    print(
        f"{model}: {usage.cached_tokens / usage.input_tokens:.1%} of {usage.input_tokens:,} tokens"
    )


async def input_paid(folder, server, model, words):
    """What three seats that agree pay for their prompts, in plain answers to the same question."""
    source, paid = {"survey": " ".join(random.Random(1).choices(WORDS, k=words))}, []
    for seats in (1, 3):
        server.reset()
        await run(folder, server.env, model, one_step(num_agents=seats), {}, source)
        paid.append(server.calls())
    council = sum(
        call["prompt_tokens"] - 0.9 * call["cached_tokens"] + 0.25 * call["written_tokens"]
        for call in paid[1]
    )
    print(f"  three seats that agree pay {council / paid[0][0]['prompt_tokens']:.2f} plain prompts")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a local: model, in place of the simulator")
    parser.add_argument("--words", type=int, default=16_000, help="on the simulator, 20,000 tokens")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.model:
            await cached(folder, os.environ, options.model, options.words)
            return
        for model in ("vllm:sim", "openai:sim", "anthropic:sim"):
            with simulator("--latency-ms", 20, "--positions", "a") as server:
                await cached(folder, server.env, model, options.words)
                await input_paid(folder, server, model, options.words)
        for number in (1, 100):
            ceremony, sources = briefs(number)
            with simulator("--latency-ms", 1000) as server:
                await run(folder, server.env, "vllm:sim", ceremony, {}, sources)
                print(
                    f"{number} briefs and the join, at 1 s a call: {server.stats()['span_s']:.2f} s"
                )


if __name__ == "__main__":
    asyncio.run(main())
