"""SQLite, the store that needs no set-up. A driver's lease is a file lock that it holds."""

import os
import secrets
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, QueuePool, create_engine, select
lazy from filelock import BaseFileLock, FileLock

from concilio.errors import StoreError
from concilio.stores.migrate import is_current, is_readable, migrate
from concilio.stores.schema import QUEUED, runs, unindexed
from concilio.stores.word_index import Fts5, WordIndex

LOCK_WAIT = 15
"""Seconds to wait for another process's transaction."""

QUICK_REWRITE = 256 * 2**20
"""Bytes. VACUUM on a store up to this size ends well within `LOCK_WAIT`."""

REMEDIES = {
    "SQLITE_FULL": "Free some disk space.",
    "SQLITE_IOERR": "Check that the disk has space and can be written.",
    "SQLITE_BUSY": "Another program holds it. Close that program.",
    "SQLITE_NOTADB": "Point CONCILIO_STORE at a Concilio store, or at a new file.",
    "SQLITE_READONLY": "It can be read but not changed where it is. Copy it to a folder of yours.",
    "SQLITE_CORRUPT": "Restore a backup.",
}


class Sqlite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error,)
    words: WordIndex = Fts5()
    is_upgraded = True

    def __init__(self, path: Path, lock_wait: float = LOCK_WAIT) -> None:
        self.driver = secrets.token_hex(8)
        self._path, self._lock_wait = path.expanduser().resolve(), lock_wait
        self.place = str(self._path)
        self._driver_lock: BaseFileLock | None = None
        self._writer: Connection | None = None
        self._ready = False
        self._engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1
        )

    @cached_property
    def _read_only(self) -> bool:
        places = (self._path, self._path.parent)
        return self._path.exists() and not all(os.access(it, os.W_OK) for it in places)

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._path.touch(0o600)
        address = self._path.as_uri()
        if self._read_only:  # Unless it is immutable, reading it would need new files beside it.
            address += "?mode=ro" if os.path.exists(f"{self._path}-wal") else "?immutable=1"
        db = sqlite3.connect(
            address,
            timeout=self._lock_wait,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        db.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        return db

    def _prepare(self) -> None:
        if self._ready:
            return
        with self._engine.connect() as db:
            if not (is_readable(db) if self._read_only else is_current(db) and _is_wal(db)):
                # Changing the journal mode ignores the busy timeout, so it needs a lock of our own.
                with self._lock("migration", self._lock_wait):
                    db.exec_driver_sql("PRAGMA journal_mode=WAL")
                    db.exec_driver_sql("BEGIN IMMEDIATE")
                    migrate(db)
                    db.commit()
            if self._read_only:
                self.is_upgraded = is_current(db) and not db.scalar(select(unindexed).limit(1))
        self._ready = True

    def reading(self) -> AbstractContextManager[Connection]:
        self._prepare()
        return self._engine.connect()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        self._prepare()
        db = self._writer = self._writer or self._engine.connect()
        with db.begin():
            db.connection.driver_connection.execute("BEGIN IMMEDIATE")  # type: ignore[union-attr]
            yield db

    def _lock(self, name: str, wait: float = 0) -> BaseFileLock:
        folder = self._path.with_name(f"{self._path.name}-drivers")
        folder.mkdir(exist_ok=True, mode=0o700)
        return FileLock(folder / name, timeout=wait, mode=0o600, thread_local=False)

    def attended(self, db: Connection) -> ColumnElement[bool]:
        drivers = db.scalars(select(runs.c.driver).where(runs.c.driver.is_not(None)).distinct())
        # A driver that appears after this look is alive, so it is the dead that are listed.
        dead = [name for name in drivers.all() if name and not self._is_alive(name)]
        return runs.c.driver.is_not(None) & runs.c.driver.not_in(dead)

    def _is_alive(self, driver: str) -> bool:
        if driver in (QUEUED, self.driver):
            return True
        if self._read_only:  # Its lock cannot be tested from here.
            return os.path.exists(f"{self._path}-drivers/{driver}")
        # Testing a lock takes it, so tests are serialised, or a tester would pass for the driver.
        with self._lock("looking", self._lock_wait).acquire(poll_interval=0.001):
            lock = self._lock(driver)
            try:
                lock.acquire()
            except TimeoutError:
                return True
            _drop(lock)
            return False

    def renew_leases(self, db: Connection, held: Collection[int]) -> None:
        if self._driver_lock is None:
            lock = self._lock(self.driver)
            lock.acquire()
            self._driver_lock = lock

    def purge(self) -> None:
        with self.reading() as db:
            # `secure_delete` misses the copies that a row left behind when its page was split.
            driven = select(1).where(self.attended(db), runs.c.driver != QUEUED).limit(1)
            if self._path.stat().st_size > QUICK_REWRITE and db.scalar(driven):
                raise StoreError(
                    f"that is done, but old copies may remain in {self._path}",
                    "Rewriting so large a file would hold up its runs. When none is going on, "
                    f'run: sqlite3 {self._path} "{Fts5.OPTIMIZE}; VACUUM"',
                )
            db.exec_driver_sql(Fts5.OPTIMIZE)
            db.exec_driver_sql("VACUUM")
            if db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise StoreError(
                    f"old copies remain in {self._path}-wal, which another program is reading",
                    "They go when every program has closed the store.",
                )

    def connections(self) -> None:
        return None

    def explain(self, error: Exception) -> StoreError:
        cause = getattr(error, "orig", None) or error
        code = "_".join(getattr(cause, "sqlite_errorname", "").split("_")[:2])
        remedy = REMEDIES.get(code, "Check that file and its folder, or set CONCILIO_STORE.")
        return StoreError(f"the store at {self._path} cannot be used: {cause}", remedy)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._engine.dispose()
        if self._driver_lock:
            _drop(self._driver_lock)


def _is_wal(db: Connection) -> bool:
    """A backup is not in WAL mode, and until it is again, every reader blocks the writers."""
    return bool(db.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal")


def _drop(lock: BaseFileLock) -> None:
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
