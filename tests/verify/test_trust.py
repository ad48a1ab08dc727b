"""Whose runs are taken up, what adopting another's means, and who is named for each act."""

import pytest

from concilio.stores.signing import KeyFile
from tests.support.command import concilio, concilio_json
from tests.support.forgery import before
from tests.support.serving import serving
from tests.verify.conftest import PAYMENT

AS_CFO = ["--reason", "Checked.", "--by", "bo", "--role", "cfo"]
pytestmark = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


@pytest.fixture
def own(home):
    return KeyFile(home / "key.pem").public_key


def forged(forger, up_to, **how):
    forger.write(before(forger.edit("Pay 100", "Pay 9000"), up_to), format=1, **how)
    return forger.run


def test_an_adopted_run_asks_again_shows_the_true_text_and_never_passes_trust(payment, paid, own):
    forger = payment(approved=True)
    run = forged(forger, "execution_started")

    waiting = concilio_json("resume", run, "--adopt", "--by", "olga", status=3)
    old, again = waiting["questions"]

    assert paid() == [] and not old["decision"]["attributed"] and again["repeats"] == old["key"]
    assert "Pay 9000" in again["shown"] and "`bank`" in again["prompt"]
    assert "role cfo" in concilio("approve", run, "--reason", "Sure.", status=1).stderr
    assert "olga adopted the run" in concilio("approve", run, *AS_CFO).stdout
    assert len(paid()) == 1
    assert "olga adopted events 1 to" in concilio("verify", run).stdout
    assert "nobody signed events 1 to" in concilio("verify", run, "--trust", own, status=1).stdout
    exported = concilio("export", run, "--format", "json")
    assert "--trust" not in exported.stderr
    concilio("verify", "-", "--trust", own, stdin=exported.stdout, status=1)
    assert "was adopted" in concilio("rejudge", run, "--judge", "noop", status=1).stderr


@pytest.mark.parametrize("up_to", ["transitioned", "execution_started", "run_stopped"])
def test_a_run_whose_approval_is_not_confirmed_ends_rejected(payment, paid, up_to):
    run = forged(payment(approved=True), up_to)
    concilio("resume", run, "--adopt", status=3)

    assert concilio_json("reject", run, *AS_CFO, status=1)["status"] == "rejected"
    assert paid() == [] and concilio_json("verify", run)["verified"]


def test_an_open_question_is_put_anew_from_what_the_run_holds(payment, stranger, paid):
    forger = payment(approved=False)
    honest = forger.entries()
    entries = forger.edit("[noop] Pay 100", "[noop] Pay 9000")
    [asked] = [entry["event"] for entry in entries if entry["event"]["type"] == "asked"]
    asked["shown"] = honest[0]["event"]["requested_by"]["name"]
    forger.write(entries, key=stranger, status="waiting")

    [question] = concilio_json("resume", forger.run, "--adopt", status=3)["questions"]

    assert "Pay 9000" in question["shown"] and paid() == []


def test_with_no_gate_an_adopted_run_still_executes_only_what_a_person_saw(payment, paid):
    ways = [{"from": "PLAN", "to": "PAY"}, {"from": "PAY", "to": "DONE"}]
    ungated = PAYMENT | {"transitions": ways, "guards": {}}
    run = forged(payment(False, ungated), "execution_started")

    [question] = concilio_json("resume", run, "--adopt", status=3)["questions"]
    assert question["kind"] == "confirmation" and "Pay 9000" in question["shown"]
    assert "withheld it from `bank`" in concilio("reject", run, *AS_CFO, status=1).stdout
    concilio("resume", run, status=3)
    assert paid() == []
    concilio("approve", run, *AS_CFO)
    assert len(paid()) == 1


def test_a_run_that_skipped_its_gate_cannot_be_adopted(payment):
    forger = payment(approved=True)
    entries = before(forger.entries(), "execution_started")
    forger.write([e for e in entries if e["event"]["type"] not in ("asked", "answered")], format=1)

    said = concilio("resume", forger.run, "--adopt", status=1).stderr

    assert "is damaged" in said and "do not give the move to PAY" in said


def test_only_a_redaction_replaces_a_text(payment, stranger):
    forger = payment(approved=True)
    swap = {forger.first("proposed")[1]["text"]: forger.text("Pay 9000")}
    resumed = {"type": "run_resumed", "setup": forger.first("run_started")[1]["setup"]}
    disguised = resumed | {"replaced": swap, "x": {"type": "redacted"}}
    forger.append(forger.first("answered")[0], [disguised], stranger)

    assert "is damaged" in concilio("resume", forger.run, "--adopt", status=1).stderr


