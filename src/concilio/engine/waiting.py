"""Stopping to wait for a person or for budget, without losing the work under way beside it."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import cast


class Waiting(Exception):
    """The run cannot go on by itself. The message says what it waits for."""


async def gather_all[T](work: Iterable[Awaitable[T]]) -> list[T]:
    """Run side by side. If some must wait, the others still get as far as they can."""
    if len(work := list(work)) < 2:  # A task of its own would cost more than most of these do.
        return [await only for only in work]
    results = await asyncio.gather(*work, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise next((error for error in errors if not isinstance(error, Waiting)), errors[0])
    return cast("list[T]", results)
