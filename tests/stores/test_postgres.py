import asyncio
import subprocess
import traceback
from contextlib import suppress

import psycopg
import pytest

from concilio.api.wiring import open_store
from concilio.errors import ConcilioError, Conflict, StoreError
from concilio.stores.postgres import Postgres
from concilio.stores.sql import SqlStore
from tests.stores.batches import created, event, queued
from tests.support.command import concilio, concilio_json
from tests.support.postgres import postgres_server, query, tool
from tests.support.servers import free_port


@pytest.mark.parametrize(
    ("address", "remedy"),
    [
        ("concilio:wrong-sesame@127.0.0.1:{port}/postgres", "Check the user and the password"),
        ("127.0.0.1:{port}/postgres?user=concilio&password=sesame", "Check the user and the pass"),
        ("concilio:open%40sesame%2F100%25@127.0.0.1:{port}/absent", "Create the database"),
        ("concilio:sesame@127.0.0.1:{closed}/postgres", "Check that the server is up"),
        ("concilio:open@sesame@127.0.0.1:{port}/postgres", "write @ as %40"),
        ("concilio:open/sesame@127.0.0.1:{port}/postgres", "write @ as %40"),
        ("127.0.0.1:{port}?user=concilio&password=open@sesame", "write @ as %40"),
        ("concilio:sesame%@127.0.0.1:{port}/postgres", "write @ as %40"),
        ("127.0.0.1:sesame/postgres", "USER:PASSWORD@HOST"),
        ("concilio:sesame@127.0.0.1:{port}/postgres?ssl_mode=x", "only libpq's parameters"),
        ("concilio:sesame@127.0.0.1:{port}/postgres?pool_size=1", "pool_size .* from 2"),
    ],
)
async def test_a_wrong_address_gets_a_remedy_and_never_shows_its_password(
    postgres, opened, address, remedy
):
    url = "postgresql://" + address.format(port=postgres.port, closed=free_port())

    with pytest.raises(ConcilioError, match=remedy) as raised:
        await opened(url).find("last")

    assert "sesame" not in "".join(traceback.format_exception(raised.value))


async def test_the_pool_has_the_size_in_the_address_and_no_more(postgres, opened):
    url = postgres.empty_database()
    store = opened(f"{url}?pool_size=2&sslmode=disable")

    await asyncio.gather(*(queued(store) for _ in range(20)), *(store.backlog() for _ in range(50)))

    sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    assert query(url, f"{sessions} AND application_name = 'concilio'") == [(2,)]
    assert store.connections() == (0, 2)


async def test_a_driver_that_writes_nothing_for_longer_than_its_lease_keeps_its_run(
    postgres, opened
):
    url = postgres.empty_database()
    claim = await created(opened(f"{url}?lease=2"))
    [(first,)] = query(url, "SELECT alive_until FROM runs")

    while query(url, "SELECT alive_until FROM runs")[0][0] < first + 2:
        await asyncio.sleep(0.05)

    with pytest.raises(Conflict):
        await opened(url).claim(claim.run)


async def test_a_replica_that_froze_while_it_held_a_lock_is_put_out(postgres, opened):
    url = postgres.empty_database()
    store = opened(f"{url}?lease=2")
    run = await queued(store)
    frozen = psycopg.connect(url, application_name="concilio")
    frozen.execute("SELECT * FROM runs FOR UPDATE")

    for _ in range(60):
        with suppress(StoreError):
            await store.claim(run)
            break

    with pytest.raises(psycopg.OperationalError):
        frozen.commit()
    assert (await store.driver_status(run)).driven


async def test_an_append_waits_for_a_restart_and_gives_up_on_a_long_outage(opened):
    with postgres_server() as server:
        url = server.empty_database()
        patient, hasty = opened(url), SqlStore(Postgres(url), patience=0)
        claim, hasty_claim = await created(patient), await created(hasty)

        server.stop()
        appending = asyncio.create_task(patient.append(claim, event(2, "paid for")))
        with pytest.raises(StoreError, match="Check that the server is up"):
            await hasty.append(hasty_claim, event(2))
        assert not appending.done()
        await asyncio.to_thread(server.start)
        await appending

        assert await hasty.count(claim.run) == 2
        await hasty.close()


async def test_an_append_waits_out_a_standby_and_keeps_no_connection_to_it(postgres, opened):
    url, admin = postgres.empty_database("standby"), postgres.url("postgres")
    store = opened(url)
    claim = await created(store)
    query(admin, "ALTER DATABASE standby SET default_transaction_read_only = on")
    query(admin, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'standby'")

    appending = asyncio.create_task(store.append(claim, event(2, "paid for")))
    with pytest.raises(StoreError, match="read-only"):
        await queued(store)
    query(admin, "ALTER DATABASE standby RESET default_transaction_read_only")

    await queued(store)
    await appending


async def test_a_commit_whose_answer_was_lost_is_not_written_twice(postgres):
    cut = asyncio.Event()

    async def relay(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", postgres.port)

        async def pipe(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    if source is from_server and b"COMMIT" in data and cut.is_set():
                        cut.clear()
                        break
                    sink.write(data)
            sink.close()

        await asyncio.gather(pipe(from_client, to_server), pipe(from_server, to_client))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        port = proxy.sockets[0].getsockname()[1]
        store = open_store(postgres.empty_database().replace(f":{postgres.port}/", f":{port}/"))
        claim = await created(store)

        cut.set()
        await store.append(claim, event(2, "once"))

        assert not cut.is_set()
        assert (await store.read(claim.run)).bodies == [b"event 1", b"event 2"]
        await store.close()


def test_a_run_restored_from_a_dump_still_verifies(postgres, tmp_path):
    old, new = postgres.empty_database(), postgres.empty_database("restored")
    dump = tmp_path / "runs.dump"
    record = concilio_json("ask", "Which battery?", "--model", "noop", env={"CONCILIO_STORE": old})

    subprocess.run([tool("pg_dump"), "--format=custom", f"--file={dump}", old], check=True)
    subprocess.run([tool("pg_restore"), f"--dbname={new}", dump], check=True)

    concilio("verify", record["id"], env={"CONCILIO_STORE": new})
    assert concilio_json("show", "last", env={"CONCILIO_STORE": new}) == record
