"""Writes a release's data: `python -m tests.released.make VERSION`, with that release installed.

The folder gets a SQLite store, a Postgres dump, the JSON exports of the first, and `runs.json`,
which says for each store what the release itself reported of each run.
"""

import asyncio
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from concilio import Engine, Person
from tests.support.command import COMMAND, concilio, concilio_json, launch
from tests.support.postgres import postgres_server, tool
from tests.support.servers import eventually, simulator

HERE = Path(__file__).parent
QUESTION = "Which battery should the drone use?"
APPROVE = ["--reason", "Within budget.", "--by", "ana", "--role", "cfo"]
PURCHASE = {
    "name": "purchase",
    "description": "A choice, a gate, an order and its execution.",
    "inputs": {"required": ["need"]},
    "outputs": {"choice": {"step": "choose", "type": "text"}},
    "constraints": ["Stay under $500."],
    "states": [{"id": "CHOOSE", "initial": True}, {"id": "BUY"}, {"id": "DONE", "terminal": True}],
    "steps": [
        {
            "id": "choose",
            "state": "CHOOSE",
            "config": {
                "prompt": "Choose a battery.",
                "participants": ["buyer", {"name": "pilot", "persona": "You fly it."}],
                "judge": {"criteria": ["Flight time."]},
                "validators": [{"check": "max_words", "options": {"limit": 500}}],
                "baseline": True,
            },
        },
        {"id": "order", "state": "BUY", "config": {"prompt": "Write the order.", "num_agents": 2}},
        {"id": "pay", "state": "BUY", "kind": "execute", "config": {"executor": "shop"}},
    ],
    "transitions": [
        {"from": "CHOOSE", "to": "BUY", "guards": ["signoff"]},
        {"from": "CHOOSE", "to": "CHOOSE", "when": "approvals.signoff == 'rejected'"},
        {"from": "BUY", "to": "DONE", "when": "steps.order.open_blockers < 9"},
    ],
    "guards": {"signoff": {"type": "human", "role": "cfo", "description": "Finance signs."}},
}
CONTRACT = {
    "name": "contract",
    "steps": [
        {
            "id": "vote",
            "config": {
                "prompt": "Approve or block.",
                "num_agents": 3,
                "judge": {"method": "score", "threshold": 0},
                "output_contract": {
                    "required_fields": ["verdict"],
                    "allowed_values": {"verdict": ["approve", "block"]},
                },
            },
        }
    ],
}
SURVEY = {
    "name": "survey",
    "sources": {"web": "The web tier logged two errors.", "db": "The database logged none."},
    "steps": [
        {
            "id": "read",
            "kind": "delegate",
            "config": {
                "prompt": "Which part is failing?",
                "briefs": [
                    {"id": name, "question": f"Errors in {name}?", "sources": [name]}
                    for name in ("web", "db")
                ],
            },
        }
    ],
}


def write_key(path):
    """The key that signed the data. It is made from a fixed seed, and protects nothing."""
    key = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
    )


def stopped_by(ending, slow, *arguments):
    slow.reset()
    with launch(*arguments, env=slow.env) as process:
        eventually(lambda: slow.stats()["calls"] >= 2)
        process.send_signal(ending)
        process.communicate()


def runs(slow):
    """Makes each run in turn, and yields its name."""

    def at_the_gate():
        concilio("run", "purchase.json", "--input", "need=A 45 minute flight.", status=3)

    async def queued(approved):
        async with Engine() as engine:
            if approved:
                ana = Person(name="ana", roles=("cfo",))
                await engine.approve("last", "Within budget.", by=ana, queue=True)
            else:
                await engine.submit(await engine.prepare(CONTRACT))

    at_the_gate()
    concilio("reject", "last", *APPROVE, status=3)
    concilio("approve", "last", *APPROVE, "--choose", "pilot")
    yield "completed"
    at_the_gate()
    yield "at-a-gate"
    concilio("ask", QUESTION, "--max-calls", 5, status=3)
    yield "at-a-limit"
    stopped_by(signal.SIGTERM, slow, "ask", QUESTION)
    yield "interrupted"
    stopped_by(signal.SIGKILL, slow, "ask", QUESTION)
    yield "killed"
    at_the_gate()
    stopped_by(signal.SIGKILL, slow, "approve", "last", *APPROVE)
    yield "killed-after-approval"
    at_the_gate()
    asyncio.run(queued(approved=True))
    yield "approved-and-queued"
    asyncio.run(queued(approved=False))
    yield "queued"
    concilio("ask", QUESTION, "--model", "vllm:dead", status=1)
    yield "failed"
    at_the_gate()
    concilio("cancel", "last", "--reason", "No longer needed.")
    yield "cancelled"
    concilio("ask", "Do we renew with Acme Corp?", "--source", "terms=-", stdin="Acme Corp: $5.")
    concilio("redact", "last", "--text", "Acme Corp", "--reason", "Confidential.")
    yield "redacted"
    concilio("calibrate", "--judge", "vllm:judge", "--method", "pairwise")
    concilio("run", "contract.json")
    yield "contract"
    concilio("run", "survey.json")
    yield "delegate"
    concilio("ask", QUESTION, "--seats", 7, "--rounds", 0)
    yield "seven-seats"
    concilio("rejudge", "last", "--judge", "vllm:judge", "--method", "pairwise")
    yield "rejudged"


def fill(store, slow):
    os.environ["CONCILIO_STORE"] = store
    reported = {}
    for name in runs(slow):
        record = concilio_json("show", "last")
        verified = subprocess.run([*COMMAND, "verify"], capture_output=True).returncode == 0
        fields = {field: record[field] for field in ("id", "text", "events")}
        reported[name] = fields | {"calls": record["usage"]["calls"], "verified": verified}
    return reported


def main(version):
    (target := HERE / version / "exports").mkdir(parents=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        simulator("--tokens", 20, "--dead", "dead") as quick,
        simulator("--tokens", 20, "--latency-ms", 400) as slow,
        postgres_server() as postgres,
    ):
        os.chdir(folder)
        write_key(Path("key.pem"))
        shop = json.dumps([sys.executable, "-c", "print('Ordered.')"])
        Path("concilio.toml").write_text(f"[executors.shop]\ncommand = {shop}\n")
        for ceremony in (PURCHASE, CONTRACT, SURVEY):
            Path(f"{ceremony['name']}.json").write_text(json.dumps(ceremony))
        os.environ |= quick.env | {
            "CONCILIO_MODEL": "vllm:sim",
            "CONCILIO_USER": "requester",
            "CONCILIO_CONFIG": "concilio.toml",
            "CONCILIO_SIGNING_KEY": "key.pem",
            "CONCILIO_CACHE": "cache",
        }
        reported = {"sqlite": fill("runs.db", slow)}
        for name, run in reported["sqlite"].items():
            concilio("export", run["id"], "--output", target / f"{name}.json")
        with closing(sqlite3.connect("runs.db")) as db:
            db.execute("VACUUM")
        shutil.copyfile("runs.db", target.parent / "runs.db")
        reported["postgres"] = fill(url := postgres.empty_database(), slow)
        dump = subprocess.check_output([tool("pg_dump"), "--no-owner", "--format=custom", url])
    (target.parent / "postgres.dump").write_bytes(dump)
    (target.parent / "runs.json").write_text(json.dumps(reported, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
