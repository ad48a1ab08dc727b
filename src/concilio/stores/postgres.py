"""Postgres, the store that replicas share. A run's driver holds a lease on the run's row."""

import math
import secrets
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    QueuePool,
    bindparam,
    create_engine,
    event,
    exc,
    func,
    literal_column,
    select,
    text,
    update,
)
from sqlalchemy.engine import ExceptionContext

from concilio.errors import StoreError, UsageError
from concilio.stores.database import Unavailable
from concilio.stores.migrate import is_current, migrate
from concilio.stores.schema import QUEUED, runs
from concilio.stores.word_index import Gin, WordIndex
from concilio.text.secrets import masked_in_error
from concilio.text.strings import one_line

OWN_PARAMETERS = {"pool_size": (10, 2), "lease": (12, 2)}
"""URL parameters that are ours and not libpq's, each with its default and its minimum."""
DEFAULTS: dict[str, Any] = {
    "application_name": "concilio",
    "connect_timeout": 5,
    # A server that vanishes without closing its sockets is noticed in about 20 seconds.
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
MIGRATION_LOCK = int.from_bytes(b"concilio")
REMEDIES = {
    "password": "Check the user and the password in CONCILIO_STORE.",
    "permission denied": "Let that user own the database, so that it can create the tables.",
    'database "': "Create the database, or correct its name in CONCILIO_STORE.",
    "too many": "Raise the server's max_connections, or lower pool_size in CONCILIO_STORE.",
    "QueuePool": "Raise pool_size in CONCILIO_STORE, or add replicas.",
    "read-only": "Name the primary in CONCILIO_STORE, or add target_session_attrs=read-write.",
    "No space": "Give the server more disk.",
}

# The server's clock is the only one that is read, so replicas need not agree on the time.
_NOW = literal_column("date_part('epoch', statement_timestamp())", Double)
_UP_SINCE = literal_column("date_part('epoch', pg_postmaster_start_time())", Double)
_EVICT = text(
    """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
      AND application_name = current_setting('application_name')
      AND xact_start IS NOT NULL AND wait_event IN ('ClientRead', 'ClientWrite')
      AND state_change < statement_timestamp() - make_interval(secs => :lease)
    """
)


class Postgres:
    errors: tuple[type[Exception], ...] = (psycopg.Error,)
    words: WordIndex = Gin()
    is_upgraded = True

    def __init__(self, url: str) -> None:
        self.driver = secrets.token_hex(8)
        self._address, own = _parse_url(url)
        self._size, self._lease = own["pool_size"], own["lease"]
        host = ":".join(str(self._address[k]) for k in ("host", "port") if k in self._address)
        self.place = f"postgresql://{host}/{self._address.get('dbname', '')}"
        self._ready = False
        self._pool = QueuePool(
            self._connect, self._size, max_overflow=0, timeout=10, pre_ping=True, use_lifo=True
        )
        self._engine = create_engine("postgresql+psycopg://", pool=self._pool, hide_parameters=True)
        event.listen(self._engine, "handle_error", _disconnect_from_standby)
        self._autocommit = self._engine.execution_options(isolation_level="AUTOCOMMIT")
        # A locked row is skipped, and its lease is renewed at the next heartbeat.
        due = select(runs.c.number).where(
            runs.c.number.in_(bindparam("held", expanding=True)),
            runs.c.driver == self.driver,
            runs.c.alive_until < _NOW + self._lease * 5 / 6,
        )
        self._heartbeat = (
            update(runs)
            .where(runs.c.number.in_(due.with_for_update(skip_locked=True)))
            .values(alive_until=_NOW + self._lease)
        )

    def _connect(self) -> Any:
        db = psycopg.connect(**self._address)
        # A replica that freezes in a transaction must not keep its runs' rows locked.
        db.execute(
            f"SET idle_in_transaction_session_timeout = '{self._lease}s';"
            f"SET lock_timeout = '{math.ceil(self._lease / 4)}s';"
            "SET default_transaction_isolation = 'read committed'"
        )
        db.commit()
        return db

    def _prepare(self) -> None:
        if self._ready:
            return
        with self._engine.begin() as db:
            if not is_current(db):
                db.exec_driver_sql(
                    "SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
                )
                db.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                migrate(db)
        self._ready = True

    def reading(self) -> AbstractContextManager[Connection]:
        self._prepare()
        return self._autocommit.connect()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        self._prepare()
        try:
            with self._engine.begin() as db:
                yield db
        except exc.OperationalError as error:
            # No server timeout ends a session frozen mid-pipeline, so terminate the lock's holder.
            if isinstance(error.orig, psycopg.errors.LockNotAvailable):
                with suppress(exc.SQLAlchemyError), self.reading() as db:
                    db.execute(_EVICT, {"lease": self._lease})
            raise

    def attended(self, db: Connection) -> ColumnElement[bool]:
        # After a server restart, every driver gets one lease period in which to renew.
        alive = func.greatest(runs.c.alive_until, _UP_SINCE + self._lease) > _NOW
        return runs.c.driver.is_not(None) & ((runs.c.driver == QUEUED) | alive)

    def renew_leases(self, db: Connection, held: Collection[int]) -> None:
        db.execute(self._heartbeat, {"held": list(held)})

    def purge(self) -> None:
        """Deleted rows stay in the server's files until it vacuums, and in its log and backups."""

    def connections(self) -> tuple[int, int]:
        return self._pool.checkedout(), self._size

    def explain(self, error: Exception) -> StoreError:
        cause = getattr(error, "orig", None) or error
        said = one_line(str(cause.args[0] if cause.args else cause).partition("\n")[0])
        said = masked_in_error(said, [str(self._address.get("password", ""))])
        remedy = next((fix for sign, fix in REMEDIES.items() if sign in said), None)
        lost = isinstance(error, exc.DBAPIError) and error.connection_invalidated
        transient = lost or isinstance(cause, psycopg.OperationalError | exc.TimeoutError)
        return (Unavailable if transient else StoreError)(
            f"the store at {self.place} cannot be used: {said}",
            remedy or "Check that the server is up, and that CONCILIO_STORE names it.",
        )

    def close(self) -> None:
        self._engine.dispose()


def _disconnect_from_standby(fault: ExceptionContext) -> None:
    """After a failover, DNS may lead to a standby, which passes pings but refuses writes."""
    if isinstance(fault.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        fault.is_disconnect = True


def _parse_url(url: str) -> tuple[dict[str, Any], dict[str, int]]:
    """Split a URL into libpq's parameters and ours. libpq's errors quote it, so none is shown."""
    unreadable = UsageError(
        "the store's address cannot be read",
        "Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with only libpq's parameters, "
        "pool_size and lease after a `?`. In a password, write @ as %40, / as %2F and % as %25.",
    )
    authority, _, path = url.partition("://")[2].partition("/")
    if authority.count("@") > 1 or "@" in path + authority.partition("password=")[2]:
        raise unreadable  # Part of the password would be parsed as the host.
    query = url.rpartition("@")[2].partition("?")[2]
    others = [pair for pair in query.split("&") if pair.partition("=")[0] not in OWN_PARAMETERS]
    try:
        address = conninfo_to_dict(url.removesuffix(query) + "&".join(others))
    except psycopg.Error, ValueError:
        raise unreadable from None
    if not str(address.get("port", 0)).replace(",", "0").isdigit():
        raise unreadable
    given, own = dict(parse_qsl(query)), {}
    for name, (default, least) in OWN_PARAMETERS.items():
        value = given.get(name, str(default))
        if not (value.isdecimal() and least <= int(value) <= 3600):
            raise UsageError(f"{name} in the store's address must be from {least} to 3600")
        own[name] = int(value)
    return DEFAULTS | address | {"client_encoding": "utf8"}, own
