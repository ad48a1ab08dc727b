"""The rules of the store, which hold on SQLite and on Postgres alike."""

import asyncio
from datetime import UTC, datetime

import pytest

from concilio.errors import Conflict, NoSuchRun
from concilio.journal.stored import Batch
from concilio.journal.summary import Query
from concilio.ports import Backlog, DriverStatus, Stale, UnpublishedEvents
from tests.stores.batches import created, event, index, queued, salted, stopped


async def test_bytes_and_texts_come_back_exactly(store, other):
    claim = await created(store)
    bodies = [bytes(range(256)), b"\x00", b"x" * 2_000_000]
    texts = [salted(text) for text in ("a\0b", "", "한국어 🙂", "y" * 3_000_000)]

    await store.append(claim, Batch(2, bodies, texts))

    stored = await other.read(claim.run)
    assert stored.bodies == [b"event 1", *bodies]
    assert set(texts) < set(stored.texts)
    assert await other.count(claim.run) == 4


async def test_many_runs_append_at_once_and_each_keeps_its_order(store):
    async def write():
        claim = await created(store)
        for number in range(2, 12):
            await store.append(claim, event(number, f"text {number}"))
        return await store.read(claim.run)

    for stored in await asyncio.gather(*(write() for _ in range(30))):
        assert stored.bodies == [b"event %d" % number for number in range(1, 12)]


async def test_of_two_who_store_the_same_id_one_does(store, other):
    results = await asyncio.gather(
        created(store, "a" * 32), created(other, "a" * 32), return_exceptions=True
    )

    assert sorted(type(result).__name__ for result in results) == ["Claim", "Conflict"]


async def test_a_run_cannot_be_claimed_from_a_live_driver(store, other):
    claim = await created(store)

    with pytest.raises(Conflict, match="already being driven"):
        await other.claim(claim.run)
    assert await other.driver_status(claim.run) == DriverStatus("running", driven=True, crashes=0)


async def test_of_many_who_claim_a_queued_run_one_gets_it(store, opened, place):
    run = await queued(store)

    rivals = [opened(place).claim(run) for _ in range(5)]
    results = await asyncio.gather(*rivals, return_exceptions=True)

    assert sorted(type(result).__name__ for result in results) == ["Conflict"] * 4 + ["tuple"]


async def test_a_stale_driver_writes_nothing_and_its_neighbours_are_unharmed(store, other):
    stale, neighbour = await created(store), await created(store)
    await other.amend(stale.run, lambda _: Batch(2, [b"cancelled"], []), queue=False)

    results = await asyncio.gather(
        store.append(stale, event(2, "late")),
        store.append(neighbour, event(2)),
        return_exceptions=True,
    )

    assert [type(result) for result in results] == [Stale, type(None)]
    stored = await store.read(stale.run)
    assert stored.bodies == [b"event 1", b"cancelled"]
    assert [text.text for text in stored.texts] == ["first"]


async def test_a_driver_that_is_not_writing_still_learns_that_its_run_was_taken(store, other):
    claim = await created(store)

    await other.amend(claim.run, lambda _: event(2), queue=False)

    await asyncio.wait_for(claim.lost.wait(), 60)


async def test_letting_go_late_does_not_free_the_next_drivers_run(store, other):
    first = await created(store)
    await other.amend(first.run, lambda _: event(2, index=index(first.run)), queue=True)
    await other.claim(first.run)

    await store.release(first)

    assert (await store.driver_status(first.run)).driven


async def test_amendments_made_at_once_each_see_the_one_before(store, opened, place):
    run = await stopped(store, "waiting")

    def decide(stored):
        return event(len(stored.bodies) + 1)

    await asyncio.gather(*(opened(place).amend(run, decide, queue=False) for _ in range(6)))

    assert await store.count(run) == 8


async def test_an_amendment_that_is_refused_changes_nothing(store):
    claim = await created(store)

    def refuse(_):
        raise Conflict("no")

    with pytest.raises(Conflict):
        await store.amend(claim.run, refuse, queue=False)
    await store.append(claim, event(2))
    assert await store.count(claim.run) == 2


