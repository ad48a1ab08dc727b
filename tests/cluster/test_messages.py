"""Events out and triggers in, against the AsyncAPI description."""

import json
import signal
import socket
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from concilio.cluster.messages import KINDS
from concilio.cluster.streams import DEAD_LETTERS
from concilio.cluster.triggers import SENDER, Trigger
from concilio.hosting.admission import run_id
from tests.support.postgres import query
from tests.support.servers import eventually
from tests.support.workloads import gated, one_step

DESCRIPTION = yaml.safe_load((Path(__file__).parents[2] / "docs/schemas/asyncapi.yaml").read_text())
CHANNELS = {channel["address"]: channel for channel in DESCRIPTION["channels"].values()}
CALLER = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def message_of(address):
    [message] = CHANNELS[address]["messages"].values()
    return message


def check(address, body):
    payload = message_of(address)["payload"]
    jsonschema_rs.validate(payload | {"components": DESCRIPTION["components"]}, body)
    parts = [payload] if "properties" in payload else payload["allOf"]
    envelope = DESCRIPTION["components"]["schemas"]
    parts = [
        envelope[part["$ref"].rpartition("/")[2]] if "$ref" in part else part for part in parts
    ]
    assert set(body) <= {name for part in parts for name in part["properties"]}


def test_the_description_has_every_subject_and_every_field_of_a_trigger():
    trigger = "concilio.trigger.{origin}"

    assert set(CHANNELS) == {*(f"concilio.{kind}" for kind in KINDS), trigger, DEAD_LETTERS}
    assert set(message_of(trigger)["payload"]["properties"]) == set(Trigger.model_fields)
    for example in message_of(trigger)["examples"]:
        check(trigger, example["payload"])
        Trigger.model_validate(example["payload"])


def test_a_runs_events_are_published_in_order_as_described_and_hold_no_text(
    shared_store, bus, sim, worker, store_only, reaches, archive
):
    sim()
    worker()
    run, dropped = store_only(gated(), model="vllm:sim"), store_only(gated())
    reaches(run, "waiting"), reaches(dropped, "waiting")
    archive(lambda engine: engine.approve(run, "A private reason.", queue=True))
    archive(lambda engine: engine.cancel(dropped, "A private reason."))
    [step] = reaches(run, "completed").steps
    eventually(lambda: len(bus.events()) == 8)

    events = dict(bus.events(run))
    assert list(events) == [
        "ceremony.started",
        "deliberation.completed",
        "ceremony.waiting",
        "ceremony.completed",
    ]
    decided = events["deliberation.completed"]
    assert decided["winner_proposal_id"] == step.winner
    assert (decided["winner_score"], decided["outcome"]) == (step.winning.score, step.outcome)
    assert decided["num_candidates"] == 3
    assert events["ceremony.waiting"]["waiting_for"] == [{"kind": "approval", "subject": "signoff"}]
    assert dict(bus.events(dropped))["ceremony.failed"]["status"] == "cancelled"
    for message in bus.messages("CONCILIO_EVENTS"):
        body = json.loads(message.data)
        check(message.subject, body)
        assert message.headers["Nats-Msg-Id"] == body["event_id"]
        assert message.headers["traceparent"].startswith(f"00-{body['run_id']}-")
        assert b"private" not in message.data
        assert b"[[q=" not in message.data


def test_a_trigger_delivered_three_times_to_two_servers_starts_one_run(
    shared_store, bus, worker, server, reaches, archive
):
    worker()
    servers = [server(), server()]
    trigger = {"event_id": "ticket-41", "correlation_id": "case-7", "ceremony": one_step()}

    for listener in servers:  # So that each has a copy in hand when they go on.
        listener.process.send_signal(signal.SIGSTOP)
    for _ in range(3):
        bus.publish("concilio.trigger.tickets.opened", trigger, {"traceparent": CALLER})
    for listener in servers:
        listener.process.send_signal(signal.SIGCONT)

    eventually(lambda: bus.state("CONCILIO_TRIGGERS").messages == 0)
    [run] = archive(lambda engine: engine.runs())
    assert run.id == run_id(SENDER.name, "ticket-41")
    reaches(run.id, "completed")
    events = eventually(lambda: len(found := bus.events()) == 3 and found)
    assert {(e["causation_id"], e["correlation_id"]) for _, e in events} == {
        ("ticket-41", "case-7")
    }
    assert CALLER in [text.text for text in archive(lambda engine: engine.stored(run.id)).texts]
    assert bus.messages("CONCILIO_DEAD") == []


