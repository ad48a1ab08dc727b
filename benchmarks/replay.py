"""Replays three large models' recorded answers as drafts, before a simulated judge.

Each line of the data has a `task`, its `options` by letter, the right `answer`, and `drafts` with a
`model`, an `option` and a `text`. Nothing is critiqued or revised, so this measures the rules that
choose. For each pair of texts the judge names the right one in both orders, names the wrong one in
both, or follows the order, as often as JudgeBench recorded for a real judge on MMLU-Pro.
"""

import argparse
import asyncio
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from concilio import Engine
from concilio.journal.confidence import wilson
from concilio.journal.values import Calibration
from concilio.testing import Scripted, taking

GOOD, POOR = (53, 16, 31), (16, 20, 64)
"""As o1-mini and as Claude 3 Haiku: right, wrong, follows the order."""
JUDGES = {"Good": (GOOD, False), "Poor": (POOR, False), "Poor, and failed its exam": (POOR, True)}
EXAM_PAIRS = 100


def verdict(row, habits, seed, a, b):
    """Between two wrong texts, or two right ones, it is as steady but its favourite is by lot."""
    lot = random.Random(f"{seed}{sorted([a, b])}")
    [habit] = lot.choices(["right", "wrong", "order"], habits)
    right = [d["text"].strip() for d in row["drafts"] if d["option"] == row["answer"]]
    pair = lot.sample(sorted([a, b]), 2)
    pair.sort(key=lambda text: not any(map(text.startswith, right)))
    return "A" if habit == "order" or pair[habit == "wrong"] == a else "B"


def failed_exam(habits):
    accuracy = (habits[0] + habits[2] / 2) / 100
    low, high = wilson(accuracy, EXAM_PAIRS)
    scores = {"accuracy": accuracy, "low": low, "high": high, "ties": habits[2] / 100}
    named = {"judge": "python:judge", "method": "pairwise", "exam": "simulated"}
    return Calibration(**named, **scores, pairs=EXAM_PAIRS, at=0)


async def decide(engine, row, habits, examined, seed, positions):
    drafts = random.Random(f"{seed}{row['task']}").sample(row["drafts"], len(row["drafts"]))
    lines = [taking(d["option"], d["text"]) if positions else d["text"] for d in drafts]

    def compare(prompt):
        return {"winner": verdict(row, habits, seed, *prompt.subject[1:]), "reason": "Simulated."}

    config = {"prompt": row["task"], "num_agents": len(drafts), "rounds": 0}
    config |= {"options": list(row["options"])} if positions else {"positions": False}
    prepared = await engine.prepare(
        {"name": "replay", "steps": [{"id": "answer", "config": config}]},
        model=Scripted(lines, name="seat"),
        judge=Scripted(name="judge", compare=compare),
    )
    exams = (failed_exam(habits),) if examined else ()
    [step] = (await engine.start(prepared.with_start(calibrations=exams))).steps
    chosen = (d["option"] for d in drafts if d["text"].strip() == (step.text or "").strip())
    return step.outcome, (step.position or next(chosen, None)) == row["answer"]


async def replay(rows, habits, examined, seeds, positions=True):
    """How many runs had each outcome, and were right or wrong."""
    tally = Counter()
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            async with Engine(store=f"{folder}/runs.db") as engine:
                for start in range(0, len(rows), 50):
                    runs = (
                        decide(engine, row, habits, examined, seed, positions)
                        for row in rows[start : start + 50]
                    )
                    tally.update(await asyncio.gather(*runs))
    return tally


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--questions", type=int)
    parser.add_argument("--no-positions", action="store_true")
    options = parser.parse_args()
    rows = list(map(json.loads, options.data.read_text().splitlines()[: options.questions]))
    alone = Counter(
        d["model"] for row in rows for d in row["drafts"] if d["option"] == row["answer"]
    )
    best = max(alone.values()) / len(rows)
    print(f"The best model alone is right on {best:.1%} of {len(rows):,} questions.\n")
    print(
        "| Judge | Right | Points over the best model | `clear` | Right when `clear` | Otherwise |"
    )
    print(f"|---|{'--:|' * 5}")
    for name, (habits, examined) in JUDGES.items():
        tally = await replay(rows, habits, examined, options.seeds, not options.no_positions)
        runs, right = tally.total(), sum(n for (_, right), n in tally.items() if right)
        clear = tally["clear", True] + tally["clear", False]
        print(
            f"| {name} | {right / runs:.1%} | {100 * (right / runs - best):+.1f} "
            f"| {clear / runs:.1%} | {tally['clear', True] / clear:.1%} "
            f"| {(right - tally['clear', True]) / (runs - clear):.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    asyncio.run(main())