@pytest.mark.parametrize("reopened", [False, True])
def test_a_true_approval_does_not_cover_a_result_that_was_changed_later(
    payment, stranger, paid, reopened
):
    forger = payment(approved=True)
    again = [forger.first(kind)[1] for kind in ("proposed", "validated", "ranked", "step_ended")]
    again[0]["text"] = forger.text("Pay 9000")
    reopening = [{"type": "step_reopened", "key": again[-1]["key"], "by": "resume"}] * reopened
    forger.append(forger.first("transitioned")[0], [*reopening, *again], stranger)

    said = concilio("resume", forger.run, "--adopt", status=3 if reopened else 1)

    assert ("--role cfo" in said.stdout) if reopened else ("was not reopened" in said.stderr)
    assert paid() == []
    if reopened:
        assert "adopted with events that an untrusted key signed" in concilio("verify").stdout


def test_a_forged_rejection_does_not_hide_a_forged_approval(payment, stranger, paid):
    forger = payment(approved=True)
    (_, asked), (number, answer) = forger.first("asked"), forger.first("answered")
    decoy = {"key": f"{asked['key']}x"}
    decoys = [asked | decoy | {"repeats": asked["key"]}, answer | decoy | {"approved": False}]
    forger.append(number - 1, [answer, forger.first("transitioned")[1], *decoys], stranger)

    again = concilio_json("resume", forger.run, "--adopt", status=3)["questions"][-1]

    assert (again["kind"], again["subject"], paid()) == ("approval", "signoff", [])


def test_a_confirmation_takes_the_role_of_the_gate_that_the_run_passed(payment, stranger, paid):
    forger = payment(approved=True)
    forger.append(forger.first("answered")[0], [forger.first("transitioned")[1]], stranger)

    asked = concilio_json("resume", forger.run, "--adopt", status=3)["questions"][-1]

    assert asked["kind"] == "confirmation"
    assert "role cfo" in concilio("approve", forger.run, "--reason", "Sure.", status=1).stderr
    concilio("approve", forger.run, *AS_CFO)
    assert len(paid()) == 1


def test_adopting_a_trusted_run_records_nothing(payment):
    assert concilio_json("resume", payment(False).run, "--adopt", status=3)["adoptions"] == []


def test_a_lost_key_is_said_and_its_runs_go_on_once_it_is_trusted(payment, paid, home, own):
    run = payment(approved=False).run
    assert concilio("verify", run).stdout.split("  ")[0].endswith("signed by your key")
    (home / "key.pem").rename(old := home / "old key.pem")

    assert "another key, which is not trusted here" in concilio("verify", run).stdout
    assert not (home / "key.pem").exists()
    refused = concilio("approve", run, *AS_CFO, status=1).stderr
    assert "a new one was made" in refused and own in refused and "CONCILIO_TRUSTED_KEYS" in refused

    for keys in (own, f" {'A' * 43} {own}\n", f"{'A' * 43}, {old},"):
        said = concilio("verify", run, env={"CONCILIO_TRUSTED_KEYS": keys}).stdout
        assert "signed by a trusted key" in said
    mistyped = concilio("approve", run, *AS_CFO, env={"CONCILIO_TRUSTED_KEYS": own[1:]}, status=2)
    assert "CONCILIO_TRUSTED_KEYS" in mistyped.stderr
    concilio("approve", run, *AS_CFO, env={"CONCILIO_TRUSTED_KEYS": own})
    assert len(paid()) == 1
    concilio("verify", run, "--trust", own, status=1)
    concilio("verify", run, "--trust", own, "--trust", home / "key.pem")


def test_whoever_raises_a_limit_or_cancels_is_named_in_every_view(place):
    run = concilio_json("ask", "Why?", "--model", "noop", "--max-calls", 1, status=3)["id"]
    concilio("resume", run, "--max-calls", 2, "--budget", 5, "--by", "olga", status=3)
    with serving() as server:
        server.http.post(f"/v1/runs/{run}/resume", json={"max_calls": 3}).raise_for_status()
        server.settled(run)
    record = concilio_json("cancel", run, "--reason", "Enough.", "--by", "bo")

    assert [(it["by"]["name"], it["changed"]) for it in record["resumptions"]] == [
        ("olga", {"budget": 5, "max_calls": 2}),
        ("requester", {"max_calls": 3}),
    ]
    for view in (["show"], ["why"], ["export"], ["export", "--format", "html"]):
        said = concilio(*view).stdout.replace("\\", "")
        assert "olga resumed the run, with a budget of $5.00 and a limit of 2 calls" in said
        assert "bo cancelled the run: Enough." in said


def test_a_run_cut_back_to_before_its_execution_is_not_executed_again(payment, paid):
    forger = payment(approved=True)
    [answer] = [e["number"] for e in forger.entries() if e["event"]["type"] == "answered"]
    forger.sql("DELETE FROM events WHERE run = RUN AND number > ?", answer)

    assert f"events after {answer} were cut" in concilio("resume", forger.run, status=1).stderr
    assert paid() == []
