"""Batches as a store sees them: bytes that it must keep, and a summary."""

import secrets
from datetime import UTC, datetime

from concilio.journal.searched import as_lines
from concilio.journal.stored import Batch
from concilio.journal.summary import Index, Summary
from concilio.journal.texts import SaltedText, text_hash


def salted(text):
    salt = secrets.token_bytes(16)
    return SaltedText(text_hash(salt, text), salt, text)


def index(run, texts=(), **fields):
    usual = {
        "ceremony": "drone",
        "title": "Choose a battery",
        "status": "running",
        "outcome": None,
        "attendance": None,
        "models": "noop",
        "started": datetime(2027, 1, 1, tzinfo=UTC),
        "ended": None,
        "calls": 0,
        "cost": None,
    }
    summary = Summary(id=run, **usual | fields)
    return Index(summary, as_lines([("question", summary.title), *texts]), {"steps": [1, None]})


def event(number, *texts, **more):
    return Batch(number, [b"event %d" % number], [salted(text) for text in texts], **more)


async def created(store, run=None, **fields):
    run = run or secrets.token_hex(16)
    return await store.create(run, event(1, "first", index=index(run, **fields)))


async def queued(store):
    run = secrets.token_hex(16)
    await store.enqueue(run, event(1, "first", index=index(run)))
    return run


async def stopped(store, status="completed", run=None, **fields):
    claim = await created(store, run)
    await store.append(claim, event(2, index=index(claim.run, status=status, **fields), last=True))
    return claim.run
