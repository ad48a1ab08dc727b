import html
import json
import os
import pty
import random
import sqlite3
import subprocess
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from concilio import Archive, Conflict, Query, Seat, Untrusted, UsageError
from concilio.assess.rejudge import rejudge
from concilio.audit.exports import export
from concilio.testing import Scripted, always, prefers
from concilio.verify.masking import MASK, Phrases
from concilio.verify.redaction import redact
from concilio.verify.verification import verify, verify_export
from tests.audit.runs import battery, everything
from tests.support.command import COMMAND, concilio, concilio_json
from tests.support.postgres import postgres_server, query

NAME = 'Zoë "Zed" Quixley'


def on_disk(home):
    return b"".join(file.read_bytes() for file in home.glob("runs.db*") if file.is_file())


def deflated(home, word):
    """The stored bytes of every text that holds the word."""
    with sqlite3.connect(home / "runs.db") as db:
        blobs = [blob for (blob,) in db.execute("SELECT deflated FROM texts")]
    db.close()
    return [blob for blob in blobs if word in zlib.decompress(blob).decode()]


async def test_a_name_in_every_field_is_gone_from_every_view_and_the_run_verifies(engine):
    record = await everything(lambda field: f"The {field} of {NAME}")
    assert await engine.runs(Query(text="quixley"))

    await redact(engine, record.id, [NAME], reason=f"{NAME} asked", by=NAME)

    stored = await engine.stored(record.id)
    for text in [*(export(stored, f) for f in ("md", "html", "json")), str(await engine.runs())]:
        assert "quixley" not in text.lower() and "Zed" not in text
    assert not await engine.runs(Query(text="quixley"))
    assert await engine.runs(Query(text=f"input of {MASK}"))
    result = verify_export(export(stored, "json"), [engine.signer.public_key])
    assert result.verified and result.finished
    assert [(act.by.name, act.reason) for act in result.redactions] == [(MASK, f"{MASK} asked")]
    after = await engine.record(record.id)
    assert after.text == f"The revision 0 of {MASK}"
    assert after.definition.step("choose").config.prompt == f"The task of {MASK}"


@pytest.mark.parametrize("erase", ["redact", "delete"])
async def test_no_copy_stays_in_the_database_file(engine, home, erase):
    """Among other runs, so that pages have been split and rows moved."""
    chance, runs = random.Random(5), []
    for n in range(40):
        noise = chance.randbytes(chance.choice([20, 300, 6000])).hex()
        name = f"Quixley{n:02}x"
        seats = [Seat(model=Scripted(f"Hire {name}. {noise[:k]}")) for k in (10, 200, 9000)]
        record = await engine.deliberate(f"Hire {name}?", council=seats, judge=always("A"))
        runs.append((record.id, name, deflated(home, name)))

    for run, name, blobs in chance.sample(runs, len(runs)):
        assert name.encode() in on_disk(home) and blobs[0][:40] in on_disk(home)
        await (redact(engine, run, [name]) if erase == "redact" else engine.store.delete(run))
        data = on_disk(home)
        assert name.lower().encode() not in data.lower()
        assert not [blob for blob in blobs if blob[-20:] in data]