async def test_erased_texts_and_deleted_runs_are_gone(store):
    run, kept, going = await stopped(store), await stopped(store), await created(store)

    await store.amend(
        run, lambda stored: event(3, "[masked]", erased=[stored.texts[0].hash]), queue=False
    )
    assert [text.text for text in (await store.read(run)).texts] == ["[masked]"]

    await store.delete(run)
    with pytest.raises(NoSuchRun):
        await store.read(run)
    with pytest.raises(Conflict):
        await store.delete(going.run)
    assert [summary.id for summary in await store.summaries(Query())] == [going.run, kept]


async def test_a_queued_run_can_be_deleted_without_being_read(store):
    await store.delete(await queued(store))

    assert await store.unattended() == []


async def test_runs_that_need_a_driver_are_listed_oldest_first_and_counted(store, opened, place):
    leaver = opened(place)
    dropped = await created(leaver)
    await leaver.release(dropped)
    interrupted, new = await stopped(store, "interrupted"), await queued(store)
    await created(store), await stopped(store, "waiting"), await stopped(store, "failed")

    assert await store.unattended() == [dropped.run, interrupted, new]
    assert await store.unattended(1) == [dropped.run]
    assert await store.backlog() == Backlog(queued=3, running=1, waiting=1)
    assert await store.driver_status(dropped.run) == DriverStatus(
        "interrupted", driven=False, crashes=0
    )
    assert await store.driver_status(new) == DriverStatus("running", driven=False, crashes=0)


async def test_a_run_is_found_by_a_unique_prefix_or_as_the_last(store):
    first, second = "aa0" + "f" * 29, "aaa" + "0" * 29
    await created(store, first), await created(store, second)

    assert await store.find("AA0") == first
    assert await store.find("last") == second
    for reference, why in [("aa", "several"), ("b", "no run"), ("a\0%", "does not name")]:
        with pytest.raises(NoSuchRun, match=why):
            await store.find(reference)


async def test_queries_match_the_same_runs_whatever_they_hold(store):
    later = datetime(2027, 6, 1, tzinfo=UTC)
    plain = await stopped(
        store, texts=[("input", "a lithium battery")], models="vllm:Gemma", outcome="clear"
    )
    odd = await stopped(
        store,
        "failed",
        texts=[("input", "100% a_b nul\0here")],
        title="x\0y",
        ceremony="n\0l",
        started=later,
    )

    async def found(**query):
        return [summary.id for summary in await store.summaries(Query(**query))]

    assert await found(text="BATTERY lithium") == await found(model="gemma") == [plain]
    assert await found(outcome="clear") == await found(before=odd) == [plain]
    assert (
        await found(text="100%")
        == await found(text="a_b")
        == await found(text="nul\0here")
        == [odd]
    )
    assert await found(ceremony="n\0l") == await found(since=later) == [odd]
    assert await found(status="failed") == await found(limit=1) == [odd]
    assert await found(text="\ud800") == await found(model="'; --") == []
    assert await store.figures(Query(status="failed")) == [
        {"id": odd, "ceremony": "n l", "title": "x y", "status": "failed", "steps": [1, None]}
    ]


async def test_the_outbox_gives_each_stretch_to_one_taker_until_it_is_published(store, other):
    claim = await created(store)
    run = claim.run

    [first] = await store.outbox.take(10, 600)
    await store.append(claim, event(2, index=index(run)))
    await store.append(claim, event(3))
    assert first == UnpublishedEvents(run, 0, 1)
    assert await other.outbox.take(10, 600) == []

    await store.outbox.published(first)
    [second] = await other.outbox.take(10, 600)
    assert second == UnpublishedEvents(run, 1, 2)

    await other.outbox.published(second)
    await store.outbox.published(first)
    assert await store.outbox.take(10, 600) == []


async def test_a_stretch_whose_taker_fell_silent_is_given_out_again(store, other):
    runs = [await queued(store) for _ in range(3)]

    await store.outbox.take(10, -1)

    assert [stretch.run for stretch in await other.outbox.take(2, 600)] == runs[:2]
