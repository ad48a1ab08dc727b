"""`run` and `ask` for programs that are not async. Each opens an engine for that one run."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

from concilio.api.archive import within
from concilio.api.engine import CeremonyLike, Engine
from concilio.api.intake import Sources
from concilio.journal.record import Record


def run(
    ceremony: CeremonyLike,
    inputs: Mapping[str, Any] | None = None,
    sources: Sources = (),
    **settings: Any,
) -> Record:
    """Run a ceremony. `settings` are those of `Engine`, such as `model` and `budget`."""
    return _block(lambda engine: engine.run(ceremony, inputs, sources), settings)


def ask(
    question: str,
    *,
    seats: int | None = None,
    rounds: int = 1,
    options: Sequence[str] = (),
    constraints: Sequence[str] = (),
    criteria: Sequence[str] = (),
    baseline: bool = False,
    tools: Sequence[str] = (),
    inputs: Mapping[str, Any] | None = None,
    sources: Sources = (),
    **settings: Any,
) -> Record:
    """Put one question to a council. `settings` are those of `Engine`."""
    return _block(
        lambda e: e.ask(
            question,
            seats=seats,
            rounds=rounds,
            options=options,
            constraints=constraints,
            criteria=criteria,
            baseline=baseline,
            tools=tools,
            inputs=inputs,
            sources=sources,
        ),
        settings,
    )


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