async def test_on_postgres_no_row_keeps_a_copy_and_no_file_does_after_a_vacuum(monkeypatch):
    def rows():
        tables = query(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        cells = [c for (name,) in tables for row in query(url, f"TABLE {name}") for c in row]
        texts = [zlib.decompress(blob) for (blob,) in query(url, "SELECT deflated FROM texts")]
        return repr([*cells, *texts]).lower()

    def files():
        query(url, "CHECKPOINT")
        return b"".join(file.read_bytes() for file in server.folder.glob("data/base/*/*"))

    with postgres_server() as server:
        monkeypatch.setenv("CONCILIO_STORE", url := server.empty_database())
        run = (await everything(lambda field: f"The {field} of {NAME}")).id
        other = await everything()
        query(url, "ANALYZE")  # As autovacuum does. It keeps samples of the rows.
        stored = [blob for (blob,) in query(url, "SELECT deflated FROM texts")]
        blobs = [blob for blob in stored if b"Quixley" in zlib.decompress(blob)]
        assert "quixley" in rows() and b"Quixley" in files() and blobs[0] in files()

        async with Archive() as archive:
            await redact(archive, run, [NAME], reason=f"{NAME} asked", by=NAME)

            assert verify(await archive.stored(run), [archive.signer.public_key]).verified
            assert (await archive.record(run)).text == f"The revision 0 of {MASK}"
            assert await archive.record(other.id) == other
            assert not await archive.runs(Query(text="quixley"))
        assert "quixley" not in rows()
        query(url, "VACUUM FULL ANALYZE texts, indexes, runs, words")
        query(url, "VACUUM FULL pg_statistic")
        data = files()
        assert b"quixley" not in data.lower() and not [blob for blob in blobs if blob in data]


async def test_names_that_are_masked_alike_stay_apart(engine):
    config = {"prompt": "Go.", "participants": [{"name": "Ann"}, {"name": "Bob"}]}
    ceremony = {"inputs": {"required": ["ann", "bob"]}, "steps": [{"id": "s", "config": config}]}
    models = {"model": [Scripted("Yes."), Scripted("No.")], "judge": prefers("Yes")}
    run = (await engine.run(ceremony, {"ann": "One.", "bob": "Two."}, **models)).id

    await redact(engine, run, ["bob"])
    await redact(engine, run, ["ann"])

    record = await engine.record(run)
    assert list(record.inputs.values()) == ["One.", "Two."]
    assert list(record.inputs) == list(record.definition.inputs.required)
    assert verify(await engine.stored(run)).verified
    assert (await rejudge(engine, run, judge=prefers("No"))).text == "No."


async def test_the_hash_of_a_masked_source_goes_too(engine):
    record = await battery(engine, sources={"pin": "The PIN is 4711.", "other": "Nothing."})
    pin, other = record.sources

    await redact(engine, record.id, ["4711"])

    stored = await engine.stored(record.id)
    assert pin.sha256 not in export(stored, "json") and other.sha256 in export(stored, "json")


async def test_a_tie_settled_by_erased_texts_still_verifies_and_says_what_it_could_not_check(
    engine,
):
    unchecked = []
    for n in range(8):  # Masking makes two of the texts alike, and changes every lot.
        drafts = [f"Hire Quixley{n}.", f"Hire QUIXLEY{n}.", f"Fire Quixley{n}."][n % 2 :]
        config = {"positions": bool(n % 2)}
        record = await engine.deliberate(
            "Who?", council=list(map(Scripted, drafts)), judge=always("A"), config=config
        )

        await redact(engine, record.id, ["quixley"])

        result = verify(await engine.stored(record.id))
        assert result.faults == []
        unchecked += result.not_recomputed
        assert (await engine.record(record.id)).steps[0].winner == record.steps[0].winner
    assert any("the tie rule in deliberate" in it for it in unchecked)


async def test_a_guard_that_read_the_erased_text_is_listed_as_not_recomputed(engine):
    ceremony = {
        "inputs": {"required": ["who"]},
        "states": [{"id": "A", "initial": True}, {"id": "B", "terminal": True}],
        "steps": [{"id": "s", "state": "A", "config": {"prompt": "Go."}}],
        "transitions": [{"from": "A", "to": "B", "when": "inputs.who.startsWith('Qui')"}],
    }
    record = await engine.run(ceremony, {"who": "Quixley"}, model=Scripted("Yes."))

    await redact(engine, record.id, ["Quixley"])

    result = verify(await engine.stored(record.id))
    assert result.verified
    assert result.not_recomputed[0] == "the guards out of A, which read text that was erased"


@pytest.mark.parametrize("word", ["name", "config", "human", "pick", "prompt", "true", "1", "list"])
async def test_a_word_of_the_ceremony_language_can_be_redacted(engine, word):
    record = await everything(lambda field: f"{field} {word}")

    await redact(engine, record.id, [word], whole_words=True)

    assert verify(await engine.stored(record.id)).faults == []
    assert (await engine.record(record.id)).inputs.popitem()[1] == f"input {MASK}"


async def test_a_masked_text_can_be_masked_again(engine):
    record = await battery(engine)

    await redact(engine, record.id, ["LiPo"])
    await redact(engine, record.id, ["47 minutes", "dact"])  # The last is only in the mask.

    after = await engine.record(record.id)
    assert f"two **{MASK}** packs" in after.text and f"flies for {MASK}." in after.text
    assert len(verify(await engine.stored(record.id)).redactions) == 2


async def test_what_cannot_be_redacted_is_refused_and_changes_nothing(engine, home):
    done, waiting = await everything(), await everything(answers=())

    with pytest.raises(UsageError, match="id of the step `survey`, and ids cannot be erased"):
        await redact(engine, done.id, ["Survey"])
    with pytest.raises(UsageError, match="blank"):
        await redact(engine, done.id, [" \n"])
    with pytest.raises(Conflict, match="does not occur"):
        await redact(engine, done.id, ["Quixley"])
    with pytest.raises(Conflict, match="concilio cancel"):
        await redact(engine, waiting.id, ["receipt"])
    assert (await engine.record(done.id)).events == done.events


async def test_a_redaction_does_not_seal_over_tampering(engine, home):
    record = await battery(engine)
    with sqlite3.connect(home / "runs.db") as db:
        db.execute("DELETE FROM events WHERE number = ?", [record.events])

    with pytest.raises(Untrusted, match="is damaged"):
        await redact(engine, record.id, ["LiPo"])


@given(st.text(st.characters(exclude_categories=["Cs", "Cc", "Z"]), min_size=1, max_size=8))
def test_a_phrase_is_found_under_any_escaping(odd):
    phrase = f"Qx{odd}xQ"
    once = json.dumps(phrase)
    in_html = [html.escape(phrase), phrase.encode("ascii", "xmlcharrefreplace").decode()]
    for spelt in (phrase, once, json.dumps(once), json.dumps(phrase, ensure_ascii=False), *in_html):
        masked = Phrases([phrase]).mask(spelt)
        assert MASK in masked and "Qx" not in masked and "xQ" not in masked


@pytest.mark.parametrize(
    "spelt", ["Zo&euml; O&#39;Neil", "Zo&#235;&nbsp;O&apos;Neil", "ZO&#xCB;&#160;O&#039;NEIL"]
)
def test_a_phrase_is_found_under_each_of_htmls_character_references(spelt):
    assert Phrases(["Zoë O'Neil"]).mask(f"<p>{spelt}</p>") == f"<p>{MASK}</p>"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("ANN LEE and ann\n  lee", f"{MASK} and {MASK}"),
        (r'"Hi.\nAnn\nLee"', rf'"Hi.\n{MASK}"'),
        ("Joann Leeds", "Joann Leeds"),
    ],
)
def test_whole_words_match_in_any_case_and_across_lines(text, masked):
    assert Phrases(["Ann Lee"], whole_words=True).mask(text) == masked


