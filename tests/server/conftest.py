import json
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from concilio.server.tokens import TokenFile
from tests.conftest import FOREIGN
from tests.support.servers import Simulator, simulator
from tests.support.serving import Served, client, serving
from tests.support.workloads import gated

ALL = ["read", "run", "approve"]
PEOPLE = {
    "ana": (ALL, []),
    "bo": (ALL, ["cfo"]),
    "reader": (["read"], []),
    "runner": (["run"], []),
    "scraper": (["metrics"], []),
    "no-read": (["run", "approve", "metrics"], ["cfo"]),
    "no-run": (["read", "approve", "metrics"], ["cfo"]),
    "no-approve": (["read", "run", "metrics"], ["cfo"]),
    "no-metrics": (["run", "approve"], ["cfo"]),
}
STEPS = [
    {"id": "decide", "config": {"prompt": "Choose a battery."}},
    {"id": "act", "kind": "execute", "config": {"executor": "private"}},
]
OWN = {
    "purchase": gated({"role": "cfo", "not_requester": True, "description": "Finance signs."})
    | {"name": "purchase", "inputs": {"required": ["need"], "help": {"need": "What to buy."}}},
    "deploy": {"name": "deploy", "steps": STEPS},
}
ECHO = json.dumps([sys.executable, "-c", "print('did', len(input()))"])


@dataclass(frozen=True)
class Team:
    server: Served
    sim: Simulator
    folder: Path
    env: dict
    tokens: dict
    clients: dict

    def __getitem__(self, name):
        return self.clients[name]


@pytest.fixture(scope="session")
def team(tmp_path_factory):
    """One server with tokens, for the tests that need not have their own. It speaks as ana."""
    folder = tmp_path_factory.mktemp("team")
    (folder / "ceremonies").mkdir()
    for name, ceremony in OWN.items():
        (folder / "ceremonies" / f"{name}.yaml").write_text(json.dumps(ceremony))
    (folder / "concilio.toml").write_text(
        f"[executors.private]\ncommand = {ECHO}\n[executors.shared]\ncommand = {ECHO}\n"
    )
    file = TokenFile(folder / "tokens.json")
    tokens = {name: file.create(name, *holds) for name, holds in PEOPLE.items()}
    with ExitStack() as stack:
        sim = stack.enter_context(simulator("--tokens", 40, "--dead", "dead"))
        env = {name: "" for name in os.environ if name.startswith(FOREIGN)} | {
            "VLLM_BASE_URL": sim.env["VLLM_BASE_URL"],
            "CONCILIO_MODEL": "vllm:sim",
            "CONCILIO_STORE": str(folder / "runs.db"),
            "CONCILIO_CONFIG": str(folder / "concilio.toml"),
            "CONCILIO_SIGNING_KEY": str(folder / "key.pem"),
            "CONCILIO_CEREMONIES": str(folder / "ceremonies"),
            "CONCILIO_ALLOWED_EXECUTORS": "shared",
            "CONCILIO_ALLOWED_HOSTS": "concilio.test",
            "CONCILIO_MAX_BODY_BYTES": "200000",
            "CONCILIO_MAX_CALLS": "100",
        }
        server = stack.enter_context(serving(env=env, token=tokens["ana"]))
        clients = {name: stack.enter_context(client(server.url, t)) for name, t in tokens.items()}
        clients["nobody"] = stack.enter_context(client(server.url))
        yield Team(server, sim, folder, env, tokens, clients)
        assert "Traceback" not in server.log()


@pytest.fixture
def server(team):
    return team.server
