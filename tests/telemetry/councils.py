"""Scripted councils whose results are known in advance."""

import asyncio

from concilio.ports import Reply
from concilio.testing import Scripted, objections, revision


def seats(*texts, **phases):
    return [Scripted(text, name=f"seat{n}", **phases) for n, text in enumerate(texts, 1)]


def arguing(*texts):
    """Each raises two objections, then fixes one of those against itself and rebuts the other."""
    critique = objections("It is heavy.", "It is dear.")
    return [
        Scripted(
            text,
            name=f"seat{n}",
            critique=critique,
            revise=revision(f"{text} Revised.", "fixed", "rebutted"),
        )
        for n, text in enumerate(texts, 1)
    ]


class Slow:
    """A model that answers only once it is let go."""

    name = "slow"

    def __init__(self):
        self.called, self.go = asyncio.Event(), asyncio.Event()

    async def ask(self, prompt, heard=None):
        self.called.set()
        await self.go.wait()
        return Reply("Use LiPo.")


def blocked():
    """Its one step completes, and the only way on is shut."""
    return {
        "name": "blocked",
        "states": [{"id": "WORK", "initial": True}, {"id": "DONE", "terminal": True}],
        "steps": [{"id": "decide", "state": "WORK", "config": {"prompt": "Choose a battery."}}],
        "transitions": [{"from": "WORK", "to": "DONE", "when": "steps.decide.outcome == 'clear'"}],
    }
