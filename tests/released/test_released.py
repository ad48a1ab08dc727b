"""What release 0.1.0 stored opens whole, verifies, is listed, and goes on to its end."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from concilio import Engine, Person, Query, Untrusted
from concilio.audit.exports import export
from concilio.journal.export import exported_record
from concilio.journal.journal import Journal
from concilio.verify.adoption import adopt
from concilio.verify.redaction import redact
from concilio.verify.verification import verify, verify_export
from tests.released.make import write_key
from tests.support.postgres import query, tool

DATA = Path(__file__).with_name("0.1.0")
REPORTED = json.loads((DATA / "runs.json").read_text())
SEALED = ["at-a-gate", "at-a-limit", "interrupted", "failed"]
UNSIGNED = ["killed", "killed-after-approval", "approved-and-queued", "queued"]
CFO = Person(name="bo", roles=("cfo",))


@pytest.fixture
def runs(place, home):
    """The release's store and key, in place of the test's own. Gives its runs by name."""
    write_key(home / "key.pem")
    if not place.startswith("postgresql"):
        shutil.copyfile(DATA / "runs.db", place)
        return REPORTED["sqlite"]
    restore = [tool("pg_restore"), "--no-owner", "--dbname", place, DATA / "postgres.dump"]
    subprocess.run(restore, check=True)
    # The killed runs' drivers are long dead, but a server that has just started gives each a lease.
    query(place, "UPDATE runs SET driver = NULL WHERE driver <> 'queued'")
    return REPORTED["postgres"]


@pytest.fixture
def orders():
    return []


@pytest.fixture
async def engine(runs, sim, orders):
    sim("--tokens", 20)
    async with Engine(executors={"shop": lambda job: orders.append(job.text)}) as opened:
        yield opened


async def to_its_end(engine, run):
    record = await engine.resume(run, max_calls=100, model="vllm:sim")
    while record.waiting_for:
        record = await engine.approve(run, "Yes.", by=CFO)
    return record


@pytest.mark.parametrize("name", REPORTED["sqlite"])
def test_an_export_verifies_as_it_did(name):
    result = verify_export((DATA / "exports" / f"{name}.json").read_bytes())

    if REPORTED["sqlite"][name]["verified"]:
        assert result.faults == []
        assert not [what for what in result.not_recomputed if "lacks" in what]
    else:
        [fault] = result.faults
        assert fault.startswith("no seal covers")


def test_an_export_is_held_to_the_fields_of_its_own_version():
    whole = json.loads((DATA / "exports" / "completed.json").read_text())
    newer = json.dumps(whole | {"record": whole["record"] | {"adoptions": []}})
    del whole["record"]["definition"]["steps"][2]["config"]["quorum"]

    assert verify_export(newer).faults[0].startswith("record.adoptions is []")
    assert "config.quorum is absent" in verify_export(json.dumps(whole)).faults[0]


async def test_every_run_opens_whole_verifies_and_is_listed(engine, runs):
    listed = {run.id for run in await engine.runs(Query(limit=None))}

    assert listed == {run["id"] for run in runs.values()}
    for name, run in runs.items():
        record, stored = await engine.record(run["id"]), await engine.stored(run["id"])
        assert (record.text, record.events) == (run["text"], run["events"])
        assert record.usage.calls == run["calls"]
        assert record.attribution == ("unattributed" if name in UNSIGNED else "trusted")
        assert verify(stored, engine.trusted_keys).verified == run["verified"]
        assert verify_export(export(stored, "json")).verified == run["verified"]
        assert run["id"] in export(stored, "md") and "</html>" in export(stored, "html")
        if runs is REPORTED["sqlite"]:
            journal = Journal.open(stored)
            now = exported_record(journal.record, journal.start.definition, "concilio-export-1")
            assert now == json.loads((DATA / "exports" / f"{name}.json").read_text())["record"]
    assert [exam.pairs for exam in await engine.store.calibrations(["vllm:judge"])] == [32]


async def test_a_run_that_it_sealed_goes_on_under_its_own_rules_and_stays_trusted(
    engine, runs, orders
):
    for name in SEALED:
        record = await to_its_end(engine, runs[name]["id"])
        result = verify(await engine.stored(record.id), engine.trusted_keys)

        assert (record.status, record.rules, result.faults) == ("completed", 1, [])
        assert result.recomputed["ranking"] and result.recomputed["transition"]
    assert len(orders) == 1


async def test_a_run_that_it_left_unsigned_goes_on_only_once_adopted(engine, runs, orders):
    for name in UNSIGNED:
        run = runs[name]["id"]
        with pytest.raises(Untrusted, match="--adopt"):
            await engine.resume(run)
        assert await adopt(engine, run, "olga")
        record = await to_its_end(engine, run)
        stored = await engine.stored(run)

        assert (record.status, record.attribution) == ("completed", "adopted")
        assert verify(stored).verdict == "intact; adopted with events that nobody signed"
        assert verify(stored, engine.trusted_keys).faults[0].startswith("nobody signed event")
        approvers = [(q.decision.by.name, q.decision.attributed) for q in record.questions]
        assert approvers == (
            [("ana", False), ("bo", True), ("bo", True)] if "approv" in name else []
        )
    assert len(orders) == 2


async def test_a_finished_run_can_still_be_redacted(engine, runs):
    run = runs["completed"]["id"]
    await redact(engine, run, ["45 minute"])

    assert (await engine.record(run)).inputs == {"need": "A [redacted] flight."}
    assert verify(await engine.stored(run), engine.trusted_keys).faults == []
