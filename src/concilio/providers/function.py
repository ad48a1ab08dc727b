"""A plain Python function in a model's place: as a seat, a worker or a judge."""

import asyncio
import inspect
import json
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from threading import Thread
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from concilio.domain.prompt import Prompt
from concilio.ports import Heard, Reply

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


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(to_jsonable_python(value), ensure_ascii=False)


class Function:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    async def ask(self, prompt: Prompt, heard: Heard | None = None) -> Reply:
        said = await called(
            self._function, prompt.text if prompt.subject is None else prompt.subject
        )
        if prompt.verdict and str(said) in prompt.labels:
            said = {prompt.verdict: said}
        return Reply(as_text(said))
