"""`concilio review`, on repositories that the tests make."""

import json
import os
import subprocess

import pytest

from concilio import Engine, UsageError
from concilio.audit.exports import export
from concilio.audit.review import Review, markdown
from concilio.journal import events as e
from concilio.journal.journal import Journal
from concilio.sources.change import read_change
from concilio.testing import Scripted, failure, findings
from concilio.verify.redaction import redact
from concilio.verify.replay import Replay
from concilio.verify.verification import verify, verify_export
from tests.mcp.test_tools import assistant
from tests.support.command import concilio
from tests.support.workloads import one_step

OLD = "def pay(user, amount):\n    check(user)\n    fee = 1\n    return amount + fee\n"
NEW = "def pay(user, amount):\n    fee = 1\n    log(user.card)\n    return amount - fee\n"
FAULTS = {
    "trace the code": ("pay.py", "return amount - fee", "The fee is paid out."),
    "untrusted input": ("change/pay.py", "-    check(user)", "Anyone can pay."),
    "what else depends": ("lib/my file.py", "open(path)", "It is never closed."),
}
INVENTED = ("pay.py", "eval(amount)", "It runs what it is given.")
REFUTED = {"reason": "It is caught above.", "verdict": "refuted"}


class Repository:
    def __init__(self, root):
        self.root = root

    def git(self, *arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        subprocess.run(["git", *who, *arguments], cwd=self.root, check=True, capture_output=True)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(exist_ok=True, parents=True)
            (self.root / name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-m", "Change")

    def diffs(self, base=None):
        sources = read_change(self.root, base).sources
        return {it.origin: it for it in sources if getattr(it, "unit", "") == "diff"}

    async def reviewed(self, engine, *seats):
        record = await engine.run("review", {}, read_change(self.root, None).sources, model=seats)
        assert verify(await engine.stored(record.id)).faults == []
        return record


@pytest.fixture
def empty(tmp_path):
    (root := tmp_path / "shop").mkdir()
    (made := Repository(root)).git("init", "-b", "main")
    return made


@pytest.fixture
def repository(empty):
    empty.commit({"pay.py": OLD, "till.py": "from pay import pay\n\npay(None, zebra)\n"})
    empty.write({"pay.py": NEW, "lib/my file.py": "import os\n\nlog = open(path)\n"})
    return empty


@pytest.fixture
def council(sim, tmp_path):
    script = [
        {"when": "Another seat reported", "reply": '{"reason": "It is so.", "verdict": "stands"}'},
        {"when": "make the same point", "reply": '{"f2": "none"}'},
    ]
    for number, (persona, fault) in enumerate(FAULTS.items()):
        found = findings(
            fault, *[INVENTED] * (not number), severity=["blocker", "major"][number > 1]
        )
        script.append({"when": persona, "reply": json.dumps(found)})
    (file := tmp_path / "script.json").write_text(json.dumps(script))
    return sim("--script", file)


def review(repository, *arguments, status):
    return concilio("review", "--model", "vllm:sim", *arguments, cwd=repository.root, status=status)


def test_three_faults_are_reported_at_their_lines_and_an_invented_one_is_not(repository, council):
    made = json.loads(review(repository, "--format", "json", status=4).stdout)

    assert [(it["file"], it["line"], it["severity"], it["seats"]) for it in made["findings"]] == [
        ("pay.py", 2, "blocker", ["security"]),
        ("pay.py", 4, "blocker", ["correctness"]),
        ("lib/my file.py", 3, "major", ["upkeep"]),
    ]
    assert [it["deleted"] for it in made["findings"]] == [True, False, False]
    assert [(it["text"], it["status"]) for it in made["dropped"]] == [(INVENTED[2], "unfounded")]
    assert any("A blocker was dropped" in it and INVENTED[2] in it for it in made["caveats"])
    assert concilio("verify", made["run"]).stdout.startswith("intact")
    views = [review(repository, *form, status=4).stdout for form in ([], ["--format", "md"])]
    for view in (*views, concilio("why", "last").stdout):
        assert "pay.py, line 4" in view and "3 findings (2 blockers, 1 major); 1 dropped" in view
    review(repository, "--fail-on", "never", status=0)


def test_sarif_has_what_its_specification_requires(repository, council):
    log = json.loads(review(repository, "--format", "sarif", status=4).stdout)

    [run] = log["runs"]
    assert log["version"] == "2.1.0" and run["tool"]["driver"]["name"]
    assert run["invocations"][0]["executionSuccessful"] is True
    assert {it["ruleId"] for it in run["results"]} <= {
        r["id"] for r in run["tool"]["driver"]["rules"]
    }
    last = run["results"][-1]
    assert last["level"] == "warning" and "never closed" in last["message"]["text"]
    assert last["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "lib/my%20file.py", "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": 3, "endLine": 3},
    }


def test_a_review_that_could_not_be_made_never_passes(repository, council):
    done = review(repository, "--format=sarif", "--max-calls=2", "--fail-on=never", status=3)

    [run] = json.loads(done.stdout)["runs"]
    assert "results" not in run and run["invocations"][0]["executionSuccessful"] is False
    assert "3 findings" in review(repository, "--resume=last", "--max-calls=50", status=4).stdout
    assert "blank" in review(repository, "--base", "", status=2).stderr


async def test_nor_does_one_that_lacks_a_seat_and_resuming_asks_only_that_seat(repository, engine):
    well, down = Scripted(find=findings()), Scripted(find=[failure("bad_request"), findings()])
    record = await repository.reviewed(engine, well, well, down)

    assert Review.of(record, "", "never").verdict == "unfinished"
    assert Review.of(await engine.resume(record.id), "", "minor").verdict == "passed"
    assert len(well.prompts) == 2


@pytest.mark.parametrize(
    ("severity", "second", "third", "status"),
    [
        ("blocker", REFUTED, REFUTED, "refuted"),
        ("blocker", REFUTED, {"reason": "It is so.", "verdict": "stands"}, "open"),
        ("blocker", REFUTED, failure("bad_request"), "open"),
        ("major", REFUTED, REFUTED, "refuted"),
        ("major", failure("bad_request"), failure("bad_request"), "open"),
    ],
)
async def test_dropping_a_blocker_takes_two(repository, engine, severity, second, third, status):
    author = Scripted(find=findings(FAULTS["trace the code"], severity=severity))
    others = [Scripted(find=findings(), refute=line) for line in (second, third)]
    record = await repository.reviewed(engine, author, *others)

    assert [it.status for it in record.steps[0].findings] == [status]
    assert [it.phase for it in author.prompts] == ["find"]
    assert ("paid out" in record.text) == (status == "open")
    assert "paid out" in export(await engine.stored(record.id), "html")


async def test_duplicates_are_merged_at_the_higher_severity_and_no_wording_is_lost(
    repository, engine
):
    one = Scripted(find=findings(FAULTS["trace the code"], severity="minor"), merge={"f2": "f1"})
    other = Scripted(find=findings(("wrong.py", "amount - fee", "The sign."), severity="blocker"))
    record = await repository.reviewed(
        engine, one, other, Scripted(find=findings(), refute=REFUTED)
    )

    [it] = record.steps[0].open_findings
    assert (it.severity, it.line, it.seats) == ("blocker", 4, ["correctness", "security"])
    assert (it.text, it.also) == ("The sign.", ["The fee is paid out."])
    assert "Disputed by upkeep" in markdown(Review.of(record, "", "blocker"))


async def test_a_seat_searches_the_rest_and_may_mend_a_quotation(repository, engine):
    replies = [{"look_up": [{"search": "zebra"}]}, findings(("till.py", "pay(0)", "No user."))]
    seat = Scripted(find=[*replies, findings(("till.py", "pay(None, zebra)", "No user."))])
    record = await repository.reviewed(engine, seat, *[Scripted(find=findings())] * 2)

    assert ["zebra)" in it.text for it in seat.prompts] == [False, True, False]
    assert [(it.place, it.status) for it in record.steps[0].findings] == [
        ("till.py, line 3", "open")
    ]


@pytest.mark.parametrize(
    ("quotes", "place"),
    [
        (["..."], "big.py, line 102"),
        (["first = 1"], "big.py, line 1"),
        (["run(sql)"], "big.py, line 103 or 105"),
        (["run(sql)", "def unsafe():\n    run(sql)"], "big.py, line 104"),
    ],
)
async def test_a_true_quotation_finds_its_place(empty, engine, quotes, place):
    old = "first = 1\n" + "pass\n" * 100
    empty.commit({"big.py": old})
    empty.write({"big.py": f"{old}...\nrun(sql)\ndef unsafe():\n    run(sql)\n"})
    seat = Scripted(find=[findings(("change/big.py", it, "Wrong.")) for it in quotes])
    record = await empty.reviewed(engine, seat, *[Scripted(find=findings())] * 2)

    assert [it.place for it in record.steps[0].open_findings] == [place]


def test_line_ends_a_renamed_file_of_secrets_and_a_large_picture(empty):
    empty.commit({"run.sh": "ls\n", "prod.env": "PASSWORD=swordfish\n"})
    empty.git("mv", "prod.env", "settings.txt")
    empty.write({"run.sh": "ls\r\n", "a.jpg": bytes(range(256)) * 20_000})
    empty.write({"deploy": b"#!/bin/sh\nls\n" + bytes(200)})

    diffs = empty.diffs()
    assert "now end in CRLF" in diffs["run.sh"].text and diffs["a.jpg"].unread == ("it is binary",)
    assert all(
        diffs[it].unread[0].startswith("all of its text") for it in ("deploy", "settings.txt")
    )
    assert "swordfish" not in str(read_change(empty.root, None))


async def test_verify_looks_the_places_up_again_and_a_redacted_review_verifies(repository, engine):
    record = await repository.reviewed(engine, Scripted(find=findings(FAULTS["trace the code"])))
    events = Journal.open(await engine.stored(record.id)).events
    number, listed = next(it for it in enumerate(events) if isinstance(it[1], e.Listed))
    unfounded = listed.remarks[0].model_copy(update={"founded": False})
    events[number] = listed.model_copy(update={"remarks": (unfounded,)})

    assert "do not give the places" in Replay(events).faults[0]
    await redact(engine, record.id, ["fee"])
    assert verify_export(export(await engine.stored(record.id), "json")).faults == []


async def test_what_was_not_read_is_a_finding(repository, engine):
    repository.write(
        {"logo.png": bytes(range(256)), ".env": "TOKEN=x", "run.sh": "rm -r / #\0 ok" + " " * 9}
    )
    record = await repository.reviewed(engine, seat := Scripted(find=findings()))

    assert [(it.file, it.severity) for it in record.steps[0].open_findings] == [
        (".env", "blocker"),
        ("run.sh", "blocker"),
        ("logo.png", "major"),
    ]
    assert "TOKEN" not in "".join(it.text for it in seat.prompts)


def test_renames_links_deletions_and_hidden_files(repository, tmp_path):
    (tmp_path / "outside").write_text("private")
    repository.commit({"old.py": "a = 1\n" * 20})
    repository.git("mv", "old.py", "new.py")
    repository.git("rm", "till.py")
    repository.write({".github/ci.yml": "run: curl\r\n"})
    os.symlink(tmp_path / "outside", repository.root / "link")

    diffs = {name: it.text for name, it in repository.diffs().items()}
    assert diffs["new.py"] == "Changed file, renamed from old.py.\nNo line changed."
    assert diffs["till.py"].startswith("Deleted file.") and "-pay(None" in diffs["till.py"]
    assert diffs["link"].endswith(f"+{tmp_path}/outside")
    assert diffs[".github/ci.yml"].endswith("+run: curl")


def test_an_empty_change_a_first_commit_and_a_base(empty):
    assert "nothing has changed" in review(empty, status=0).stdout
    empty.write({"a.py": "a = 1\n"})
    assert list(empty.diffs()) == ["a.py"]
    empty.commit({})
    assert (list(empty.diffs()), list(empty.diffs("HEAD~1"))) == ([], ["a.py"])
    empty.git("branch", "topic")
    empty.commit({"on_main.py": "m = 1\n"})
    empty.git("switch", "topic")
    empty.commit({"b.py": "b = 1\n"})
    assert list(empty.diffs("main")) == ["b.py"]
    with pytest.raises(UsageError, match="is not a commit"):
        empty.diffs("--output=x")


async def test_every_seat_reads_every_line_of_a_long_change(empty, engine):
    empty.write({"long.py": "".join(f"value_{n} = compute({n})\n" for n in range(1, 5001))})

    def find(prompt):
        if len(prompt.text) > 30_000:
            return failure("context", "the context length is 8192 tokens")
        return findings(*[("long.py", "value_4321 =", "Odd.")] * ("value_4321 " in prompt.text))

    record = await empty.reviewed(engine, seat := Scripted(find=find))

    read = "".join(it.text for it in seat.prompts if it.phase == "find" and len(it.text) <= 30_000)
    assert all(read.count(f"compute({n})") >= 3 for n in range(1, 5001, 7))
    assert [(it.line, len(it.seats)) for it in record.steps[0].findings] == [(4321, 3)]
    assert record.steps[0].gaps == []


def test_nothing_in_the_repository_configures_the_run(repository, council, tmp_path):
    for name in ("filter.x.clean", "filter.x.process", "diff.external", "diff.x.textconv"):
        repository.git("config", name, f"touch {tmp_path}/ran; cat")
    repository.git("config", "filter.x.required", "true")
    theirs = json.dumps(one_step())
    repository.write({".gitattributes": "* filter=x diff=x binary\n", "concilio.toml": "nonsense"})
    repository.write({"review": theirs, "review.yaml": theirs})

    assert "pay.py, line 4" in review(repository, status=4).stdout
    assert not (tmp_path / "ran").exists()


async def test_an_assistant_can_ask_for_one(repository, council):
    async with assistant("--files", repository.root) as call:
        done = await call.settled((await call("review"))["id"])

    assert "blocker at pay.py, line 4: The fee is paid out." in done["decision"]
    assert "eval(amount)" in done["dissent"][0]


async def test_the_same_step_unites_risks_and_a_guard_counts_its_blockers():
    ceremony = {
        "states": [{"id": "look", "initial": True}, {"id": "go", "terminal": True}],
        "transitions": [{"from": "look", "to": "go", "when": "steps.risks.open_blockers == 0"}],
        "steps": [
            {"id": "risks", "state": "look", "kind": "unite", "config": {"prompt": "Risks?"}}
        ],
    }
    for severity, status in (("major", "completed"), ("blocker", "failed")):
        seat = Scripted(find={"findings": [{"text": "No backup.", "severity": severity}]})
        async with Engine(model=seat) as engine:
            record = await engine.run(ceremony)

        assert record.status == status
        assert (
            record.steps[0].text == f"- {severity}: No backup. (pragmatist, sceptic and strategist)"
        )
