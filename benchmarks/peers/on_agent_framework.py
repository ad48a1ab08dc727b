"""Microsoft Agent Framework, storing nothing: a functional workflow with a step for each call."""

import warnings
from contextlib import asynccontextmanager

from agent_framework import step, workflow

from benchmarks.peers.on_agent import asking
from benchmarks.peers.workload import ceremony


@asynccontextmanager
async def runner(url, _folder):
    warnings.filterwarnings("ignore", message=".*experimental.*")
    async with asking(url) as ask:
        as_a_step = step(replay_key=lambda prompt, _format: str(hash(prompt)))(ask)

        @workflow
        async def drone(_input: str) -> str:
            return await ceremony(as_a_step)

        yield lambda: drone.build().run("go")
