"""Ceremonies that cross the features at random, and models and people to take them to their end."""

import asyncio
import json
import random
import zlib

from concilio import ProviderError, Reply
from concilio.testing import confirmation, findings, objections, revision, taking

SECRET = "Zanzibar Holdings"
FACTS = [f"The supplier {SECRET} asks 400 a month.", "The crane lifts 42 tonnes."]
FILLER = [f"Entry {n}: the weather was mild and nothing of note happened." for n in range(400)]
CHOICES = ["buy", "rent", "block"]
CITATIONS = [
    "",
    ' [notes: "lifts 42 tonnes"]',
    f' [notes: "{SECRET} asks 400"]',
    ' [notes: "it is free"]',
]


def ceremony_of(seed):
    """A choice, perhaps after a survey or a hunt for faults; a guard; a loop; and an executor."""
    pick = random.Random(seed).choice
    seats = [{"name": f"seat {n}"} for n in range(pick([2, 3, 3, 3, 4, 6]))]
    seats[0 if pick([0, 1]) else -1]["human"] = pick([False, False, False, True])
    form = pick(["line", "line", "options", "contract", "alone"])
    choose = {
        "prompt": f"Choose for {SECRET}, by {form}.",
        "participants": seats,
        "rounds": pick([0, 1, 1, 2]),
        "validators": ["fit"],
        "baseline": pick([False, False, True]),
        "on_tie": pick([None, None, "ask", "pick"]),
        "judge": {"method": pick(["pairwise", "pairwise", "score"])},
        "positions": form != "alone",
    }
    if form == "options":
        choose["options"] = CHOICES
    if form == "contract":
        choose["output_contract"] = {"allowed_values": {"verdict": CHOICES}}
    if form in ("options", "contract") and pick([False, True]):
        choose["veto"] = "block"
    when = pick(["steps.choose.open_blockers == 0", "steps.choose.outcome != 'tied'"])
    if form != "alone" and pick([False, True]):
        when = "!steps.choose.position.startsWith('bl')"
    before = {
        "delegate": {"briefs": [{"id": "b", "question": "What?", "sources": ["notes"]}]},
        "unite": {"subject": "notes"},
    }
    lines = pick([[], FACTS, [*FILLER[:200], *FACTS, *FILLER[200:]]])
    kinds = pick([[], ["delegate"], ["unite"]]) if lines else []
    steps = [
        *({"id": it, "kind": it, "config": {"prompt": "Read.", **before[it]}} for it in kinds),
        {"id": "choose", "config": choose},
    ]
    return {
        "name": "crossed",
        "sources": {"notes": "\n".join(lines)} if lines else {},
        "states": [{"id": "WORK", "initial": True}, {"id": "ACT"}, {"id": "END", "terminal": True}],
        "steps": [
            *(step | {"state": "WORK"} for step in steps),
            {"id": "act", "state": "ACT", "kind": "execute", "config": {"executor": "shop"}},
        ],
        "transitions": [
            {"from": "WORK", "to": "ACT", "when": when},
            {"from": "WORK", "to": "WORK", "when": "visits.WORK < 2"},
            {"from": "WORK", "to": "END"},
            {"from": "ACT", "to": "END"},
        ],
    }


def proposal(asked, luck):
    """A text, and the position that it takes."""
    choice = CHOICES[luck // 7 % 8 % 3 * (luck // 5 % 3 > 0)]
    why = f"We {choice} from {SECRET}, for reason {luck % 9}.{CITATIONS[luck // 3 % 9 % 4]}"
    return {"verdict": choice, "why": why} if "by contract" in asked else why, choice


class Oracle:
    """A model whose reply depends only on the prompt, and whose timing only on `pace`."""

    def __init__(self, name, seed, pace, outages=0.0):
        self.name, self.outages = name, outages
        self._salt, self._random = f"{name}{seed}", random.Random(pace)

    async def ask(self, prompt, heard=None):
        for _ in range(self._random.randrange(20)):
            await asyncio.sleep(0)
        if len(prompt.text) > 24_000:
            raise ProviderError("context", "maximum context length is 6000 tokens", status=400)
        if self._random.random() < self.outages:
            return Reply("No.", "refused")
        said = self._said(prompt, zlib.crc32(f"{self._salt}{prompt.text}".encode()))
        return Reply(said if isinstance(said, str) else json.dumps(said))

    def _said(self, prompt, luck):
        text, choice = proposal(prompt.text, luck)
        about = prompt.subject
        if '"look_up"' in prompt.text and "<look-up" not in prompt.text and luck % 4 == 0:
            return {"look_up": [{"search": "crane"}]}
        match prompt.phase:
            case "draft" | "repair" if "by options" in prompt.text:
                return {"answer": text, "position": choice if luck % 11 else "neither"}
            case "draft" | "repair" if not isinstance(text, dict):
                no_choice = "by line" in prompt.text and zlib.crc32(self._salt[1:].encode()) % 3 < 1
                return taking(None if no_choice else choice, text) if prompt.closing else text
            case "critique":
                severity = ["blocker", "major", "minor"][luck // 3 % 3]
                return objections(*[f"Fault {luck}."] * (luck % 3), severity=severity)
            case "revise":
                answers = [["fixed", "fixed", "rebutted"][luck % 3]] * len(about.objections)
                return revision(text, *answers, position=choice)
            case "group":
                return {"agree": "yes" if luck % 4 == 0 else "no"}
            case "confirm":
                found = {"worse": luck % 5 == 0, "left": luck % 7 == 0, "agrees": luck % 4 > 0}
                return confirmation(met=luck % 3 > 0, **found)(prompt)
            case "compare":
                return {"winner": "AB"[about.a < about.b and luck % 5 > 0]}
            case "rate":
                return {"score": 1 + luck % 9}
            case "brief" | "join":
                return {"answer": f"Some{CITATIONS[luck % 4]}", "sources": ["notes"]}
            case "find":
                quotes = [*FACTS, "it is free"][luck % 3 :]
                return findings(*(("notes", it, f"Odd {luck % 3}.") for it in quotes))
            case "merge":
                return dict.fromkeys(prompt.schema["required"], ["none", "f1"][luck % 2])
            case "refute":
                return {"reason": "So.", "verdict": ["stands", "refuted"][luck % 2]}
        return text


async def answer(engine, record):
    """As a person whose answer depends only on the question."""
    question = min(record.waiting_for, key=lambda it: it.key)
    luck, how = zlib.crc32(question.key.encode() + record.id.encode()), {"subject": question.key}
    if question.kind == "seat":
        text, choice = proposal(question.shown, luck)
        said = json.dumps(text) if isinstance(text, dict) else taking(choice, text)
        return await engine.answer(record.id, said, **how)
    choice = question.options[luck % len(question.options)] if question.options else None
    return await engine.approve(record.id, "Yes.", choose=choice, **how)
