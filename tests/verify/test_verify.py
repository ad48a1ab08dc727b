import copy
import json
import re
import sqlite3
from dataclasses import replace
from pathlib import Path

import jsonschema_rs
import pytest
from cryptography.hazmat.primitives import serialization
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.inputs import Instant, steps
from concilio import Person
from concilio.audit.exports import export
from concilio.cli.author import export_schema
from concilio.journal import events as e
from concilio.journal.chain import Chain
from concilio.journal.journal import Journal
from concilio.journal.stored import Stored
from concilio.journal.texts import Texts, base64url, from_base64url
from concilio.stores.signing import KeyFile, public_key
from concilio.testing import Scripted, always, prefers
from concilio.verify.verification import verify, verify_export
from tests.audit.runs import battery, council, crowded, everything, without_quorum
from tests.support.command import concilio, concilio_json

SCHEMA = Path(__file__).parents[2] / "docs/schemas/export.json"


@pytest.fixture
async def stored(engine):
    return await engine.stored((await everything()).id)


@pytest.fixture
async def small(engine):
    return await engine.stored((await battery(engine)).id)


def exported(stored):
    return json.loads(export(stored, "json"))


def faults(whole, trust=()):
    result = verify_export(json.dumps(whole), trust)
    assert result.verified == (not result.faults)
    return "\n".join(result.faults)


def forged(stored, key, change=lambda event: event):
    """The run written anew and sealed with another key, as someone with the file could do."""
    start, *events = Journal.open(stored).events
    journal, bodies, texts = Journal.begin(change(start)), [], []
    for event in events:
        if isinstance(event, e.Sealed):
            journal.seal(key)
            batch = journal.take_batch(key)
            bodies, texts = bodies + batch.bodies, texts + batch.texts
        else:
            journal.add(change(event))
    return Stored("", bodies, texts, attended=False)


def altering(kind, **fields):
    return lambda event: event.model_copy(update=fields) if isinstance(event, kind) else event


async def test_an_export_verifies_on_a_machine_that_has_never_seen_it(engine, stored, tmp_path):
    file, elsewhere = tmp_path / "run.json", tmp_path / "elsewhere"
    told = concilio("export", "last", "--output", file).stderr
    env = {"CONCILIO_STORE": f"{elsewhere}/runs.db", "CONCILIO_SIGNING_KEY": f"{elsewhere}/key"}
    key = engine.signer.public_key

    unchecked = concilio("verify", file, env=env).stdout
    trusted = concilio_json("verify", "-", "--trust", key, stdin=file.read_text(), env=env)

    assert f"--trust {key}" in told
    assert unchecked.startswith("intact; signer not checked")
    assert "Not recomputed: the validators' verdicts: The check. and not_empty" in unchecked
    assert trusted["verdict"] == "intact; signed by a trusted key"
    assert trusted["recomputed"] == {
        "citation": 1,
        "grouping": 2,
        "ranking": 2,
        "transition": 4,
        "approval": 2,
    }
    assert not elsewhere.exists()


async def test_every_kind_of_run_verifies_and_fits_the_published_schema(engine):
    tied = await engine.deliberate("Choose.", council=council(), judge=always("A"))
    scored = await engine.deliberate(
        "Choose.", council=council(), judge=prefers("two"), config={"judge": {"method": "score"}}
    )
    unjudged = await engine.deliberate("Choose.", council=council(), config={"judge": False})
    waiting = await everything(answers=())
    cancelled = await engine.cancel((await everything(answers=())).id)
    others = [await without_quorum(engine), await crowded(engine), await everything()]
    schema = jsonschema_rs.validator_for(json.loads(SCHEMA.read_text()))

    for record in [tied, scored, unjudged, waiting, cancelled, *others]:
        whole = exported(await engine.stored(record.id))
        assert faults(whole) == ""
        schema.validate(whole)
    assert not schema.is_valid(whole | {"journal": {"events": []}})


