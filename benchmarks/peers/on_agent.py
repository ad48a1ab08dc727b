"""Microsoft Agent Framework at its cheapest: one agent under plain asyncio, with no workflow."""

from contextlib import asynccontextmanager

from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient
from openai import AsyncOpenAI, DefaultAioHttpClient

from benchmarks.peers.workload import ceremony


@asynccontextmanager
async def asking(url):
    async def ask(prompt, response_format):
        options = {"response_format": response_format} if response_format else None
        return (await agent.run(prompt, options=options)).text

    http = DefaultAioHttpClient()
    async with AsyncOpenAI(base_url=f"{url}/v1", api_key="none", http_client=http) as client:
        agent = Agent(OpenAIChatCompletionClient("sim", async_client=client))
        yield ask


@asynccontextmanager
async def runner(url, _folder):
    async with asking(url) as ask:
        yield lambda: ceremony(ask)
