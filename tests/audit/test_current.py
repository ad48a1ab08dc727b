"""Following a decision up, finding it stale, revisiting it, and keeping it in a repository."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from concilio import Conflict, Engine, UsageError
from concilio.audit.adr import decision_record
from concilio.audit.exports import export
from concilio.sources import current
from concilio.sources.files import source_of_text
from concilio.testing import Scripted, always, objections, revision, taking
from concilio.verify.verification import verify
from tests.mcp.test_tools import assistant
from tests.support.command import concilio, concilio_json
from tests.support.serving import serving

SIZES = "Orders\nThe table holds 40 GB.\nIt is backed up at night.\n"
QUESTION = "We grow slowly. Should we shard?"


def council():
    def draft(prompt):
        size = re.search(r"holds \d+ \w+", prompt.text)[0]
        return taking("Shard" if "TB" in size else "Wait", f'It [sizes: "{size}"].')

    keeps = {
        "revise": lambda it: revision(it.subject.text, *["accepted"] * len(it.subject.objections))
    }
    lines = {"critique": objections("Set `max_wal` first."), **keeps}
    bold = Scripted(taking("Shard", "Growth will come [assumed]."), name="bold", **lines)
    return [Scripted(draft, name="one", **lines), Scripted(draft, name="two", **lines), bold]


@pytest.fixture
def shop(tmp_path):
    (root := tmp_path / "shop").mkdir()
    subprocess.run(["git", "init", "--quiet", root], check=True)
    (root / "sizes.txt").write_text(SIZES)
    return root


@pytest.fixture
async def deciding():
    seats = council()
    async with Engine(model=seats, judge=always("A")) as engine:
        engine.seats = seats
        yield engine


@pytest.fixture
async def decided(deciding, shop):
    return await deciding.ask(
        QUESTION, options=["Shard", "Wait", "Archive"], sources=[shop / "sizes.txt"]
    )


def states(*targets, status, **how):
    report = concilio_json("stale", *targets, status=status, **how)
    return [it["state"] for decision in report["decisions"] for it in decision["sources"]]


async def test_stale_in_a_fresh_clone_with_an_empty_store(decided, shop, tmp_path):
    told = concilio("export", "--format", "adr", "--output", "docs/decisions", cwd=shop).stderr
    clone = shutil.move(shop, tmp_path / "clone")
    how = {"cwd": clone, "env": {"CONCILIO_STORE": str(tmp_path / "empty.db")}}

    assert told.index("whole of 1 source") < told.index("Wrote")
    for text, expected in [
        (SIZES, []),
        (SIZES.replace("\n", "\r\n"), []),
        (SIZES.replace("night", "noon"), ["changed"]),
        (SIZES.replace("40 GB", "4 TB"), ["cited words gone"]),
    ]:
        (clone / "sizes.txt").write_bytes(text.encode())
        assert states("docs/decisions", status=int(bool(expected)), **how) == expected
    shown = concilio("stale", "docs/decisions", status=1, **how).stdout
    assert 'It cited "holds 40 GB"' in shown and "[-40 GB.-] {+4 TB.+}" in shown
    (clone / "sizes.txt").unlink()
    assert states("docs/decisions", status=1, **how) == ["gone"]


@pytest.mark.parametrize(
    "path",
    ["../outside.txt", "/etc/hostname", ".hidden", "ignored", "link", "a.env", "out/outside.txt"],
)
async def test_an_export_cannot_have_a_file_opened_that_is_not_the_repositorys(engine, shop, path):
    for name in ("../outside.txt", ".hidden", "ignored", "a.env"):
        (shop / name).write_text("swordfish")
    (shop / ".gitignore").write_text("ignored")
    (shop / "link").symlink_to(shop.parent / "outside.txt")
    (shop / "out").symlink_to(shop.parent)
    source = source_of_text("s", "Text.").model_copy(update={"in_repository": path})
    record = await engine.ask("Why?", sources=[source], model="noop")
    (shop / "run.json").write_text(export(await engine.stored(record.id), "json"))

    shown = concilio("stale", shop / "run.json", status=1).stdout
    assert "not opened" in shown and "swordfish" not in shown


async def test_the_store_is_checked_with_each_file_read_once(engine, shop, monkeypatch):
    (shop / "notes").mkdir()
    (shop / "notes" / "a.txt").write_text("One.")
    for _ in range(3):
        await engine.ask("Why?", sources=[shop / "sizes.txt", shop / "notes"], model="noop")
    assert concilio_json("stale")["checked"] == 3
    (shop / "notes" / "b.txt").write_text("Two.")
    assert states(status=1) == ["added"] * 3

    read, files = [], current.Files(None)
    monkeypatch.setattr(current, "read_bytes", lambda path, _: read.append(path) or b"x")
    for _ in range(2):
        assert files.digest(current.Place(shop / "sizes.txt", shop))
    assert len(read) == 1


async def test_a_revisit_decides_on_todays_sources_and_supersedes(deciding, decided, shop):
    concilio("export", "--format", "adr", "--output", folder := shop / "decisions")
    (shop / "sizes.txt").write_text(SIZES.replace("40 GB", "4 TB"))
    before = len(deciding.seats[0].prompts)
    new = await deciding.revisit(decided.id[:8])

    assert "40 GB" not in deciding.seats[0].prompts[before].text
    assert (new.supersedes, new.cast) == (decided.id, decided.cast)
    shown = concilio("show").stdout
    assert 'changed from "Wait" to "Shard"' in shown and 'no longer says "holds 40 GB"' in shown
    for view in (
        ["show"],
        ["why"],
        ["export"],
        ["export", "--format=html"],
        ["export", "--format=adr"],
    ):
        assert f"uperseded by run {new.id[:8]}" in concilio(*view, decided.id).stdout
    assert f"superseded by {new.id[:8]}" in concilio("list").stdout
    assert [verify(await deciding.stored(it.id)).faults for it in (decided, new)] == [[], []]
    with pytest.raises(Conflict, match="superseded"):
        await deciding.revisit(decided.id)

    concilio("export", "--format", "adr", "--output", folder)
    first, second = sorted(folder.glob("*.md"))
    assert second.name == "0002-should-we-shard.md" and first.name in second.read_text()
    assert 'status: "superseded by ADR-0002"' in first.read_text()
    assert states(status=0) == states(folder, status=0) == []
    assert decided.id[:8] in concilio("delete", new.id).stderr
    assert (await deciding.record(decided.id)).superseded_by is None


async def test_a_revisit_waits_before_an_executor_and_until_then_the_old_run_stands(place, shop):
    steps = [
        {"id": "plan", "config": {"prompt": "Plan."}},
        {"id": "do", "kind": "execute", "config": {"executor": "pay"}},
    ]
    paid = []
    async with Engine(
        model="noop", executors={"pay": lambda job: paid.append(job) or "ok"}
    ) as engine:
        old = await engine.run({"steps": steps}, sources=[shop / "sizes.txt"])
        (shop / "sizes.txt").unlink()
        with pytest.raises(UsageError, match="no longer at"):
            await engine.revisit(old.id)
        new = await engine.revisit(old.id, without=["sizes"])

        assert (new.status, len(paid)) == ("waiting", 1)
        assert (await engine.record(old.id)).superseded_by is None
        with pytest.raises(Conflict, match="already revisits"):
            await engine.revisit(old.id, without=["sizes"])
        await engine.approve(new.id, "Pay again.")
        assert len(paid) == 2
        assert [it.superseded_by for it in await engine.runs()] == [None, new.id]
        assert verify(await engine.stored(new.id)).faults == []


async def test_a_follow_up_gets_the_decision_its_dissent_and_its_sources(decided):
    new = concilio_json("ask", "And the indexes?", "--follow", "last", "--model", "noop")

    for said in (QUESTION, "Its position: Wait", "Growth will come", "backed up at night"):
        assert said in "".join(new["texts"])
    assert new["follows"] == decided.id and concilio_json("list")[0]["title"] == "And the indexes?"
    assert concilio_json("show", decided.id)["followed_by"] == [new["id"]]
    assert new["id"][:8] in concilio("redact", decided.id, "--text", "slowly").stderr


async def test_the_decision_record_has_the_parts_of_madr(decided):
    text = decision_record(decided)

    assert yaml.safe_load(text.split("---")[1])["decision-makers"] == "requester"
    assert re.findall(r"(?m)^#+ .*", text) == [
        "# Should we shard?",
        "## Context and Problem Statement",
        "## Considered Options",
        "## Decision Outcome",
        "### Consequences",
        "### Confirmation",
        "## Pros and Cons of the Options",
        "### Shard",
        "## More Information",
    ]
    for said in (
        'Chosen option: "Wait"',
        "Archive (no seat took it)",
        "Bad, because Set `max_wal` first.",
        "change, at sizes.txt, line 2",
    ):
        assert said in text


async def test_an_exported_file_is_verified_and_then_read(decided, tmp_path):
    concilio("export", "--output", file := tmp_path / "run.json")
    commands = [["show"], ["why"], ["export"], ["diff", file]]
    empty = {"CONCILIO_STORE": str(tmp_path / "empty.db")}
    for command in commands:
        assert decided.id[:8] in concilio(*command, file, env=empty).stdout
    forged = json.loads(file.read_text())
    forged["record"]["text"] = "Shard."
    file.write_text(json.dumps(forged))
    for command in [*commands, ["stale"]]:
        assert "not verified" in concilio(*command, file, status=1).stderr


async def test_over_http_and_in_the_app_no_path_is_opened(shop, sim):
    sim("--tokens", 20)
    async with Engine() as engine:
        old = await engine.ask(QUESTION, sources=[shop / "sizes.txt"], model="vllm:sim")
    (shop / "sizes.txt").write_text("swordfish")
    with serving() as server:
        again = server.http.post(f"/v1/runs/{old.id}/revisit").raise_for_status().json()["id"]
        assert server.settled(again)["sources"][0]["text"] == SIZES.strip()
        assert f'href="/runs/{again}"' in server.http.get(f"/runs/{old.id}").text
        assert "Leave out sizes.txt" in server.http.get(f"/runs/{again}/revisit").text
        how = {"headers": {"Origin": server.url}, "files": {"sources": ("sizes.txt", b"4 TB")}}
        third = server.http.post(f"/runs/{again}/revisit", **how).headers["Location"][6:]
        assert [it["text"] for it in server.settled(third)["sources"]] == ["4 TB"]
        assert f'name="follow" value="{third}"' in server.http.get(f"/new?follow={third}").text
        body = {"question": "And then?", "follow": third[:8], "model": "noop"}
        assert (
            server.settled(server.http.post("/v1/deliberations", json=body).json()["id"])["follows"]
            == third
        )


async def test_an_assistant_finds_what_was_turned_down_and_revisits_it(shop, sim):
    sim("--tokens", 20, "--positions", "aaa")
    async with Engine() as engine:
        old = await engine.ask(
            QUESTION, options=["Wait", "Citus"], sources=[shop / "sizes.txt"], model="vllm:sim"
        )
    (shop / "sizes.txt").write_text("4 TB")
    async with assistant("--files", shop) as call:
        [found] = (await call("search_decisions", words="citus"))["decisions"]
        done = await call.settled((await call("revisit", run=old.id[:8]))["id"])
        later = await call.settled((await call("ask", question="Next?", follow=done["id"]))["id"])

    assert (found["position"], found["turned_down"]) == ("Wait", ["Citus"])
    assert found["matches"] == ["option: Citus"]
    assert "the source `sizes` changed" in done["caveats"][-2]
    assert done["caveats"][-1] == "The position held: Wait"
    assert f"It follows run {done['id'][:8]}." in later["caveats"]


async def test_a_chain_of_revisits_of_the_folder_that_holds_its_records(deciding, shop):
    (shop / "old.txt").write_text("Gone soon.")
    first = await deciding.ask(QUESTION, options=["Shard", "Wait"], sources=[shop])
    filing = ["--format", "adr", "--output", folder := shop / "decisions"]
    concilio("export", *filing)
    [page] = folder.glob("*.md")
    page.write_text(page.read_text() + "Our note.\n")
    concilio("export", *filing)
    (shop / "sizes.txt").write_text(SIZES.replace("40 GB", "4 TB"))
    await deciding.revisit(first.id, model="noop", judge="noop")
    second = await deciding.revisit(first.id, without=["shop/old.txt"])
    third = await deciding.revisit(second.id)
    concilio("export", *filing)
    concilio("delete", second.id)

    assert [it.id for it in third.sources] == ["shop/sizes.txt"]
    assert (await deciding.record(first.id)).superseded_by == third.id
    assert "superseded by ADR-0002" in page.read_text() and "Our note." in page.read_text()
    assert states(folder, status=0) == []


async def test_a_revisit_neither_undoes_a_redaction_nor_guesses_the_clone(decided, shop, tmp_path):
    (shutil.copytree(shop, tmp_path / "clone") / "sizes.txt").write_text("4 TB")
    again = ["revisit", "last", "--model", "noop"]

    assert "clone/sizes.txt differs" in concilio(*again, cwd=tmp_path / "clone", status=2).stderr
    concilio("redact", "last", "--text", "backed up")
    assert "was redacted" in concilio(*again, status=2).stderr


async def test_a_source_from_another_repository_is_not_taken_for_ours(engine, shop, tmp_path):
    (shutil.copytree(shop, other := tmp_path / "other") / "sizes.txt").write_text("Theirs.")
    sources = {"ours": shop / "sizes.txt", "theirs": other / "sizes.txt"}
    await engine.ask("Why?", sources=sources, model="noop")
    concilio("export", "--output", shop / "run.json")

    assert states(shop / "run.json", status=0) == ["not checked"]
    assert "not opened" in states(shutil.copy(shop / "run.json", tmp_path), status=1)
