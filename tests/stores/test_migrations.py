import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, insert, update

from concilio.domain.errors import StoreError
from concilio.domain.summary import Query
from concilio.stores import schema
from concilio.stores.migrate import upgrade
from tests.stores.batches import created, event

OLD_RUN = "0" * 32


@pytest.fixture
def database(place):
    url = place.replace("://", "+psycopg://") if "://" in place else f"sqlite:///{place}"
    return create_engine(url, poolclass=NullPool)


def test_the_migrations_build_the_schema_that_the_code_uses(database):
    with database.begin() as db:
        upgrade(db, "head")
        context = MigrationContext.configure(db)

        assert context.get_current_revision() == schema.VERSION
        changes = compare_metadata(context, schema.metadata)
    assert [change for change in changes if "alembic_version" not in str(change)] == []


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
