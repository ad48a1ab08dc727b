import asyncio
from contextlib import ExitStack

import pytest

from concilio import Engine
from tests.support.cluster import working
from tests.support.nats import nats_server
from tests.support.serving import serving


@pytest.fixture
def shared_store(postgres, monkeypatch):
    url = postgres.empty_database()
    monkeypatch.setenv("CONCILIO_STORE", f"{url}?lease=2")
    return url


@pytest.fixture
def bus(monkeypatch):
    with nats_server() as server:
        monkeypatch.setenv("CONCILIO_NATS_URL", server.url)
        monkeypatch.setenv("CONCILIO_NATS_ACK_WAIT", "2")
        monkeypatch.setenv("CONCILIO_MODEL", "noop")
        yield server


@pytest.fixture
def processes(bus):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def worker(processes):
    """Starts one."""
    return lambda *arguments, **how: processes.enter_context(working(*arguments, **how))


@pytest.fixture
def server(processes):
    """Starts one."""
    return lambda *arguments, **how: processes.enter_context(serving(*arguments, **how))


@pytest.fixture
def archive():
    """Does one thing with an engine of its own, which tells the bus nothing."""

    async def use(work):
        async with Engine() as engine:
            return await work(engine)

    return lambda work: asyncio.run(use(work))


@pytest.fixture
def store_only(archive):
    """Stores a run as queued, as a server does that dies before it can publish."""

    def submit(ceremony, **options):
        async def work(engine):
            return await engine.submit(await engine.prepare(ceremony, **options))

        return archive(work)

    return submit


@pytest.fixture
def reaches(archive):
    """Waits until a run has this status, and gives its record."""

    def wait(run, status):
        async def work(engine):
            async with asyncio.timeout(90):
                while (record := await engine.record(run)).status != status:
                    await asyncio.sleep(0.05)
            return record

        return archive(work)

    return wait
