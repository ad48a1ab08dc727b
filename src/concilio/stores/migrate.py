"""Brings a database to the current schema. The caller holds a lock that keeps others out."""

from sqlalchemy import Connection, insert, inspect, select

from concilio.domain.errors import StoreError
from concilio.stores.schema import VERSION, metadata, version


def _version(db: Connection) -> str | None:
    return db.scalar(select(version.c.version_num)) if inspect(db).has_table(version.name) else None


def is_current(db: Connection) -> bool:
    return _version(db) == VERSION


def migrate(db: Connection) -> None:
    found = _version(db)
    if found is None and not set(inspect(db).get_table_names()) & set(metadata.tables):
        metadata.create_all(db)
        db.execute(insert(version).values(version_num=VERSION))
    elif found != VERSION:
        raise StoreError(
            f"the store has schema {found or 'unknown'}, and this release knows {VERSION}",
            "If a newer Concilio wrote it, upgrade. Otherwise set CONCILIO_STORE to another place.",
        )