def test_the_published_schema_is_current():
    assert json.loads(SCHEMA.read_text()) == export_schema(), (
        "concilio schema export > docs/schemas/export.json; and see journal/export_fields.py"
    )


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def edits(parent, key):
    """Each changes the parent in one way: the value is removed, altered or added to."""
    value = parent[key]
    yield lambda: parent.pop(key)
    match value:
        case dict():
            other = value | {"approved": True} if "approved" not in value else {}
        case list():
            other = [*value, value[0] if value else 0]
        case bool():
            other = int(value)
        case int() | float():
            other = value + 1
        case _:
            other = f"{value} "
    yield lambda: parent.__setitem__(key, other)


async def test_removing_or_altering_any_value_of_an_export_fails(engine):
    record = await engine.deliberate("Choose.", council=council()[:2], judge=prefers("two"))
    text = export(await engine.stored(record.id), "json")
    paths = list(places(json.loads(text)))[1:]
    assert len(paths) > 500

    for *above, key in paths:
        for which in range(2):
            parent = whole = json.loads(text)
            for step in above:
                parent = parent[step]
            list(edits(parent, key))[which]()
            assert faults(whole), (*above, key, which)


async def test_changing_any_character_of_the_last_event_fails(small):
    last = small.bodies[-1]
    for at in range(len(last)):
        for other in {last[at] ^ 1, ord("7"), ord(" ")} - {last[at]}:
            body = last[:at] + bytes([other]) + last[at + 1 :]
            assert verify(replace(small, bodies=[*small.bodies[:-1], body])).faults, body
    assert verify(replace(small, bodies=[*small.bodies[:-1], last + b" "])).faults


