"""The release's runs are added to the word index, and get today's titles."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest

from concilio import Archive, Query
from concilio.errors import StoreError
from concilio.stores.backfill import AT_ONCE
from concilio.stores.sql import SqlStore
from concilio.stores.sqlite import Sqlite
from concilio.verify.redaction import redact
from tests.released.test_released import DATA, runs  # noqa: F401 (a fixture)
from tests.support.postgres import query


def sql(place, statement):
    if "://" in place:
        return query(place, statement)
    with closing(sqlite3.connect(place, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


async def found(archive, text):
    return {run.id: run for run in await archive.runs(Query(text=text, limit=None))}


async def test_its_runs_are_found_by_words_that_it_did_not_search(runs, place):  # noqa: F811
    run, damaged = runs["completed"]["id"], runs["cancelled"]["id"]
    number = f"(SELECT number FROM runs WHERE id = '{damaged}')"
    sql(place, f"DELETE FROM events WHERE number = 2 AND run = {number}")
    sql(place, f"UPDATE runs SET title = 'Platform' WHERE id = '{run}'")
    for n in range(2 * AT_ONCE):  # Rows with no journal at all, and more than one batch of them.
        sql(
            place,
            "INSERT INTO runs (id, epoch, ceremony, title, status, models, started, calls) "
            f"VALUES ('{n:032}', 1, 'old', 'A wombat', 'failed', '', 0, 0)",
        )

    async with Archive() as one, Archive() as other:
        assert len(await one.runs(Query(limit=3))) == 3
        assert sql(place, "SELECT count(*) FROM unindexed") == [(len(runs) + 2 * AT_ONCE - 3,)]
        both = await asyncio.gather(found(one, "wombats"), found(other, "wombats"))
        assert [len(each) for each in both] == [2 * AT_ONCE] * 2

        objection = next(it for s in (await one.record(run)).steps for it in s.objections.values())
        hit = (await found(one, f'"{objection.text}"'))[run]
        assert (hit.title, hit.matches[0].place) == ("A 45 minute flight.", "objection")
        assert {run, damaged} <= (await found(one, "flights")).keys()
        assert sql(place, "SELECT count(*) FROM unindexed") == [(0,)]

        await redact(one, run, ["45 minute"])
        assert run not in await found(other, '"45 minute"')


class ReadOnly(Sqlite):
    """As in a folder that cannot be written, which no folder is for root."""

    _read_only = True


async def test_a_read_only_store_is_searched_as_it_is_or_says_why_not(home):
    async def search():
        store = SqlStore(ReadOnly(home / "runs.db"))
        async with Archive(store) as archive:
            assert await archive.runs()
            return await found(archive, "FLIGHT")

    shutil.copyfile(DATA / "runs.db", home / "runs.db")
    before = await search()
    async with Archive() as archive:
        await archive.runs(Query(limit=1))
    with pytest.raises(StoreError, match="not yet indexed"):
        await search()
    async with Archive() as archive:
        await found(archive, "flight")

    assert before and before.keys() <= (await search()).keys()
