from contextlib import ExitStack

import pytest

from tests.telemetry.collector import Certificates, receiving


@pytest.fixture(autouse=True)
def no_watcher_fails(caplog):
    """The engine only logs what a watcher raises, so a test would not otherwise see it."""
    yield
    assert [entry.exc_info for entry in caplog.get_records("call") if entry.exc_info] == []


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path)


@pytest.fixture
def collect(certificates, monkeypatch):
    """Starts a receiver, and points the standard variables at it."""
    monkeypatch.delenv("TRACEPARENT", raising=False)
    with ExitStack() as stack:

        def start(protocol="grpc"):
            collector = stack.enter_context(receiving(certificates, protocol))
            for name, value in collector.env.items():
                monkeypatch.setenv(name, value)
            return collector

        yield start


@pytest.fixture
def collector(collect):
    return collect()
