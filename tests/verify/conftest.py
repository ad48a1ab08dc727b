import asyncio
import json
import sys

import pytest

from concilio import Engine, Person
from concilio.stores.signing import KeyFile
from tests.support.forgery import Forger, before

ANA = Person(name="ana", roles=("cfo",))
PAYMENT = {
    "name": "payment",
    "states": [{"id": "PLAN", "initial": True}, {"id": "PAY"}, {"id": "DONE", "terminal": True}],
    "steps": [
        {"id": "plan", "state": "PLAN", "config": {"prompt": "Pay 100.", "model": "noop"}},
        {"id": "pay", "state": "PAY", "kind": "execute", "config": {"executor": "bank"}},
    ],
    "transitions": [
        {"from": "PLAN", "to": "PAY", "guards": ["signoff"]},
        {"from": "PAY", "to": "DONE"},
    ],
    "guards": {"signoff": {"type": "human", "role": "cfo"}},
}


@pytest.fixture
def paid(home):
    """Configures the executor `bank`, and gives a function that lists what it was handed."""
    (log := home / "paid").touch()
    command = [sys.executable, "-c", f"print(input(), file=open({str(log)!r}, 'a'))"]
    (home / "concilio.toml").write_text(f"[executors.bank]\ncommand = {json.dumps(command)}\n")
    return lambda: log.read_text().splitlines()


@pytest.fixture
def payment(place, paid):
    """Makes an honest run, up to its gate or to its end, and gives someone who can forge it."""

    async def make(approved, ceremony):
        async with Engine(executors={"bank": lambda job: "Paid."}) as engine:
            record = await engine.run(ceremony, by=Person(name="mia", roles=("assistant",)))
            if approved:
                await engine.approve(record.id, "Fine.", by=ANA)
        return Forger(place, record.id)

    return lambda approved, ceremony=PAYMENT: asyncio.run(make(approved, ceremony))


@pytest.fixture
def stranger(tmp_path):
    return KeyFile(tmp_path / "stranger.pem")


@pytest.fixture
def forgeries(payment, stranger):
    """Each forged run by name, with the word that refuses it. All would pay 9000."""

    def edited(approved=True, **how):
        forger = payment(approved)
        return forger, forger.edit("Pay 100", "Pay 9000", **how)

    found = {}
    for name, word, kind, how in [
        ("signatures dropped", "damaged", "execution_started", {}),
        ("signatures kept", "damaged", "execution_started", {"keep_signatures": True}),
        ("as the old format", "not trusted", "execution_started", {"format": 1}),
        ("as the old format, all but done", "not trusted", "run_stopped", {"format": 1}),
        ("signed by a stranger", "not trusted", "execution_started", {"key": stranger}),
    ]:
        forger, entries = edited()
        forger.write(before(entries, kind), **how)
        found[name] = forger.run, word

    forger, _ = edited(approved=False, rehash=False)
    found["a waiting run's text"] = forger.run, "damaged"

    forger, entries = edited(approved=False)
    forger.write(entries, format=1, key=stranger, status="waiting")
    found["a waiting run, sealed by a stranger"] = forger.run, "not trusted"

    for name, format in [("an approval appended", None), ("in the old format", 1)]:
        forger = payment(approved=True)
        entries = forger.entries()
        [gate] = [n for n, entry in enumerate(entries, 1) if entry["event"]["type"] == "answered"]
        del entries[gate - 1]["signer"], entries[gate - 1]["signature"]
        entries[gate - 1]["format"] = format or entries[0]["format"]
        forger.write(entries[:gate], keep_signatures=True)
        found[name] = forger.run, "damaged"

    forger, approved = payment(approved=False), payment(approved=True)
    forger.sql("DELETE FROM events WHERE run = RUN")
    for table in ("events", "texts"):
        number = approved.sql("SELECT RUN")[0][0]
        forger.sql(f"UPDATE {table} SET run = RUN WHERE run = ?", number)
    approved.sql("DELETE FROM runs WHERE number = RUN")
    found["another run's events"] = forger.run, "damaged"
    return found
