"""`run` and `ask` for programs that are not async. Each opens an engine for that one run."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, overload

from pydantic import BaseModel

from concilio.api.adhoc import Asking
from concilio.api.archive import within
from concilio.api.engine import CeremonyLike, Engine
from concilio.api.intake import Sources
from concilio.api.typed import TypedRecord
from concilio.journal.record import Record


def run(
    ceremony: CeremonyLike,
    inputs: Mapping[str, Any] | None = None,
    sources: Sources = (),
    **settings: Any,
) -> Record:
    """Run a ceremony. `settings` are those of `Engine`, such as `model` and `budget`."""
    return _block(lambda engine: engine.run(ceremony, inputs, sources), settings)


@overload
def ask(question: str, *, output: None = None, **settings: Any) -> Record: ...
@overload
def ask[T: BaseModel](question: str, *, output: type[T], **settings: Any) -> TypedRecord[T]: ...
def ask(question: str, *, output: type[BaseModel] | None = None, **settings: Any) -> Record:
    """Put one question to a council. It takes the keywords of `Engine.ask` and of `Engine`."""
    how = {name: settings.pop(name) for name in settings.keys() & Asking.__annotations__.keys()}
    return _block(lambda engine: engine.ask(question, output=output, **how), settings)


def _block(work: Callable[[Engine], Awaitable[Record]], settings: dict[str, Any]) -> Record:
    if not _in_a_loop():
        return within(lambda: Engine(**settings), work)
    # As in a notebook. Ctrl-C reaches only this thread, which must pass it on.
    interrupted: Future[None] = Future()

    async def until_interrupted(engine: Engine) -> Record:
        task = asyncio.current_task()
        assert task
        asyncio.wrap_future(interrupted).add_done_callback(lambda _: task.cancel())
        return await work(engine)

    with ThreadPoolExecutor(1) as thread:
        run = partial(within, lambda: Engine(**settings), until_interrupted)
        try:
            return thread.submit(copy_context().run, run).result()
        except KeyboardInterrupt:
            interrupted.set_result(None)
            raise


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
