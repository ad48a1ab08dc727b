"""Ceremonies of any size, and a model that takes no time."""

import json
import random
from itertools import accumulate
from string import ascii_lowercase

from concilio import Reply
from concilio.prompts.stances import POSITION_LABEL
from concilio.providers.noop import Noop
from concilio.testing import objections, revision

_letters = random.Random(0)
WORDS = ["battery", *("".join(_letters.choices(ascii_lowercase, k=2 + n % 8)) for n in range(4999))]
ZIPF = list(accumulate(1 / rank for rank in range(10, 10 + len(WORDS))))


def prose(words, seed=0):
    """Made-up words, as uneven in length and frequency as a language's: 6.5 bytes to a word."""
    return " ".join(random.Random(seed).choices(WORDS, cum_weights=ZIPF, k=words))


class Instant:
    """It writes 300 words, objects once, revises, and quotes the end of a brief's source.

    Two seats in three take one position, and the check of a revision finds nothing wrong.
    """

    def __init__(self):
        self.calls = self.drafts = self.prompt_characters = 0
        self._text = prose(3000, random.random())

    async def ask(self, prompt, heard=None):
        self.calls += 1
        self.prompt_characters += sum(map(len, prompt.parts))
        start = self.calls * 7919 % 15_000
        said = text = f"{self.calls} {self._text[start : start + 2000]}."
        match prompt.phase:
            case "draft" if prompt.closing:
                self.drafts += 1
                said = f"{text}\n{POSITION_LABEL} Course {1 + (self.drafts % 3 == 0)}"
            case "group":
                said = {"agree": "no"}
            case "confirm":
                return await Noop().ask(prompt)
            case "critique":
                said = objections(text[:200])
            case "revise":
                said = revision(prompt.subject.text[:1500] + text[:500], "fixed")
            case "compare":
                said = {"winner": "AB"[prompt.subject.a < prompt.subject.b], "reason": "It is."}
            case "brief":
                [(name, source)] = prompt.subject.sources.items()
                quotes = [{"source": name, "text": " ".join(source[-60:].split()[1:])}]
                said = {"answer": f"{text} [{name}]", "sources": [name], "quotes": quotes}
            case "join":
                said = {"answer": text, "sources": prompt.subject[0].cited}
        return Reply(said if isinstance(said, str) else json.dumps(said))


def steps(number, **config):
    config = {"prompt": "Decide.", "num_agents": 3, **config}
    return {"steps": [{"id": f"s{n}", "config": config} for n in range(number)]}


def states(number, **config):
    """As many states as steps, in a line, each with a guard that reads its step's outcome."""
    line = steps(number, **config)["steps"]
    return {
        "states": [
            {"id": f"S{n}", "initial": n == 0, "terminal": n == number} for n in range(number + 1)
        ],
        "steps": [step | {"state": f"S{n}"} for n, step in enumerate(line)],
        "transitions": [
            {"from": f"S{n}", "to": f"S{n + 1}", "when": f"steps.s{n}.outcome != 'unjudged'"}
            for n in range(number)
        ],
    }


def briefs(number, files=1, words=50):
    """A delegate step with its sources, which the briefs take in turn."""
    listed = [
        {"id": f"b{n}", "question": f"Part {n}?", "sources": [f"f{n % files}"]}
        for n in range(number)
    ]
    step = {"id": "split", "kind": "delegate", "config": {"prompt": "Sum up.", "briefs": listed}}
    return {"steps": [step]}, {f"f{n}": prose(words, n) for n in range(files)}
