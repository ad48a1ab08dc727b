"""Choreographer's schedule: each seat's three calls and then one score each, all one at a time."""

from contextlib import asynccontextmanager

from benchmarks.peers.floor import asking
from benchmarks.peers.workload import BRIEF, SEATS, TASKS, VERDICT, chain


@asynccontextmanager
async def runner(url, _folder):
    async def run():
        context = BRIEF
        for task in TASKS:
            proposals = [await chain(ask, f"{context} {task}", seat) for seat in SEATS]
            for proposal in proposals:
                await ask(f"{proposal}\nScore that.", VERDICT)  # As long as any other verdict.
            context += f"\n{proposals[0]}"

    async with asking(url) as ask:
        yield run