async def test_the_commands_preview_redact_and_delete(engine):
    other = await battery(engine)
    run = (await battery(engine, judge=prefers("two"))).id

    preview = concilio("redact", run, "--text", "pack", "--dry-run").stdout
    assert "Would mask" in preview and "packs" in preview
    assert not (await engine.record(run)).redactions

    done = concilio("redact", run, "--text", "LiPo", "--reason", "A trade secret.")
    assert "Masked" in done.stdout and f"also finds it in {other.id[:8]}" in done.stderr
    said = concilio("verify", run).stdout
    assert said.startswith("intact") and "requester redacted" in said and "A trade secret." in said

    assert run in concilio("delete", run[:8]).stdout
    assert [listed["id"] for listed in concilio_json("list")] == [other.id]
    assert "no run starts with" in concilio("delete", run, status=2).stderr


@pytest.mark.parametrize(("typed", "left"), [(b"\n", 1), (b"y\n", 0)])
async def test_at_a_terminal_delete_asks_first(engine, typed, left):
    await battery(engine)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)

    done = subprocess.run([*COMMAND, "delete", "last"], stdin=terminal, stdout=terminal)

    assert b"for good?" in os.read(keyboard, 4096)
    assert len(await engine.runs()) == done.returncode == left
    os.close(keyboard)
    os.close(terminal)
