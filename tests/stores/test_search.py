"""The search of runs, which must behave alike on both databases."""

import asyncio
import random
import secrets
import zlib

import pytest

from concilio import Query
from concilio.journal.searched import LONGEST_TEXT
from concilio.stores.searching import RANKED
from tests.stores.batches import created, event, index, stopped
from tests.support.postgres import query


async def holding(store, text, place="result", **fields):
    return await stopped(store, texts=[(place, text)], **fields)


async def found(store, text, **more):
    return [run.id for run in await store.summaries(Query(text=text, **more))]


async def shown(store, text):
    [run] = await store.summaries(Query(text=text))
    return [(it.place, [f.text for f in it.fragments if f.matched]) for it in run.matches]


async def test_words_are_found_in_any_form_and_shown_as_they_were_written(store):
    await holding(store, "Sharding the Café's PostgreSQL in Łódź; Größe, e\u0301tude. Ёлка")
    await holding(
        store, "我们应该对订单表进行分片吗。用Citus。 データベース हिन्दी भाषा", "objection"
    )
    await holding(store, "Add a read replica at 10.0.0.7.", "rejection")
    await stopped(store, texts=[("input", "Replica first, then read"), ("result", "replica 片分")])

    for typed, place, words in [
        ("shard", "result", ["Sharding"]),
        ("SHARDS cafe", "result", ["Sharding", "Café"]),
        ("postgres", "result", ["PostgreSQL"]),
        ("lodz grosse étude елка", "result", ["Łódź", "Größe", "e\u0301tude", "Ёлка"]),
        ("分片", "objection", ["分片"]),
        ("订单\uff0ccitus", "objection", ["订单", "Citus"]),
        ("データ", "objection", ["データ"]),
        ("हिन्दी", "objection", ["हिन्दी"]),
        ('"read replicas"', "rejection", ["read replica"]),
        ("“read replica", "rejection", ["read replica"]),
        ("10.0.0.7", "rejection", ["10.0.0.7"]),
    ]:
        assert await shown(store, typed) == [(place, words)], typed
    assert len(await found(store, "read replica")) == 2
    assert await shown(store, "battery lodz") == [("question", ["battery"]), ("result", ["Łódź"])]
    assert await found(store, '"postgres"') == await found(store, "shard absent") == []


async def test_nothing_that_is_typed_is_query_syntax(store):
    run, chance = await holding(store, "Near and not or: C++"), random.Random(0)
    signs = [
        *"\"'()*^:&|!<->\\%_~{}+\0\ud800\u0301\u3099ﷺ。・ a中",
        "NEAR",
        " OR ",
        "terms:",
        "x" * 3000,
    ]

    for typed in ["NOT", "NEAR(and or)", "or AND", "c++", "!not & (near:*"]:
        assert await found(store, typed) == [run], typed
    for typed in ["near OR absent", "*", '""', "_", "_choose absent"]:
        assert await found(store, typed) == [], typed
    for _ in range(60):
        assert await found(store, "".join(chance.choices(signs, k=6)) + " absent") == []
    assert await found(store, "  ") == [run]


async def test_the_end_of_a_long_text_is_found_however_many_words_a_run_has(store):
    chance = random.Random(0)
    noise = [
        ("input", " ".join(chance.randbytes(20).hex() for _ in range(2000))) for _ in range(14)
    ]
    long = "of the " * (LONGEST_TEXT // 3) + "end of the quokka"
    await stopped(store, texts=[("result", long), *noise])

    assert await shown(store, '"end of the quokka"') == [("result", ["end of the quokka"])]
    assert await found(store, '"end of the of"') == []


async def test_the_best_match_comes_first(store):
    filler = "Some words about other things. " * 20
    named = await holding(store, "", run="face" + "0" * 28)
    asked = await holding(store, filler, title="Which face?")
    often = await holding(store, f"A face, a face and faces. {filler}")
    once = await holding(store, f"A face, a hand and feet. {filler}")
    started = await holding(store, "A facet, a facet.")

    assert await found(store, "FACE") == [named, asked, often, once, started]
    assert await shown(store, named[:8]) == [("id", [named[:8]])]
    assert await found(store, named) == [named]


async def test_pages_give_each_match_once_and_keep_to_the_filters(store):
    async def add(number):
        run, status = secrets.token_hex(16), "waiting" if number % 7 else "failed"
        texts = [("result", "wombat " * (1 + number % 5) + "and more words")]
        await store.enqueue(run, event(1, index=index(run, texts, status=status)))
        return run

    oldest = await holding(store, "", title="A wombat?")
    await asyncio.gather(*map(add, range(RANKED + 30)))
    everything, paged = await found(store, "wombat", limit=None), []
    while page := await found(store, "wombat", limit=90, before=paged[-1] if paged else None):
        paged += page

    assert paged == everything and paged[0] == oldest and len(set(paged)) == RANKED + 31
    failed = await found(store, "wombat", status="failed", limit=None)
    assert set(failed) == set(await found(store, None, status="failed", limit=None))
    assert len(await store.figures(Query(text="wombat", status="failed", limit=None))) == 48
    # The last run of a page may have left the filter by the time that the next page is asked for.
    assert await found(store, "wombat", status="failed", before=oldest, limit=None) == failed


async def test_a_run_is_found_by_its_question_at_once_and_by_the_rest_when_it_stops(store):
    claim = await created(store)
    later = [("result", "The wombat.")]
    await store.append(claim, event(2, index=index(claim.run, later)))
    assert (await found(store, "battery"), await found(store, "wombat")) == ([claim.run], [])

    await store.append(claim, event(3, index=index(claim.run, later, status="waiting")))
    assert await found(store, "wombat") == [claim.run]


@pytest.mark.parametrize("erase", ["redact", "delete"])
async def test_what_is_erased_leaves_the_index_and_its_files(store, place, home, erase):
    def kept():
        if "://" not in place:
            return b"".join(it.read_bytes() for it in home.glob("runs.db*") if it.is_file())
        query(place, "ANALYZE")
        assert not query(place, "SELECT 1 FROM pg_stats WHERE attname IN ('terms', 'lexemes')")
        passages = [zlib.decompress(it) for (it,) in query(place, "SELECT passages FROM indexes")]
        return repr([query(place, "TABLE words"), passages]).encode()

    # An index leaves out the letters that a term shares with the one before, so its end is sought.
    endings = [secrets.token_hex(8) + "q" for _ in range(20)]
    runs = [await holding(store, f"Hire name{it} today.") for it in endings]

    for run, ending in list(zip(runs, endings, strict=True))[::4]:
        assert ending[4:].encode() in kept()
        masked = event(3, index=index(run, status="completed"), erased=["a hash"])
        if erase == "delete":
            await store.delete(run)
        else:
            await store.amend(run, lambda _, batch=masked: batch, queue=False)
        assert ending[4:].encode() not in kept()
        assert await found(store, f"name{ending}") == []
    assert len(await found(store, "hire")) == 15