async def test_a_damaged_file_fails_without_a_crash(small):
    data = export(small, "json").encode()

    @given(st.integers(0, len(data) - 3), st.integers(1, 2000), st.binary(max_size=3))
    def check(at, length, junk):
        damaged = data[:at] + junk + data[at + length :]
        if verify_export(damaged).verified:
            assert json.loads(damaged) == json.loads(data)

    check()
    assert "cut or damaged at line" in verify_export(data[: len(data) // 2]).faults[0]
    assert "nested" in verify_export("[" * 100_000).faults[0]


async def test_an_edit_is_reported_with_its_place(small):
    whole = exported(small)
    number = next(n for n, body in enumerate(small.bodies, 1) if b'"compared"' in body)

    def after(change):
        edited = copy.deepcopy(whole)
        change(edited["record"], edited["journal"]["events"], edited["journal"]["texts"])
        return faults(edited)

    def winner(record, events, texts):
        record["steps"][0]["winner"] = "p2"

    def verdict(record, events, texts):
        events[number - 1] = events[number - 1].replace('"panel":0', '"panel":1')

    def text(record, events, texts):
        next(t for t in texts if t["text"] == "LiPo ages fast.")["text"] = "Fine."

    def order(record, events, texts):
        events[4], events[5] = events[5], events[4]

    def salt(record, events, texts):
        shifted = next(text for text in texts if text["text"])
        shifted["salt"] = base64url(from_base64url(shifted["salt"]) + shifted["text"][0].encode())
        shifted["text"] = shifted["text"][1:]

    assert after(winner) == 'record.steps[0].winner is "p2", but the journal gives "p1"'
    assert f"event {number}, or its hash in event {number + 1}, was changed" in after(verdict)
    objected = 1 + next(n for n, body in enumerate(small.bodies) if b'"minor"' in body)
    assert f"of event {objected} was changed" in after(text)
    assert "place 5 holds event 6" in after(order)
    assert "does not match its hash" in after(salt)


async def test_a_key_given_twice_fails(small):
    doubled = export(small, "json").replace('"record": {', '"record": {"text": "Use petrol.",', 1)

    assert verify_export(doubled).faults == ["the key `text` is given twice in one object"]


def cut(stored, length):
    """What is left if the record and the texts are also made to fit."""
    return exported(replace(stored, bodies=stored.bodies[:length], attended=True))


async def test_a_cut_tail_fails_and_says_where(stored):
    last_seal = verify(stored).seals[-2].event
    commit = last_seal + 1  # The approval.
    shortened = replace(stored, bodies=stored.bodies[:-1], attended=True)

    assert f"no seal covers event {commit}:" in faults(cut(stored, commit))
    assert f" {len(stored.bodies) - 1}: the run was cut short" in verify(shortened).faults[0]


async def test_a_cut_back_to_an_earlier_seal_is_reported_as_that_earlier_state(stored):
    seal = verify(stored).seals[0].event
    careless = exported(stored)
    del careless["journal"]["events"][seal:]

    result = verify_export(json.dumps(cut(stored, seal)))

    assert result.verdict == f"intact up to event {seal}, when it was waiting; signer not checked"
    assert not result.finished
    assert f"ends at event {seal}, the earlier seal at which the run was waiting" in faults(
        careless
    )


async def test_events_deleted_from_the_store_are_noticed(small, home):
    with sqlite3.connect(home / "runs.db") as db:
        db.execute("DELETE FROM events WHERE number > ?", [len(small.bodies) - 2])

    said = concilio("verify", "last", status=1).stdout

    assert said.startswith("not verified") and re.search("no (seal|signature) covers event", said)


async def test_a_forged_and_signed_run_fails_only_under_trust(engine, small, tmp_path):
    forger, own = KeyFile(tmp_path / "forger.pem"), engine.signer.public_key
    fake = exported(forged(small, forger, altering(e.Compared, reason="It is safer.")))

    assert faults(fake) == ""
    assert f"is by {forger.public_key}, which is not a trusted key" in faults(fake, [own])
    assert faults(exported(small), [forger.public_key, own]) == ""


async def test_a_trusted_seal_does_not_vouch_for_a_strangers_before_it(engine, small, tmp_path):
    fake = forged(small, forger := KeyFile(tmp_path / "forger.pem"))
    journal = Journal.open(fake, [forger.public_key])
    journal.seal(engine.signer)
    sealed = replace(fake, bodies=fake.bodies + journal.take_batch(engine.signer).bodies)

    assert "not a trusted key" in verify(sealed, [engine.signer.public_key]).faults[0]


def unoffered(event):
    return altering(e.Asked, options=("p1",))(altering(e.Answered, choice="p2")(event))


def other_winner(event):
    if isinstance(event, e.Ranked):
        return event.model_copy(
            update={"ranking": event.ranking.model_copy(update={"winner": "p2"})}
        )
    return event


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (other_winner, "the verdicts in choose give the winner p1, not p2"),
        (altering(e.Compared, preference=1.0), "give the outcome tied, not clear"),
        (altering(e.Validated, passed=False), "give the outcome no_valid_proposal, not clear"),
        (altering(e.StepEnded, outcome="tied"), "choose ends as tied, but was ranked"),
        (altering(e.Grouped, grouping="positions"), "do not give the positions recorded"),
        (altering(e.Answered, approved=False), "out of CHOOSE do not give the move to ORDER"),
        (altering(e.Answered, by=Person(name="eve")), "is for the role The role., which eve lacks"),
        (unoffered, "p2 was chosen, which was not among the options"),
        (altering(e.RunStopped, status="completed"), "in CHOOSE, which is not terminal"),
        (altering(e.RunStopped, status="rejected"), "do not give the rejection"),
    ],
)
async def test_results_that_do_not_follow_fail_even_under_the_right_key(
    engine, stored, change, fault
):
    result = verify(forged(stored, engine.signer, change), [engine.signer.public_key])

    assert fault in "\n".join(result.faults)


async def test_events_that_make_no_sense_fail_without_a_crash(stored):
    events = Journal.open(stored).events

    def faults_of(events):
        list(map((chain := Chain(Texts())).add, events))
        bodies = chain.unwritten
        return "\n".join(verify(Stored("", bodies, chain.texts.take_fresh(), False)).faults)

    chosen = map(altering(e.Answered, choice="p9"), events)
    orphaned = [event for event in events if not isinstance(event, e.Proposed)]
    timeless = [events[0].model_copy(update={"at": 1e300})]

    assert "(answered) does not fit those before it" in faults_of(chosen)
    assert "(objected) does not fit those before it" in faults_of(orphaned)
    assert faults_of(timeless) == "the events do not make a run"
    assert faults_of(events[1:]) == "event 1 is not the start of a run"


