"""What differs from one database to another."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import ColumnElement, Connection

from concilio.errors import StoreError


class Unavailable(StoreError):
    """A fault that may pass, such as a restart. A transaction that met it may have committed."""


class Database(Protocol):
    """Every method blocks, and is called off the event loop."""

    driver: str
    """This process's name in `runs.driver`."""
    place: str
    errors: tuple[type[Exception], ...]
    """What its own client library raises."""

    def reading(self) -> AbstractContextManager[Connection]:
        """A connection on which each statement commits by itself."""

    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction. Always called on the same thread."""

    def attended(self, db: Connection) -> ColumnElement[bool]:
        """The condition on `runs` that a live process drives the run, or that it is queued."""

    def show_presence(self, db: Connection, held: Collection[int]) -> None:
        """Let others know that this process lives and drives the runs with these numbers."""

    def purge(self) -> None:
        """Leave no trace on disk of what was just deleted, as far as a client can see to it."""

    def connections(self) -> tuple[int, int] | None: ...

    def explain(self, error: Exception) -> StoreError: ...

    def close(self) -> None: ...
