"""Running other people's code, which may block for any time, beside the event loop."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


async def in_a_thread(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it waits for no free thread, and exiting does not wait for it."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    Thread(target=copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(result)


async def called(function: Callable[[Any], Any], argument: Any) -> Any:
    """The result of a function, async or not. One that is not may block, so it gets a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(argument)
    result = await in_a_thread(partial(function, argument))
    return await result if inspect.isawaitable(result) else result
