from contextlib import AsyncExitStack

import pytest

from concilio.api.wiring import open_store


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
