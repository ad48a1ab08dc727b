"""Positions with loops, people, panels, sources and executors, stopped at any call."""

import random

import pytest

from concilio import Engine
from concilio.audit.exports import export
from concilio.journal import events as e
from concilio.journal.journal import Journal
from concilio.rules.versions import is_stuck
from concilio.verify.redaction import redact
from concilio.verify.verification import verify_export
from tests.crossed.councils import SECRET, Oracle, answer, ceremony_of


class Shop(Engine):
    """An engine on oracles, with a panel of two judges, that keeps what its executor got."""

    def __init__(self, store, seed, pace, outages=0.0):
        self.orders, self.oracles = [], [Oracle(name, seed, pace, outages) for name in "abj"]
        super().__init__(
            store=store / f"{pace}.db",
            model=self.oracles[:2],
            judge=self.oracles[1:],
            validators={"fit": lambda text: "reason 3" not in text},
            executors={"shop": lambda job: self.orders.append(job.text)},
        )

    async def begin(self, seed):
        prepared = await self.prepare(ceremony_of(seed))
        return await self.start(prepared.with_start(id=f"{seed:032x}"))  # It salts the tie rule.

    async def finish(self, record):
        """Answers every question, resumes while the outage eases, and checks the record."""
        for _ in range(30):
            if record.waiting_for:
                record = await answer(self, record)
            elif record.status == "failed" and not is_stuck(record):
                for oracle in self.oracles:
                    oracle.outages /= 2
                record = await self.resume(record.id)
        assert record.status == "completed", record.reason
        assert verify_export(export(await self.stored(record.id), "json")).faults == []
        answered = [call.key for call in record.calls if call.reply and not call.failure]
        assert len(set(answered)) == len(answered) and len(self.orders) <= 1
        return record


def results(record):
    timing = {"started", "ended", "usage"}
    return record.status, [step.model_dump(exclude=timing) for step in record.steps]


@pytest.mark.parametrize("seed", [0, 3, 4, 21, 62])
async def test_a_run_killed_during_any_call_ends_as_it_would_have(tmp_path, seed):
    async with Shop(tmp_path, seed, 0) as shop:
        whole = await shop.finish(await shop.begin(seed))
        start, *events = Journal.open(await shop.stored(whole.id)).events
    calls = [n for n, event in enumerate(events, 1) if isinstance(event, e.CallStarted)]
    for cut in random.Random(seed).sample(calls, 3):
        async with Shop(tmp_path, seed, cut) as shop:
            journal = Journal.begin(start)
            for event in events[:cut]:
                journal.seal(shop.signer) if isinstance(event, e.Sealed) else journal.add(event)
            await shop.store.enqueue(start.id, journal.take_batch(shop.signer))

            assert results(await shop.finish(await shop.take_up(start.id))) == results(whole)


@pytest.mark.parametrize("seed", [0, 1, 4, 9, 14, 18])
async def test_after_outages_each_position_is_what_its_case_says_and_a_name_can_go(tmp_path, seed):
    async with Shop(tmp_path, seed, seed, outages=0.3) as shop:
        record = await shop.finish(await shop.begin(seed))
        await redact(shop, record.id, [SECRET])
        erased = export(await shop.stored(record.id), "json")

    assert "Zanzibar" not in erased and verify_export(erased).faults == []
    for step in (it for it in record.steps if it.grouping == "positions"):
        seats = [seat for held in step.positions for seat in held.seats]
        cases = [(it.text, step.proposal(it.proposal)) for it in step.positions if it.proposal]
        assert len(set(seats)) == len(seats)
        assert all(text == case.position for text, case in cases if case.stance.value)
