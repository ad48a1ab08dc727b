"""How quickly a search answers from many runs, on SQLite and on Postgres.

    python -m benchmarks.search [RUNS] [--only sqlite|postgres]

Each run has about 1,500 words: a question, an input, two results and nine objections. They are
sentences drawn from the standard library's docstrings, so words and phrases are as unevenly common
as in real prose, with names that few runs share. One run in twenty is in made-up Chinese.
A time is that of a page of 25 runs with their matching words. It exits with 1 if one is too slow.
"""

import argparse
import asyncio
import os
import random
import re
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack
from itertools import accumulate, batched
from pathlib import Path
from statistics import median

from concilio import Query
from concilio.api.wiring import open_store
from concilio.journal.stored import Batch
from tests.stores.batches import index
from tests.support.postgres import postgres_server, query

TARGET = 100
"""Milliseconds."""
REPEATS = 9
PAGE = 25
SENTENCES = {"input": [12], "result": [40, 40], "objection": [4] * 9}
CHARACTERS = [*"的一是不了在人有我他", *map(chr, range(0x5000, 0x5C00))]
FREQUENCIES = list(accumulate(1 / rank for rank in range(1, len(CHARACTERS) + 1)))
SEARCHES = {
    "no match": {"text": "zeppelin"},
    "a rare name": {"text": "name4242x"},
    "a word in some runs": {"text": "deadlock"},
    "a word in most runs": {"text": "returning"},
    "the commonest word": {"text": "the"},
    "common words": {"text": "the file is not a string"},
    "a common and a rare word": {"text": "the name4242x"},
    "a word's start": {"text": "config"},
    "the start of many words": {"text": "inte"},
    "a common phrase": {"text": '"of the"'},
    "a rare phrase of common words": {"text": '"value file the"'},
    "Chinese": {"text": "的一"},
    "an id's start": {"text": "00ab"},
    "a common word, few pass the filter": {"text": "the", "status": "failed"},
    "a common word, none passes": {"text": "the file", "ceremony": "absent"},
}


def prose():
    sentences = set()
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if not {"test", "site-packages"} & set(path.parts):
            for text in re.findall(r'(?s)"""(.*?)"""', path.read_text(errors="replace")):
                sentences.update(re.findall(r"[A-Z][^.>=]{30,200}\.", " ".join(text.split())))
    return sorted(sentences)


def made_up(chance, sentences):
    chinese = chance.random() < 0.05

    def text(length):
        if chinese:
            return "".join(chance.choices(CHARACTERS, cum_weights=FREQUENCIES, k=length * 20))
        return " ".join([*chance.choices(sentences, k=length), f"name{chance.randrange(10**5)}x"])

    run, title = chance.randbytes(16).hex(), text(1)[:120]
    texts = [(place, text(length)) for place, lengths in SENTENCES.items() for length in lengths]
    status = "failed" if chance.random() < 0.01 else "completed"
    return run, index(run, texts, title=title, status=status)


async def fill(store, total):
    chance, sentences = random.Random(0), prose()
    for some in batched(range(total), 100, strict=False):
        made = [made_up(chance, sentences) for _ in some]
        await asyncio.gather(*(store.enqueue(run, Batch(1, [b""], [], it)) for run, it in made))


async def timed(store, name, wanted):
    took = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        found = await store.summaries(Query(**wanted, limit=PAGE))
        took.append(1000 * (time.perf_counter() - began))
    print(f"  {name:38} {len(found):3} shown {median(took):6.1f} ms, best {min(took):6.1f}")
    return median(took)


async def search(store):
    took = [await timed(store, name, wanted) for name, wanted in SEARCHES.items()]
    for page in (2, 40):
        earlier = await store.summaries(Query(text="the", limit=PAGE * (page - 1)))
        wanted = {"text": "the", "before": earlier[-1].id}
        took.append(await timed(store, f"page {page} for the commonest word", wanted))
    print(f"  slowest {max(took):.0f} ms against {TARGET}; load {os.getloadavg()[0]:.1f}")
    return max(took)


async def measure(place, total):
    store = open_store(place)
    try:
        await fill(store, total)
        if "://" in place:
            query(place, "VACUUM ANALYZE")  # As autovacuum would have, over the months.
        return await search(store)
    finally:
        await store.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="?", default=20_000)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    options, slowest = parser.parse_args(), 0
    for database in [options.only] if options.only else ["sqlite", "postgres"]:
        print(f"{database}, {options.runs:,} runs", flush=True)
        with ExitStack() as stack:
            if database == "sqlite":
                place = f"{stack.enter_context(tempfile.TemporaryDirectory())}/runs.db"
            else:
                place = stack.enter_context(postgres_server()).empty_database()
            slowest = max(slowest, asyncio.run(measure(place, options.runs)))
    return int(slowest >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
