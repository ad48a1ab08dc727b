"""What `--fast` saves in time on the drone ceremony, and costs in right answers, on a real model.

The questions are written for this project and model-labelled. An answer is right if it holds the
expected word, which is a blunt test but needs no judge.
"""

import argparse
import asyncio
import re
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from statistics import fmean

import yaml

from benchmarks.peers.workload import ceremony
from concilio import Engine
from concilio.journal.confidence import wilson
from concilio.prompts.deliberation import shortened
from concilio.prompts.prompt import Prompt
from tests.support.workloads import BRIEF, DRONE

QUESTIONS = {
    "Six licences cost $45 each. What is the total?": "270",
    "Which port does HTTPS use by default?": "443",
    "Which HTTP status code says that a page was not found?": "404",
    "A team of 4 gets 3 new members and loses 1. How many are there now?": "6|six",
    "How many minutes are in two and a half hours?": "150",
    "Which SQL keyword sorts the rows of a result?": "order by",
    "What is 15% of 200?": "30",
    "Which protocol turns domain names into IP addresses?": "dns",
    "How many bits are in four bytes?": "32",
    "A disk holds 500 GB and 320 GB are used. How many GB are free?": "180",
    "Which git command downloads a copy of a repository?": "clone",
    "Three servers each handle 120 requests a second. How many in all?": "360",
    "Which data structure serves items first in, first out?": "queue",
    "How many days are in three weeks?": "21",
    "What is 2 to the power of 10?": "1,?024",
    "Which Linux command changes a file's permissions?": "chmod",
}


async def peers_calls(engine, model, used):
    """Their calls with no framework around them, held to the same lengths as Concilio's."""
    deployment = await engine.wiring.deploy(model, {})

    async def ask(text, response_format):
        schema = response_format and response_format["json_schema"]["schema"]
        phase = "compare" if schema else "draft"
        prompt = Prompt(phase, (), (text,), schema, max_tokens=deployment.max_tokens)
        if deployment.sentences:
            prompt = shortened(prompt, deployment.sentences)
        while True:
            reply = await deployment.model.ask(prompt)
            used.append(reply.tokens)
            if reply.ending == "complete" or not schema:  # They pass cut-off prose on.
                return reply.text
            prompt = replace(prompt, max_tokens=2 * prompt.max_tokens)

    return ask


async def as_the_peers(engine, model):
    await ceremony(await peers_calls(engine, model, used := []))
    return len(used), sum(t.input - (t.cached or 0) for t in used), sum(t.output for t in used)


async def as_concilio(engine, fast, **changes):
    record = await engine.run(yaml.safe_load(DRONE.read_text()) | changes, BRIEF, fast=fast)
    assert record.status == "completed", record.reason
    used = record.usage
    return used.calls, used.input_tokens - (used.cached_tokens or 0), used.output_tokens


async def times(engine, options):
    """The contenders take turns, and the model is loaded before any is timed."""
    await engine.wiring.deploy(options.model, {})
    contenders = {
        "The peers' calls": lambda: as_the_peers(engine, options.model),
        "Full": lambda: as_concilio(engine, False),
        "Fast": lambda: as_concilio(engine, True),
        "Fast, with `method: score`": lambda: as_concilio(engine, True, judge={"method": "score"}),
    }
    samples = {name: [] for name in contenders}
    for _ in range(options.repeats):
        for name, run in contenders.items():
            began = time.perf_counter()
            used = await run()
            samples[name].append((time.perf_counter() - began, *used))
    peers = fmean(seconds for seconds, *_ in samples["The peers' calls"])
    print("| | Seconds | Of the peers' | Calls | Tokens read anew | Tokens written |")
    print(f"|---|{'--:|' * 5}")
    for name, runs in samples.items():
        seconds, *used = zip(*runs, strict=True)
        print(
            f"| {name} | {fmean(seconds):.0f} ({min(seconds):.0f} to {max(seconds):.0f}) "
            f"| {fmean(seconds) / peers:.2f} | {' | '.join(f'{fmean(n):,.0f}' for n in used)} |"
        )


async def answers(engine, options):
    records = {False: [], True: []}
    for question in list(QUESTIONS) * options.repeats:
        for fast, made in records.items():
            made.append(await engine.ask(question, fast=fast))
    print("| Protocol | Calls | Revised | Tokens written | Right |\n|---|--:|--:|--:|--:|")
    for fast, made in records.items():
        pairs = zip(made, cycle(QUESTIONS.values()))
        right = sum(
            bool(re.search(rf"\b({word})\b", r.text or "", re.IGNORECASE)) for r, word in pairs
        )
        low, high = wilson(right / len(made), len(made))
        print(
            f"| {'Fast' if fast else 'Full'} "
            f"| {fmean(r.usage.calls for r in made):.1f} "
            f"| {fmean(len(p.versions) > 1 for r in made for p in r.steps[0].proposals):.0%} "
            f"| {fmean(r.usage.output_tokens for r in made):.0f} "
            f"| {right} of {len(made)} ({low:.0%} to {high:.0%}) |"
        )


async def main():
    measures = {"time": times, "answers": answers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--model", required=True)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        async with Engine(model=options.model, store=f"{folder}/runs.db") as engine:
            await measures[options.measure](engine, options)


if __name__ == "__main__":
    asyncio.run(main())
