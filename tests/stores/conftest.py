from contextlib import AsyncExitStack

import pytest

from concilio.api.wiring import open_store
from tests.support.postgres import postgres_server


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, home, monkeypatch):
    """An empty store of each kind, which is also CONCILIO_STORE."""
    if request.param == "sqlite":
        return str(home / "runs.db")
    url = request.getfixturevalue("postgres").empty_database()
    monkeypatch.setenv("CONCILIO_STORE", url)
    return url


@pytest.fixture
async def opened():
    """Opens stores, each of which stands for another process."""
    async with AsyncExitStack() as stack:

        def open_one(place):
            store = open_store(place)
            stack.push_async_callback(store.close)
            return store

        yield open_one


@pytest.fixture
def store(opened, place):
    return opened(place)


@pytest.fixture
def other(opened, place):
    return opened(place)