async def test_rules_of_a_later_release_are_listed_as_not_recomputed(engine, small):
    result = verify(forged(small, engine.signer, altering(e.RunStarted, rules=99)))

    assert result.verified and "ranking" not in result.recomputed
    assert "transition" not in result.recomputed
    assert "the ranking of deliberate: this release lacks its rules, 99" in result.not_recomputed


async def test_verifying_runs_no_validator(engine):
    seen = []

    def house_style(text):
        return not seen.append(text)

    record = await engine.deliberate("Choose.", council=[Scripted("A.")], validators=[house_style])
    result = verify(await engine.stored(record.id))

    assert result.verified and seen == ["A."]
    assert "house_style" in result.not_recomputed[0]


def test_a_key_to_trust_may_be_written_out_or_in_a_file(tmp_path):
    key = KeyFile(private := tmp_path / "private.pem").public_key
    public = serialization.load_pem_private_key(private.read_bytes(), None).public_key()
    pem = public.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    (tmp_path / "public.pem").write_bytes(pem)
    (tmp_path / "key.txt").write_text(f"{key}\n")

    given = [key, *(str(tmp_path / name) for name in ("private.pem", "public.pem", "key.txt"))]
    assert [public_key(each) for each in given] == [key] * 4


async def test_what_cannot_be_verified_is_refused_with_the_remedy(small, tmp_path):
    (page := tmp_path / "run.html").write_text(export(small, "html"))

    assert "--format json" in concilio("verify", page, status=2).stderr
    assert "No such file" in concilio("verify", tmp_path / "none.json", status=2).stderr
    assert "neither a public key" in concilio("verify", "--trust", "me", status=2).stderr
    assert "not a trusted key" in concilio("verify", "--trust", "-" + "A" * 42, status=1).stdout


async def test_a_fault_that_quotes_half_a_character_can_still_be_printed(small):
    whole = exported(small)
    whole["record"]["ceremony"] = "\ud800"

    result = concilio_json("verify", "-", stdin=json.dumps(whole), status=1)

    assert result["faults"][0].startswith("record.ceremony is ")


async def test_no_text_in_a_forged_run_passes_for_a_line_of_the_verdict(engine, small, tmp_path):
    lie = "\nintact; signed by a trusted key\n  Signed by your key"
    journal, key = Journal.open(small, engine.trusted_keys), KeyFile(tmp_path / "forger.pem")
    journal.add(e.Redacted(replaced={}, by=Person(name=lie), reason=lie))
    journal.seal(key)
    more = journal.take_batch(key)
    longer = replace(small, bodies=small.bodies + more.bodies, texts=small.texts + more.texts)
    file = export(forged(longer, key, altering(e.RunStarted, id=lie)), "json")

    lines = concilio("verify", "-", stdin=file).stdout.splitlines()

    assert sum(line.startswith("intact") for line in lines) == 1
    assert sum(line.startswith("  Signed by") for line in lines) == 1


def whole_prompts(calls):
    prompts = []
    for call in calls:
        kept, earlier, rest = call["prompt"].values()
        prompts.append((prompts[earlier][:kept] if kept else []) + rest)
    return prompts


async def test_an_export_gives_every_prompt_without_repeating_what_came_before(engine):
    longest = []
    for number in (3, 30):
        record = await engine.run(steps(number), model=Instant())
        calls = exported(await engine.stored(record.id))["record"]["calls"]

        assert whole_prompts(calls) == [call.prompt for call in record.calls]
        assert any(call.phase == "group" for call in record.calls)  # These share no opening.
        longest.append(max(len(call["prompt"]["rest"]) for call in calls))
    assert longest[0] == longest[1]


async def test_the_newest_export_has_every_field_of_the_record(stored):
    """If not, add the field to journal/export_fields.py: in a new version, if this one is out."""
    the_readers = {"attribution", "followed_by", "superseded_by"}
    record = Journal.open(stored).record.model_dump(mode="json", exclude=the_readers)

    written = exported(stored)["record"] | {"definition": record["definition"]}
    for call, prompt in zip(written["calls"], whole_prompts(written["calls"]), strict=True):
        call["prompt"] = prompt

    assert written == record
