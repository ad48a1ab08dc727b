import asyncio
import os
import re
import sqlite3
import stat
from contextlib import closing

import pytest

from concilio import Engine
from concilio.errors import StoreError
from concilio.stores.sql import SqlStore
from concilio.stores.sqlite import QUICK_REWRITE, Sqlite
from tests.stores.batches import created, event, queued, stopped
from tests.support.command import concilio
from tests.support.workloads import one_step


async def test_the_store_and_the_key_are_readable_by_their_owner_alone(tmp_path, monkeypatch):
    folder = tmp_path / "new"
    monkeypatch.setenv("CONCILIO_SIGNING_KEY", str(folder / "key.pem"))
    async with Engine(store=folder / "runs.db", model="noop") as engine:
        await engine.run(one_step())

        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}

    assert {"runs.db", "runs.db-wal", "runs.db-shm", "runs.db-drivers", "key.pem"} < set(modes)
    assert {name for name, mode in modes.items() if mode & 0o077} == set()


async def test_a_deleted_run_leaves_nothing_in_the_files(opened, home):
    store = opened(str(home / "runs.db"))
    run = await stopped(store, title="Project Nightjar")

    def on_disk():
        return b"".join(path.read_bytes() for path in home.glob("runs.db*") if path.is_file())

    assert b"Nightjar" in on_disk()
    await store.delete(run)
    assert b"Nightjar" not in on_disk()


async def test_a_large_store_is_rewritten_only_while_no_run_is_going_on(opened, home):
    path = home / "runs.db"
    store = opened(str(path))
    first, second, going = await stopped(store), await stopped(store), await created(store)
    os.truncate(path, QUICK_REWRITE + 4096)

    with pytest.raises(StoreError, match=r"that is done(.|\n)*VACUUM"):
        await store.delete(first)
    assert await store.count(first) == 0

    await store.release(going)
    await store.delete(second)
    assert path.stat().st_size < 2**20


async def test_many_who_look_at_a_dead_driver_do_not_take_each_other_for_it(opened, home):
    stores = [opened(str(home / "runs.db")) for _ in range(3)]
    run = await queued(stores[0])
    with closing(sqlite3.connect(home / "runs.db", isolation_level=None)) as db:
        db.execute("UPDATE runs SET driver = 'gone'")
    looks = asyncio.gather(*(store.driver_status(run) for store in stores for _ in range(40)))
    while not looks.done():
        sum(range(300_000))  # A busy process, whose threads wait long for their turns.
        await asyncio.sleep(0)

    assert {driver_status.status for driver_status in await looks} == {"interrupted"}


def test_using_sqlite_loads_nothing_that_only_postgres_or_an_upgrade_needs():
    loaded = concilio("list", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr

    assert "sqlalchemy.dialects.sqlite" in loaded
    assert not re.search("alembic|psycopg|dialects.postgresql", loaded)


async def test_a_file_that_is_no_store_is_named_and_left_alone(opened, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("Not a database. " * 100)

    with pytest.raises(StoreError, match=r"notes\.txt(.|\n)*CONCILIO_STORE"):
        await opened(str(path)).find("last")
    assert path.read_text() == "Not a database. " * 100


async def test_a_program_that_keeps_the_file_locked_is_reported(home):
    store = SqlStore(Sqlite(home / "runs.db", lock_wait=0.1))
    claim = await created(store)

    with closing(sqlite3.connect(home / "runs.db", isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="Another program holds it"):
            await store.append(claim, event(2))

    await store.append(claim, event(2))
    await store.close()
