"""The interface that `SqlStore` needs from SQLite and Postgres."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import ColumnElement, Connection

from concilio.errors import StoreError
from concilio.stores.word_index import WordIndex


class Unavailable(StoreError):
    """A transient failure, such as a restart. The transaction may still have committed."""


class Database(Protocol):
    """Every method blocks, and is called off the event loop."""

    driver: str
    """This process's name in `runs.driver`."""
    place: str
    errors: tuple[type[Exception], ...]
    """The exceptions that the database's client library raises."""
    words: WordIndex
    is_upgraded: bool
    """False for a read-only file that a migration or its backfill has yet to reach."""

    def reading(self) -> AbstractContextManager[Connection]:
        """A connection on which each statement commits by itself."""

    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction. Always called on the same thread."""

    def attended(self, db: Connection) -> ColumnElement[bool]:
        """A filter on `runs` for those that are queued or that a live process drives."""

    def renew_leases(self, db: Connection, held: Collection[int]) -> None:
        """Take or renew this process's lease on the runs with these numbers."""

    def purge(self) -> None:
        """Erase deleted rows from the disk, as far as a client can."""

    def connections(self) -> tuple[int, int] | None: ...

    def explain(self, error: Exception) -> StoreError: ...

    def close(self) -> None: ...
