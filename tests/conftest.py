import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from concilio import Engine
from tests.support.postgres import postgres_server
from tests.support.servers import simulator

pytest.register_assert_rewrite("tests.telemetry.collector")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

FOREIGN = ("CONCILIO_", "OPENAI_", "ANTHROPIC_", "VLLM_", "OLLAMA_", "OTEL_")
FOREIGN += ("GEMINI_", "GOOGLE_", "AZURE_", "AWS_", "OPENROUTER_")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has its own store, key and settings, and none of the user's or the machine's."""
    for name in [name for name in os.environ if name.startswith(FOREIGN)]:
        monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    (folder / "concilio.toml").touch()
    monkeypatch.setenv("CONCILIO_STORE", str(folder / "runs.db"))
    monkeypatch.setenv("CONCILIO_CONFIG", str(folder / "concilio.toml"))
    monkeypatch.setenv("CONCILIO_SIGNING_KEY", str(folder / "key.pem"))
    monkeypatch.setenv("CONCILIO_USER", "requester")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    return folder


@pytest.fixture
def sim(monkeypatch):
    """Starts a simulated model server with the given options, and points the providers at it."""
    with ExitStack() as stack:

        def start(*options):
            server = stack.enter_context(simulator(*options))
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            return server

        yield start


@pytest.fixture
async def engine(home):
    async with Engine() as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, home, monkeypatch):
    """An empty store of each kind, which is also CONCILIO_STORE."""
    if request.param == "sqlite":
        return str(home / "runs.db")
    url = request.getfixturevalue("postgres").empty_database()
    monkeypatch.setenv("CONCILIO_STORE", url)
    return url
