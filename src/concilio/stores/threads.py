"""Keeps a database's blocking work off the event loop, and turns its errors into ours."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from concilio.stores.database import Database

READERS = 6


class Threads:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Not the loop's default executor: the host program could fill it and block our heartbeats.
        self._readers = ThreadPoolExecutor(READERS, "concilio-read")
        self._writer = ThreadPoolExecutor(1, "concilio-store")

    async def read[T](self, work: Callable[[Connection], T]) -> T:
        """Run `work` in the reader pool, in autocommit mode. It may also update rows."""

        def reading() -> T:
            with self._database.reading() as db:
                return work(db)

        return await self._submit(self._readers, reading)

    async def write[T](self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a transaction on the one writer thread, in order of submission."""

        def writing() -> T:
            with self._database.writing() as db:
                return work(db)

        return await self._submit(self._writer, writing)

    async def purge(self) -> None:
        await self._submit(self._readers, self._database.purge)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._writer, self._database.close)
        self._writer.shutdown()
        self._readers.shutdown(wait=False)

    def _submit[T](self, threads: ThreadPoolExecutor, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(threads, self._translate_errors, work)

    def _translate_errors[T](self, work: Callable[[], T]) -> T:
        failures: tuple[type[Exception], ...] = (SQLAlchemyError, OSError, *self._database.errors)
        try:
            return work()
        except failures as error:
            raise self._database.explain(error) from error
