"""What `--fast` saves in time and costs in right answers, on a real model.

The questions are written for this project and model-labelled. An answer is right if it holds the
expected word, which is a blunt test but needs no judge.
"""

import argparse
import asyncio
import re
import tempfile
from statistics import fmean

from concilio import Engine
from concilio.domain.chance import wilson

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


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--questions", type=int, help="ask only the first so many")
    options = parser.parse_args()
    records = {False: [], True: []}
    with tempfile.TemporaryDirectory() as folder:
        async with Engine(model=options.model, store=f"{folder}/runs.db") as engine:
            for question in list(QUESTIONS)[: options.questions]:
                for fast, made in records.items():
                    made.append(await engine.ask(question, fast=fast))
    print("| Protocol | Seconds | Calls | Tokens written | Right |\n|---|--:|--:|--:|--:|")
    for fast, made in records.items():
        pairs = zip(made, QUESTIONS.values(), strict=False)
        right = sum(
            bool(re.search(rf"\b({word})\b", r.text or "", re.IGNORECASE)) for r, word in pairs
        )
        low, high = wilson(right / len(made), len(made))
        print(
            f"| {'Fast' if fast else 'Full'} "
            f"| {fmean((r.ended - r.started).total_seconds() for r in made):.1f} "
            f"| {fmean(r.usage.calls for r in made):.1f} "
            f"| {fmean(r.usage.output_tokens for r in made):.0f} "
            f"| {right} of {len(made)} ({low:.0%} to {high:.0%}) |"
        )


if __name__ == "__main__":
    asyncio.run(main())
