"""What release 0.1.0 stored meets the commands that came after it."""

import shutil

import pytest

from concilio import Engine, UsageError
from concilio.assess.rejudge import rejudge
from concilio.audit.difference import compare
from concilio.audit.exports import export
from concilio.cli.adr_folder import file_decision
from concilio.testing import Scripted, always, taking
from concilio.verify.verification import verify
from tests.released.make import write_key
from tests.released.test_released import CFO, DATA, REPORTED

RUNS = REPORTED["sqlite"]
CONTESTED = ["completed", "seven-seats", "redacted"]


@pytest.fixture
async def engine(home, sim):
    sim("--tokens", 20)
    write_key(home / "key.pem")
    shutil.copyfile(DATA / "runs.db", home / "runs.db")
    async with Engine(executors={"shop": lambda job: "Ordered."}) as opened:
        yield opened


async def test_a_revisit_does_not_take_its_stored_default_for_leave_to_act_on_a_tie(engine):
    seats = [Scripted(taking(it, f"We {it}.")) for it in ("buy", "rent")]
    record = await engine.revisit(RUNS["completed"]["id"], model=seats, judge=always("A"))
    record = await engine.approve(record.id, "Yes.", by=CFO)

    assert {record.definition.deliberation(it).on_tie for it in ("choose", "order")} == {None}
    assert "that of 0.1.0" in record.revisit.changes[-1]
    assert "as it is a tie" in record.waiting_for[0].prompt


async def test_a_run_that_would_not_verify_is_not_filed(engine, tmp_path):
    with pytest.raises(UsageError, match="cannot be filed"):
        file_decision(await engine.stored(RUNS["killed"]["id"]), (), tmp_path / "decisions")

    assert not (tmp_path / "decisions").exists()


async def test_its_decisions_can_be_followed_up_revisited_judged_again_and_filed(engine):
    for name in ("completed", "contract", "delegate", "seven-seats", "redacted"):
        old = await engine.record(RUNS[name]["id"])
        later = [await engine.ask("And then?", seats=1, follow=old.id, model="vllm:sim")]
        later += [await rejudge(engine, old.id, judge="vllm:sim")] if name in CONTESTED else []
        later += [await engine.revisit(old.id, model="vllm:sim")]

        assert old.id in export(await engine.stored(old.id), "adr")
        for record in later:
            assert record.status in ("completed", "waiting"), record.reason
            assert verify(await engine.stored(record.id)).faults == []
            assert compare(old, record).sections
