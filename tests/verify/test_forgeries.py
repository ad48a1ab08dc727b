"""Every forgery is refused through every front door, on both stores, and no executor runs."""

import asyncio
import re

import pytest

from concilio import Engine, Untrusted
from concilio.assess.rejudge import rejudge
from concilio.verify.redaction import redact
from concilio.verify.verification import verify
from tests.mcp.test_tools import assistant
from tests.support.cluster import working
from tests.support.command import concilio
from tests.support.forgery import Forger
from tests.support.nats import nats_server
from tests.support.servers import eventually
from tests.support.serving import refusal, serving

APPROVAL = {"reason": "Fine.", "by": "ana", "roles": ["cfo"]}


@pytest.fixture(autouse=True)
def nothing_is_signed_or_paid(place, forgeries, paid):
    def journals():
        return [Forger(place, run).entries() for run, _ in forgeries.values()]

    before = journals()
    yield
    assert journals() == before and paid() == []


async def test_python(forgeries):
    async with Engine() as engine:
        for name, (run, word) in forgeries.items():
            for act in (
                engine.resume,
                engine.take_up,
                engine.requeue,
                engine.cancel,
                lambda run: engine.approve(run, "Fine."),
                lambda run: engine.reject(run, "No."),
                lambda run: engine.answer(run, "Mine."),
                lambda run: redact(engine, run, ["Pay"]),
                lambda run: rejudge(engine, run, judge="noop"),
            ):
                with pytest.raises(Untrusted, match=word):
                    await act(run)
            assert not verify(await engine.stored(run), engine.trusted_keys).verified, name


def test_the_command_line(forgeries):
    for name, (run, word) in forgeries.items():
        waits = ["approve", run, "--reason", "Fine.", "--role", "cfo"]
        assert word in concilio(*(waits if "waiting" in name else ["resume", run]), status=1).stderr

    edited, _ = forgeries["a waiting run's text"]
    for command in (
        ["show"],
        ["why"],
        ["resume", "--adopt"],
        *(["export", "--format", f] for f in ("md", "html", "json")),
    ):
        done = concilio(*command, edited, status=1)
        assert "is damaged: the text" in done.stderr and not done.stdout
    unsigned, _ = forgeries["as the old format"]
    for command in ("show", "export"):
        assert "any of it may be forged" in concilio(command, unsigned).stdout


def test_the_server(forgeries):
    going = [run for name, (run, _) in forgeries.items() if not re.search("waiting|another", name)]
    with serving() as server:
        eventually(lambda: all(f"run {run} cannot go on" in server.log() for run in going))
        http = server.http
        for run, word in forgeries.values():
            code = word.replace("not ", "un")
            refusal(http.post(f"/v1/runs/{run}/approve", json=APPROVAL), 409, code)
            for act in ("resume", "cancel"):
                refusal(http.post(f"/v1/runs/{run}/{act}"), 409, code)
            form = {"act": "approve", "text": "Fine.", "role": "cfo"}
            assert http.post(f"/runs/{run}/decide", data=form).status_code == 409
            if word == "damaged":
                for route in ("", "/export", "/events"):
                    refusal(http.get(f"/v1/runs/{run}{route}"), 409, code)
            else:
                assert server.record(run)["attribution"] == "unattributed"
                assert "may be forged" in http.get(f"/runs/{run}").text
        inbox = http.get("/inbox").text

    assert "is damaged" in inbox and "--adopt" in inbox and '<form class="act"' not in inbox


async def test_mcp(forgeries, monkeypatch):
    monkeypatch.setenv("CONCILIO_USER", "mia")
    async with assistant(model="noop") as call:
        for run, word in forgeries.values():
            assert word in await call.refused("wait", run=run)
            assert word in await call.refused("cancel", run=run, reason="No.")


def test_a_worker_neither_drives_nor_publishes_them_and_goes_on_with_others(forgeries, monkeypatch):
    going = {run for name, (run, _) in forgeries.items() if not re.search("waiting|another", name)}

    async def honest_run():
        async with Engine() as engine:
            run = await engine.submit(
                await engine.prepare("technical-debate", {"motion": "No."}, model="noop")
            )
            while (await engine.record(run)).status != "completed":
                await asyncio.sleep(0.1)

    def logged(words):
        return {entry["run_id"] for entry in worker.entries(words)}

    monkeypatch.setenv("CONCILIO_NATS_ACK_WAIT", "2")
    with nats_server() as bus, working(env={"CONCILIO_NATS_URL": bus.url}) as worker:
        eventually(lambda: logged("a run is refused") == going)
        eventually(lambda: len(logged("a run's events cannot be published")) == len(forgeries))
        asyncio.run(honest_run())

        assert len(worker.entries("a run is refused")) == len(going)
