"""Runs user code, which may block indefinitely, off the event loop."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from threading import Thread
from typing import Any


async def in_a_thread[T](work: Callable[[], T]) -> T:
    """Run `work` in a new daemon thread, so that it needs no pool slot and never delays exit."""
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
    """Call a sync or async function. A sync one may block, so it runs in a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(argument)
    result = await in_a_thread(partial(function, argument))
    return await result if inspect.isawaitable(result) else result
