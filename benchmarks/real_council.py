"""What a council of one real model decides, and how long it takes beside the peers' calls.

Every run is kept in `--store`, so that its replies can be read with `concilio why` and `calls`.
A run that the store already holds is not made again, and one that was stopped goes on.
The questions are this project's own.
"""

import argparse
import asyncio
import json
import re
import time
from pathlib import Path

from benchmarks.fast import peers_calls
from benchmarks.peers.workload import step
from concilio import Engine
from concilio.journal.phrases import dissent, firmness
from concilio.journal.summary import Query

AT_ONCE = 2
QUESTIONS = {
    "Our team of five runs one Postgres server, and reports slow it down every morning. Should we "
    "add a read replica or move the reports to a data warehouse?": (
        "Add a read replica",
        "Move the reports to a data warehouse",
    ),
    "Should we store users' passwords hashed with bcrypt, or encrypted with AES?": (),
    "An API key was pushed to a public repository an hour ago. Should we rotate it now, or wait "
    "for next week's maintenance window?": ("Rotate it now", "Wait for the window"),
    "Three developers are building the first version of a booking app. Should they write one "
    "monolith or microservices?": (),
    "Our shop's prices are stored as floats, and totals are sometimes a cent off. Which type "
    "should we use instead?": (),
    "List the three main risks of deploying on a Friday afternoon.": (),
    "A new mobile app needs a public API. Should it be REST or GraphQL?": ("REST", "GraphQL"),
    "One test in our suite fails about once in twenty runs. Should we delete it, retry it "
    "automatically, or fix it?": (),
    "Six licences cost $45 each a month. What do they cost for a year?": (),
    "Write a three-step plan for moving a company wiki to a new host with no downtime.": (),
}


async def kept_or_asked(engine, question, options=()):
    for run in await engine.runs(Query(limit=None)):
        record = await engine.record(run.id)
        if record.definition.steps[0].config.task == question and not record.setup.fast:
            return record if record.status == "completed" else await engine.resume(run.id)
    return await engine.ask(question, options=options)


async def decisions(engine, asked):
    """Their records in order. A few run at once, as a model writes for several at little cost."""
    room = asyncio.Semaphore(AT_ONCE)

    async def one(question, choices):
        async with room:
            return await kept_or_asked(engine, question, choices)

    for task in [asyncio.create_task(one(*each)) for each in asked]:
        yield await task


async def questions(engine, options):
    numbers = options.numbers or range(1, len(QUESTIONS) + 1)
    async for record in decisions(engine, [list(QUESTIONS.items())[n - 1] for n in numbers]):
        decided = record.steps[0]
        said = f"{decided.position} ({decided.outcome}: {firmness(decided)})"
        print(f"## {decided.task}", said, *dissent(decided), record.text, "", sep="\n", flush=True)


def last_number(text):
    found = re.findall(r"-?\d[\d,]*(?:\.\d+)?", text or "")
    return float(found[-1].replace(",", "")) if found else None


async def sums(engine, options):
    """`--data` has a `task` and an `answer` on each line. A text answers with its last number.

    It takes the shortest tasks, as each run lasts minutes.
    """
    rows = map(json.loads, options.data.read_text().splitlines())
    rows = sorted(rows, key=lambda row: len(row["task"]))[: options.count]
    drafts, largest, results, revisions = [], [], [], []
    records = decisions(engine, [(row["task"], ()) for row in rows])
    for row in rows:
        [decided] = (await anext(records)).steps
        truth = last_number(row["answer"])
        for proposal in (p for p in decided.proposals if not p.copy_of):
            right = [
                last_number(origin.stance.text if origin.stance else text) == truth
                for origin, text in zip(proposal.origins, proposal.versions, strict=True)
            ]
            drafts.append(right[0])
            revisions += [(right[0], right[1])] if proposal.revised else []
        # Groups of one size share the credit, as a vote would have to draw lots among them.
        top = [g for g in decided.groups if len(g.drafts) == len(decided.groups[0].drafts)]
        largest.append(sum(last_number(group.text) == truth for group in top) / len(top))
        results.append(last_number(decided.position or decided.text) == truth)
        print(row["answer"], decided.outcome, decided.agreement, decided.position, flush=True)
    for name, right in (
        ("A draft", drafts),
        ("The largest group", largest),
        ("Decision", results),
    ):
        print(f"{name}: right in {sum(right):.3g} of {len(right)}")
    print(
        f"Of {len(revisions)} revisions, {revisions.count((True, False))} turned right to wrong "
        f"and {revisions.count((False, True))} wrong to right"
    )


async def times(engine, options):
    """The contenders take turns, and the model is loaded before any is timed."""
    await engine.wiring.deploy(options.model, {})
    print("| Question | The peers' calls | Full | Fast |\n|---|--:|--:|--:|")
    for number in options.numbers or (1, 2, 3, 4):
        question, choices = list(QUESTIONS.items())[number - 1]
        began = time.perf_counter()
        await step(await peers_calls(engine, options.model, []), question)
        cells = [f"{(peers := time.perf_counter() - began):.0f} s"]
        # The second is worded otherwise from its start, or it would find the first one cached.
        for fast, asked in ((False, question), (True, f"Question: {question}")):
            began = time.perf_counter()
            record = await engine.ask(asked, options=choices, fast=fast)
            seconds, agreement = time.perf_counter() - began, record.steps[0].agreement
            cells.append(f"{seconds / peers:.2f} ({agreement}, {record.usage.calls} calls)")
        print(f"| {number} | {' | '.join(cells)} |", flush=True)


async def main():
    measures = {"questions": questions, "sums": sums, "time": times}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--model", required=True)
    parser.add_argument("--store", required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--count", type=int, default=15)
    parser.add_argument("--numbers", type=int, nargs="+", help="which of the questions")
    options = parser.parse_args()
    async with Engine(model=options.model, store=options.store) as engine:
        await measures[options.measure](engine, options)


if __name__ == "__main__":
    asyncio.run(main())
