"""Concilio with its default settings, storing the whole record."""

from contextlib import asynccontextmanager

from concilio import Engine
from tests.support.workloads import BRIEF, DRONE


@asynccontextmanager
async def runner(url, folder, ceremony=DRONE):
    async def run():
        record = await engine.run(ceremony, BRIEF)
        assert record.status == "completed", record.reason

    env = {"VLLM_BASE_URL": f"{url}/v1", "CONCILIO_SIGNING_KEY": str(folder / "key.pem")}
    async with Engine(model="vllm:sim", store=folder / "runs.db", env=env) as engine:
        yield run
