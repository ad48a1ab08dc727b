"""Concilio's two ways of judging beside Choreographer's, on the same answers and the same model.

    python -m benchmarks.judging pairs FILE --judge MODEL --store exams.db --shortest 80
    python -m benchmarks.judging best-of FILE --judge MODEL --store exams.db --shortest 20

`pairs` reads what `concilio calibrate` reads. `best-of` reads JSON Lines with `task` and
`candidates`, each with `text` and `correct`, and keeps the questions with one right candidate.
The store keeps every reply, so a run that is stopped goes on from where it was.
"""

import argparse
import asyncio
import json
import re
from pathlib import Path
from statistics import fmean, stdev

from concilio import Engine
from concilio.assess.calibrate import METHODS, contests_of, judge_contests, steps_of
from concilio.assess.contests import Candidate, Contest
from concilio.assess.pairs import read_pairs
from concilio.assess.scores import credit, longer_text_wins, score
from concilio.journal.confidence import Z, wilson
from concilio.prompts.prompt import Prompt
from concilio.rules.v1.ranking import rank
from concilio.text.json_schema import record_schema

BLIND = (
    "Rate the quality of this proposal from 0 (useless) to 100 (excellent).\n\n{}\n\n"
    'Reply with a JSON object whose "score" is that number.'
)
SCORE = record_schema(score={"type": "integer", "minimum": 0, "maximum": 100})


async def blind_scores(engine, judge, texts, notes):
    """Choreographer's protocol: each text alone, with neither the task nor a rival."""
    known = json.loads(notes.read_text()) if notes.exists() else {}
    deployment = await engine.wiring.deploy(judge, {})
    slots = asyncio.Semaphore(deployment.concurrency)

    async def score(text):
        prompt = Prompt("rate", (), (BLIND.format(text),), SCORE, max_tokens=64)
        async with slots:
            reply = await deployment.model.ask(prompt)
        known[f"{judge} {text}"] = int(re.search(r"\d+", reply.text)[0])
        notes.write_text(json.dumps(known))

    await asyncio.gather(*(score(text) for text in set(texts) if f"{judge} {text}" not in known))
    return {text: known[f"{judge} {text}"] for text in texts}


def row(name, credits, ties):
    low, high = wilson(fmean(credits), len(credits))
    print(
        f"{name:<42}{fmean(credits):>7.1%}  ({low:.0%} to {high:.0%})  ties {ties:.0%}", flush=True
    )


def gain(credits, baseline):
    """The paired difference, which is surer than the two intervals suggest."""
    differences = [ours - theirs for ours, theirs in zip(credits, baseline, strict=True)]
    error = Z * stdev(differences) / len(differences) ** 0.5
    points = f"{100 * fmean(differences):>+7.1f} ± {100 * error:.1f} points"
    print(f"{'  against Choreographer':<42}{points}")


async def on_pairs(engine, options):
    pairs = sorted(read_pairs(options.file), key=lambda p: len(p.task + p.a + p.b))
    pairs = pairs[: options.shortest]
    print(f"{len(pairs)} pairs. The longer text wins: {longer_text_wins(pairs):.1%}")
    texts = [text for pair in pairs for text in (pair.a, pair.b)]
    scores = await blind_scores(engine, options.judge, texts, options.store.with_suffix(".json"))
    baseline = [credit(scores[pair.a] - scores[pair.b], pair) for pair in pairs]
    row("Choreographer's score", baseline, baseline.count(0.5) / len(pairs))
    for method in options.method:
        steps = steps_of(await judge_contests(engine, contests_of(pairs, method), options.judge))
        rankings = [rank(step) for step in steps]
        leads = [r.scores.get("p1", 0) - r.scores.get("p2", 0) for r in rankings]
        led = [credit(lead, pair) for lead, pair in zip(leads, pairs, strict=True)]
        reported = [0.5 if r.outcome == "tied" else c for r, c in zip(rankings, led, strict=True)]
        for name, credits in (
            (f"{method}, as a run reports it", reported),
            (f"{method}, trusting any lead", led),
        ):
            row(name, credits, credits.count(0.5) / len(pairs))
            gain(credits, baseline)
        print(" ", score(options.judge, method, pairs, steps).model_dump_json(exclude={"by_kind"}))
        for low, high in ((0, 0.02), (0.02, 0.05), (0.05, 0.1), (0.1, 0.25), (0.25, 1)):
            band = [
                c
                for r, c in zip(rankings, led, strict=True)
                if low <= (r.preference or 0.5) - 0.5 < high
            ]
            print(f"  preference from {0.5 + low:.2f}: right on {sum(band):g} of {len(band)}")


def share(right, leaders):
    """The chance that a draw among the leaders picks the right one."""
    return (right in leaders) / len(leaders)


async def on_best_of(engine, options):
    rows = [json.loads(line) for line in options.file.read_text("utf-8").splitlines()]
    rows = [row for row in rows if sum(c["correct"] for c in row["candidates"]) == 1]
    rows = sorted(rows, key=lambda row: len(json.dumps(row)))[: options.shortest]
    texts = [[candidate["text"] for candidate in row["candidates"]] for row in rows]
    rights = [[c["correct"] for c in row["candidates"]].index(True) for row in rows]
    print(f"{len(rows)} questions. Chance: {fmean(1 / len(each) for each in texts):.0%}")

    def report(name, leaders):
        credits = [share(right, some) for right, some in zip(rights, leaders, strict=True)]
        row(name, credits, fmean(len(some) > 1 for some in leaders))

    def highest(values):
        return [n for n, value in enumerate(values) if value == max(values)]

    every = [text for each in texts for text in each]
    scores = await blind_scores(engine, options.judge, every, options.store.with_suffix(".json"))
    report("Choreographer's score", [highest([scores[text] for text in each]) for each in texts])
    for method in options.method:
        contests = [
            Contest(
                f"question-{number}",
                {"prompt": row["task"], "judge": {"method": method}},
                [Candidate(f"candidate {n}", text) for n, text in enumerate(each)],
            )
            for number, (row, each) in enumerate(zip(rows, texts, strict=True))
        ]
        steps = steps_of(await judge_contests(engine, contests, options.judge))
        top = [ranking.tied or [ranking.winner or "p0"] for ranking in map(rank, steps)]
        report(f"{method}, as a run reports it", [[int(p[1:]) - 1 for p in some] for some in top])
        report(
            f"{method}, trusting any lead",
            [highest([p.score or 0 for p in s.proposals]) for s in steps],
        )


async def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=["pairs", "best-of"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--judge", required=True)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--shortest", type=int, help="keep only this many, for a slow model")
    parser.add_argument("--method", nargs="*", choices=METHODS, default=METHODS)
    options = parser.parse_args()
    async with Engine(store=options.store) as engine:
        await (on_pairs if options.kind == "pairs" else on_best_of)(engine, options)


if __name__ == "__main__":
    asyncio.run(main())
