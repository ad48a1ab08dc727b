"""Bare asyncio and aiohttp: no record, no retries, no checks."""

from contextlib import asynccontextmanager

import aiohttp

from benchmarks.peers.workload import ceremony


@asynccontextmanager
async def asking(url):
    async def ask(prompt, response_format):
        body = {"model": "sim", "messages": [{"role": "user", "content": prompt}]}
        body |= {"response_format": response_format} if response_format else {}
        async with session.post(f"{url}/v1/chat/completions", json=body) as response:
            return (await response.json())["choices"][0]["message"]["content"]

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield ask


@asynccontextmanager
async def runner(url, _folder):
    async with asking(url) as ask:
        yield lambda: ceremony(ask)
