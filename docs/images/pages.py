"""Redraws the pictures of the page from a scripted run: python -m docs.images.pages"""

import asyncio
import os
import tempfile
from pathlib import Path

from concilio import Engine
from concilio.audit.pages import page
from concilio.ports import Reply
from concilio.testing import Scripted
from concilio.values import Tokens
from tests.support.browser import browser

QUESTION = "The orders table has 900 million rows and checkout is slowing. Should we shard it?"
DRAFT = """**Do not shard yet.** Partition `orders` by month.

1. Copy the rows into a partitioned table over one weekend.
2. Move orders older than two years to cold storage.
3. Send the reporting queries to a read replica."""
REVISED = """**Do not shard yet.** Partition `orders` by month.

1. Copy the rows into a partitioned table in batches, with dual writes and no downtime.
2. Move orders older than two years to cold storage.
3. Send the reporting queries to a read replica.

Shard only if writes pass 6,000 a second, which is 70% of what the primary sustains."""
SHARD = (
    "**Shard by customer now**, across four primaries, behind a routing layer. It takes two "
    "quarters, but it removes the limit on writes for good."
)
BUY = (
    "**Move to a larger instance** and add a covering index for checkout. It takes a week, and "
    "buys about nine months at today's growth."
)
FINDINGS = [
    ("Only {a} names the point at which sharding becomes necessary.", REVISED, SHARD, 0.86),
    ("{b} postpones the problem; {a} removes the slow scans.", REVISED, BUY, 0.79),
    ("{b} spends two quarters on a limit that is not yet near.", BUY, SHARD, 0.64),
]
OBJECTIONS = [
    ("blocker", "A weekend copy takes checkout down.", "fixed", "It now runs online."),
    ("major", "Nothing says when to shard after all.", "fixed", "Added a threshold on writes."),
    ("minor", "Refunds of archived orders get slower.", "accepted", "They are 0.1% of refunds."),
]
CEREMONY = {
    "name": "orders-table",
    "inputs": {"required": ["question"]},
    "states": [
        {"id": "DIAGNOSE", "initial": True},
        {"id": "DECIDE"},
        {"id": "AGREED", "terminal": True},
    ],
    "steps": [
        {
            "id": "find_cause",
            "state": "DIAGNOSE",
            "config": {"prompt": "Why?", "model": "python:a"},
        },
        {
            "id": "choose_plan",
            "state": "DECIDE",
            "config": {
                "prompt": "Choose what to do, and say what would change your mind.",
                "judge": {"model": "python:judge"},
                "participants": [
                    {"name": name, "model": f"python:{model}"}
                    for name, model in [("pragmatist", "a"), ("architect", "b"), ("economist", "c")]
                ],
            },
        },
    ],
    "transitions": [
        {"from": "DIAGNOSE", "to": "DECIDE"},
        {"from": "DECIDE", "to": "AGREED", "guards": ["signoff"]},
        {"from": "DECIDE", "to": "DIAGNOSE", "when": "approvals.signoff == 'rejected'"},
    ],
    "guards": {"signoff": {"type": "human"}},
}


def compare(prompt):
    shown = (prompt.subject.a, prompt.subject.b)
    reason, better, _, odds = next(f for f in FINDINGS if set(f[1:3]) == set(shown))
    a, b = "AB" if shown[0] == better else "BA"
    odds += 0.03 if a == "A" else -0.03
    said = f'{{"winner": "{a}", "reason": "{reason.format(a=a, b=b)}"}}'
    tokens = Tokens(input=len(prompt.text.split()), output=len(said.split()))
    return Reply(said, odds={a: odds, b: 1 - odds}, tokens=tokens)


def models():
    cause = "Reports scan all 900 million rows and push checkout's index out of memory."
    answers = {f"o{n}": {"answer": o[2], "note": o[3]} for n, o in enumerate(OBJECTIONS, 1)}
    critique = {"objections": [{"severity": o[0], "text": o[1]} for o in OBJECTIONS]}
    return {
        "a": Scripted(
            [cause, DRAFT], revise={"responses": answers, "rewritten": REVISED}, delay=0.5
        ),
        "b": Scripted(SHARD, critique=critique, delay=0.5),
        "c": Scripted(BUY, delay=0.5),
        "judge": Scripted(compare=compare, delay=0.5),
    }


async def main(folder):
    os.environ["CONCILIO_SIGNING_KEY"] = f"{folder}/key.pem"
    async with Engine(store=f"{folder}/runs.db", models=models()) as engine:
        record = await engine.run(CEREMONY, {"question": QUESTION}, by="the platform team")
        record = await engine.approve(record.id, "It is reversible.", by="the database lead")
    (file := Path(folder, "run.html")).write_text(page(record), encoding="utf-8")
    here, width = Path(__file__).parent, 1120
    async with browser(viewport={"width": width, "height": 800}) as tab:
        await tab.page.goto(file.as_uri())
        path = await tab.page.locator("#path").bounding_box()
        top = {"x": 0, "y": 0, "width": width, "height": path["y"] + path["height"] + 24}
        await tab.page.screenshot(path=here / "decision.png", full_page=True, clip=top)
        await tab.page.locator("#step-1").screenshot(path=here / "step.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
