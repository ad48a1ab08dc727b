"""Keeps a database's blocking work off the event loop, and turns its errors into ours."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from concilio.stores.database import Database

T = TypeVar("T")
READERS = 6


class Threads:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Not the loop's own threads, which the program around us may fill: heartbeats go here.
        self._readers = ThreadPoolExecutor(READERS, "concilio-read")
        self._writer = ThreadPoolExecutor(1, "concilio-store")

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Beside other work. It may also change rows, by statements that each stand alone."""

        def reading() -> T:
            with self._database.reading() as db:
                return work(db)

        return await self._on(self._readers, reading)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """In a transaction, after those asked for earlier."""

        def writing() -> T:
            with self._database.writing() as db:
                return work(db)

        return await self._on(self._writer, writing)

    async def purge(self) -> None:
        await self._on(self._readers, self._database.purge)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._writer, self._database.close)
        self._writer.shutdown()
        self._readers.shutdown(wait=False)

    def _on(self, threads: ThreadPoolExecutor, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(threads, self._guarded, work)

    def _guarded(self, work: Callable[[], T]) -> T:
        failures: tuple[type[Exception], ...] = (SQLAlchemyError, OSError, *self._database.errors)
        try:
            return work()
        except failures as error:
            raise self._database.explain(error) from error
