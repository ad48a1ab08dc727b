"""Getting a hosted service to read a council's shared text once, and then from its cache."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from concilio.prompts.prompt import Prompt

CACHE_SECONDS = 270
LONGEST_WARMING = 20


def shared_blocks(prompt: Prompt) -> list[str]:
    """A cache is read at the end of a block, so the sources get one that later steps repeat."""
    largest = prompt.shared.index(max(prompt.shared, key=len)) + 1
    return list(filter(None, map("".join, (prompt.shared[:largest], prompt.shared[largest:]))))


class Warming:
    """A cached prefix can be read only once a reply to it has begun, so one call goes ahead."""

    def __init__(self) -> None:
        self._prefixes: dict[int, tuple[float, asyncio.Event]] = {}

    @asynccontextmanager
    async def turn(self, prompt: Prompt) -> AsyncIterator[Callable[[], None] | None]:
        """Gives the call that goes ahead a function, to call once its reply begins."""
        # A later step adds a little to the same sources, and finds those in the cache.
        prefix, now, prefixes = hash(max(prompt.shared, key=len)), time.monotonic(), self._prefixes
        for old in [key for key, (used, _) in prefixes.items() if now - used > CACHE_SECONDS]:
            del prefixes[old]
        while prefix in prefixes:
            begun = prefixes[prefix][1]
            with suppress(TimeoutError):
                await asyncio.wait_for(begun.wait(), LONGEST_WARMING)
            if prefix in prefixes and prefixes[prefix][1] is begun:
                prefixes[prefix] = now, begun
                yield None
                return
        prefixes[prefix] = now, (begun := asyncio.Event())
        try:
            yield begun.set
        except BaseException:
            if not begun.is_set():  # It cached nothing, so another goes ahead in its place.
                prefixes.pop(prefix, None)
            raise
        finally:
            begun.set()
