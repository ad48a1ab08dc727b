"""Brings a database to the current schema. The caller must hold the migration lock."""

from pathlib import Path

from sqlalchemy import Connection, insert, inspect, select

from concilio.errors import StoreError, needs_extra
from concilio.stores.schema import VERSION, metadata, version


def _version(db: Connection) -> str | None:
    return db.scalar(select(version.c.version_num)) if inspect(db).has_table(version.name) else None


def is_readable(db: Connection) -> bool:
    """Whether its runs can be read as they are. Later schemas than 0002 have only added to it."""
    return "0002" <= (_version(db) or "") <= VERSION


def is_current(db: Connection) -> bool:
    return _version(db) == VERSION


def migrate(db: Connection) -> None:
    found = _version(db)
    if found is None and not set(inspect(db).get_table_names()) & set(metadata.tables):
        metadata.create_all(db)
        db.execute(insert(version).values(version_num=VERSION))
    elif found is not None and found.isdigit() and found < VERSION:
        upgrade(db, VERSION)
    elif found != VERSION:
        raise StoreError(
            f"the store has schema {found or 'unknown'}, and this release knows {VERSION}",
            "If a newer Concilio wrote it, upgrade. Otherwise set CONCILIO_STORE to another place.",
        )


def upgrade(db: Connection, to: str) -> None:
    try:
        from alembic import command
        from alembic.config import Config
    except ImportError as error:
        raise needs_extra("cluster", error) from None

    config = Config(attributes={"connection": db})
    scripts = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    command.upgrade(config, to)