def test_a_trigger_that_cannot_start_a_run_goes_to_the_dead_letters_with_the_reason(
    bus, server, archive
):
    server()
    good = {"event_id": "1", "ceremony": one_step()}
    bus.publish("concilio.trigger.x", good)
    refused = [
        (b"\xff not JSON", "Invalid JSON"),
        (b"[" * 100_000, "Invalid JSON"),
        (b"x" * 2**20, "Invalid JSON"),
        ({"ceremony": one_step()}, "event_id: Field required"),
        (good | {"event_id": "2", "input\r\nX": {}}, "input X: Extra inputs"),
        (good | {"event_id": "3", "ceremony": "nope"}, "no ceremony here is called `nope`"),
        (good | {"event_id": "4", "ceremony": one_step(num_agent=3)}, "num_agents"),
        (good | {"event_id": "5", "model": "local:some/file"}, "was not granted"),
        (good | {"ceremony": one_step(rounds=2)}, "which was another request"),
    ]

    for body, _ in refused:
        bus.publish("concilio.trigger.x", body)

    eventually(lambda: bus.state("CONCILIO_TRIGGERS").messages == 0)
    letters = bus.messages("CONCILIO_DEAD")
    for letter, (body, reason) in zip(letters, refused, strict=True):
        assert reason in letter.headers["Concilio-Reason"]
        assert letter.headers["Concilio-Subject"] == "concilio.trigger.x"
        sent = body if isinstance(body, bytes) else json.dumps(body).encode()
        assert (letter.data == sent) != ("Concilio-Truncated" in letter.headers)
    assert len(archive(lambda engine: engine.runs())) == 1


@pytest.mark.parametrize(
    ("subject", "header"),
    [(b"tickets", b"Status: open"), (b"tickets", b"Status: 404"), (b"caf\xe9", b"From: Latin-1")],
)
def test_no_subject_or_header_keeps_a_trigger_from_starting_its_run(
    bus, server, archive, subject, header
):
    server()
    head = b"NATS/1.0\r\n%s\r\n\r\n" % header
    whole = head + json.dumps({"event_id": "1", "ceremony": one_step()}).encode()

    with socket.create_connection(("127.0.0.1", bus.port)) as sender:  # As other clients send it.
        sender.sendall(b'CONNECT {"headers": true}\r\n')
        sender.sendall(b"HPUB concilio.trigger.%s %d %d\r\n" % (subject, len(head), len(whole)))
        sender.sendall(whole + b"\r\n")
        eventually(lambda: bus.state("CONCILIO_TRIGGERS").last_seq)

    eventually(lambda: bus.state("CONCILIO_TRIGGERS").messages == 0, 10)
    assert len(archive(lambda engine: engine.runs())) == 1


def test_journals_that_cannot_be_read_hold_up_no_other_run_and_are_named_once(
    shared_store, bus, worker, store_only, reaches
):
    damaged = {store_only(one_step()) for _ in range(40)}
    query(shared_store, "UPDATE texts SET deflated = 'damaged'")
    running = worker().started()
    eventually(lambda: bus.state("CONCILIO_WORK").messages == len(damaged))

    sound = store_only(one_step())

    eventually(lambda: len(bus.events(sound)) == 3, 20)
    named = [entry["run_id"] for entry in running.entries("a run's events cannot be published")]
    assert sorted(named) == sorted(damaged)


@pytest.mark.usefixtures("shared_store")
def test_triggers_wait_while_the_queue_is_full(bus, worker, server, archive):
    listener = server(env={"CONCILIO_MAX_QUEUED": "1"})
    for number in range(3):
        bus.publish("concilio.trigger.x", {"event_id": str(number), "ceremony": one_step()})
    eventually(lambda: "the queue is full" in listener.log())
    assert len(archive(lambda engine: engine.runs())) == 1

    worker()

    eventually(lambda: [kind for kind, _ in bus.events()].count("ceremony.completed") == 3)
    assert bus.messages("CONCILIO_DEAD") == []
