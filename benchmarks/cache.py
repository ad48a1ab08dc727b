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
from tests.support.workloads import BRIEF, DRONE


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


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a local: model, in place of the simulator")
    parser.add_argument("--words", type=int, default=16_000, help="on the simulator, 20,000 tokens")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.model:
            await cached(folder, os.environ, options.model, options.words)
            return
        for model in ("vllm:sim", "anthropic:sim"):
            with simulator("--latency-ms", 20) as server:
                await cached(folder, server.env, model, options.words)
        for number in (1, 100):
            ceremony, sources = briefs(number)
            with simulator("--latency-ms", 1000) as server:
                await run(folder, server.env, "vllm:sim", ceremony, {}, sources)
                print(
                    f"{number} briefs and the join, at 1 s a call: {server.stats()['span_s']:.2f} s"
                )


if __name__ == "__main__":
    asyncio.run(main())
