import asyncio

import pytest
from sqlalchemy import NullPool, create_engine, insert, inspect, update

from concilio.errors import StoreError
from concilio.journal.summary import Query
from concilio.stores import schema
from concilio.stores.migrate import is_current, migrate, upgrade
from tests.stores.batches import created, event

OLD_RUN = "0" * 32


@pytest.fixture
def database(place):
    url = place.replace("://", "+psycopg://") if "://" in place else f"sqlite:///{place}"
    return create_engine(url, poolclass=NullPool)


def shape(db):
    seen = inspect(db)
    return {
        table: (
            {
                c["name"]: (repr(c["type"]), c["nullable"], c["default"])
                for c in seen.get_columns(table)
            },
            {i["name"]: (i["column_names"], i["unique"]) for i in seen.get_indexes(table)},
            seen.get_pk_constraint(table)["constrained_columns"],
        )
        for table in set(seen.get_table_names()) - {schema.version.name}
    }


def test_the_migrations_lead_to_the_schema_that_a_new_store_gets(database):
    with database.begin() as db:
        migrate(db)
        new = shape(db)
        schema.metadata.drop_all(db)

        upgrade(db, "head")

        assert is_current(db)
        assert shape(db) == new
        assert "runs_unpublished" in new["runs"][1]


async def test_replicas_that_open_an_old_store_at_once_upgrade_it_and_keep_its_events(
    database, opened, place
):
    with database.begin() as db:
        upgrade(db, "0001")
        words = dict.fromkeys(("ceremony", "title", "models"), "old")
        row = {"id": OLD_RUN, "epoch": 1, "status": "interrupted", "started": 0, "calls": 0}
        db.execute(insert(schema.runs).values(row | words))
        db.execute(insert(schema.events).values(run=1, number=1, body=b"as it was"))

    replicas = [opened(place) for _ in range(6)]
    await asyncio.gather(*map(created, replicas))

    claim, stored = await replicas[0].claim(OLD_RUN)
    await replicas[0].append(claim, event(2))
    assert stored.bodies == [b"as it was"]
    assert len(await replicas[1].summaries(Query())) == 7


async def test_a_store_from_a_later_release_is_refused(database, store, other):
    await created(store)
    with database.begin() as db:
        db.execute(update(schema.version).values(version_num="0999"))

    with pytest.raises(StoreError, match=r"has schema 0999(.|\n)*upgrade"):
        await other.find("last")
