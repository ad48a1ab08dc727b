"""Whether the first prompt holds the passage that answers, and how searching grows with the text.

The questions are about this repository's `src`, and are model-labelled. Each has words from the
passage that answers it.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from concilio import Engine
from tests.support.servers import ROOT, simulator

CONTEXT = 16_000
QUESTIONS = {
    "How many times is a rate-limited call tried?": '"rate_limited": 12',
    "What is the default spending ceiling for a run?": "budget: float = Field(default=10.0",
    "How long does a browser session last?": "SESSION_SECONDS = 12 * 3600",
    "Which variables are withheld from a program used as a model?": "withheld = self._settings",
    "When does a request bypass the proxy?": "(secret and not encrypted)",
    "How is a tie between two proposals broken?": "then a salted hash",
    "What stops an export from overwriting the database?": "which would be destroyed",
    "How does SQLite know that a run's driver is still alive?": "def _is_alive",
    "Which webhook status codes count as a definite refusal?": "not in (408, 409)",
    "How is a run's id derived from an idempotency key?": '"concilio run", caller, key',
    "What happens to a NATS trigger that is not valid?": "_dead_letter(delivery, str(error))",
    "How long may a silent call go before it counts as stalled?": "STALL_FLOOR = 30.0",
    "Which folders count as installed packages?": 'INSTALLED = ("node_modules"',
    "What is the largest number of seats in a council?": "MAX_SEATS = 64",
    "How is the hash of a stored text salted?": "digest(salt + text.encode())",
    "Can a run that has not finished be redacted?": "is not finished and may go on",
    "Which exit status does a waiting run give?": '"waiting": 3',
    "How does the server get an Azure token without an API key?": "DefaultAzureCredential()",
    "What perspective does the sceptic take?": "Doubt the assumptions",
    "Which quantisation is preferred when a repository has several GGUF files?": "QUANTISATIONS =",
}


def engine_in(folder, server):
    (config := Path(folder, "concilio.toml")).write_text(f"[endpoints.vllm]\ncontext = {CONTEXT}")
    env = server | {"CONCILIO_SIGNING_KEY": f"{folder}/key"}
    return Engine(model="vllm:sim", store=f"{folder}/runs.db", config=config, env=env)


async def recall(folder, server):
    found = 0
    async with engine_in(folder, server) as engine:
        for question, words in QUESTIONS.items():
            record = await engine.ask(question, seats=1, sources=[ROOT / "src"])
            assert any(words in source.text for source in record.sources), f"gone: {words}"
            found += (hit := words in record.prompt_of(record.calls[0]))
            print("found " if hit else "MISSED", question)
    print(f"{found} of {len(QUESTIONS)} reach the first prompt")


async def one_size(folder, server, megabytes):
    """In a process of its own, so that its peak of memory is its own."""
    async with engine_in(folder, server) as engine:
        await engine.ask("Warm up?", sources={"text": "some words " * 10_000})
        cpu, memory = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        record = await engine.ask("What is w7 w1200?", sources=[f"{folder}/{megabytes}.txt"])
    assert record.status == "completed", record.reason
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory) / 1024
    print(json.dumps([time.process_time() - cpu, memory, record.usage.input_tokens]))


def growth(folder, server):
    rng, words = random.Random(0), [f"w{n}" for n in range(50_000)]
    weights, figures = [1 / n for n in range(1, len(words) + 1)], []
    for megabytes in (3, 30):
        text = " ".join(rng.choices(words, weights, k=megabytes * 230_000))[: megabytes * 10**6]
        Path(folder, f"{megabytes}.txt").write_text(text.replace(" w3 ", ".\n"))
        command = [sys.executable, "-m", __spec__.name, "--one", folder, str(megabytes)]
        figures.append(json.loads(subprocess.check_output(command, env=os.environ | server)))
    for name, small, large in zip(("CPU, s", "Memory, MB", "Prompt tokens"), *figures, strict=True):
        print(f"{name}: {small:,.1f} to {large:,.1f}, ×{large / small:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=["recall", "growth"])
    options = parser.parse_args()
    if options.one:
        return asyncio.run(one_size(options.one[0], dict(os.environ), options.one[1]))
    with tempfile.TemporaryDirectory() as folder, simulator("--context", CONTEXT) as server:
        if options.only != "growth":
            asyncio.run(recall(folder, server.env))
        return None if options.only == "recall" else growth(folder, server.env)


if __name__ == "__main__":
    main()
