"""The drone ceremony's calls, for a peer to make. Each starts as soon as its inputs exist.

The peers ask for less than Concilio does: plain critiques and revisions, and no log probabilities.
"""

import asyncio
import json
from itertools import permutations

BRIEF = "Plan a drone that finds diseased trees. Under $4,500 and 25 kg, for a 45-minute survey."
TASKS = [
    "You own the mission. Say what it must achieve.",
    "You are the architect. Choose airframe, power and sensors.",
    "You review safety. Find how this design fails in wind and rain.",
    "You lead the programme. Write the plan in phases.",
]
SEATS = ["pragmatist", "sceptic", "strategist"]
FIELDS = {"winner": {"type": "string", "enum": ["A", "B"]}, "reason": {"type": "string"}}
SCHEMA = {
    "type": "object",
    "properties": FIELDS,
    "required": list(FIELDS),
    "additionalProperties": False,
}
VERDICT = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": SCHEMA}}


async def chain(ask, shared, seat):
    draft = await ask(f"{shared}\nAs the {seat}, answer.", None)
    critique = await ask(f"{shared}\n{draft}\nCritique that.", None)
    return await ask(f"{shared}\n{draft}\n{critique}\nRevise it.", None)


async def ceremony(ask):
    """`ask(prompt, response_format)` gives the reply's text."""
    context = BRIEF
    for task in TASKS:
        context += f"\n{await step(ask, f'{context} {task}')}"
    return context


async def step(ask, shared):
    async def compare(a, b):
        texts = [await proposals[a], await proposals[b]]
        reply = await ask(f"{shared}\nA: {texts[0]}\nB: {texts[1]}\nWhich is better?", VERDICT)
        return texts["AB".index(json.loads(reply)["winner"])]

    proposals = [asyncio.ensure_future(chain(ask, shared, seat)) for seat in SEATS]
    winners = await asyncio.gather(*(compare(*pair) for pair in permutations(range(3), 2)))
    return max(winners, key=winners.count)
