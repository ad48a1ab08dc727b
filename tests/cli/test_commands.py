import json
import os
import pty
import subprocess
import sys

import pytest

from concilio.ceremony.loading import catalog
from tests.support.command import COMMAND, concilio, concilio_json
from tests.support.workloads import DRONE, DRONE_ARGUMENTS, gated, one_step


def write(tmp_path, ceremony):
    (path := tmp_path / "ceremony.json").write_text(json.dumps(ceremony))
    return path


def test_a_run_ends_with_its_decision_and_the_command_that_reopens_it(sim):
    sim("--tokens", 20)
    done = concilio("run", *DRONE_ARGUMENTS, "--model", "vllm:sim")
    record = concilio_json("show", "last")
    [listed] = concilio_json("list")

    assert record["steps"][-1]["text"] in done.stdout
    assert done.stdout.endswith(f"concilio show {record['id'][:8]}\n")
    assert "build_plan: started" in done.stderr and "\x1b" not in done.stderr
    assert (listed["id"], listed["calls"], record["usage"]["cost"]) == (record["id"], 60, None)
    assert all(
        step["text"] in concilio("show", record["id"][:6]).stdout for step in record["steps"]
    )


def test_ask_seats_three_or_one_for_each_model_and_marks_noop():
    four = concilio_json("ask", "Why?", *["--model", "noop"] * 4)
    three = concilio("ask", "Why?", "--source", "-", stdin="Notes.", env={"CONCILIO_MODEL": "noop"})
    record = concilio_json("show", "last")

    assert (len(four["steps"][0]["proposals"]), len(record["steps"][0]["proposals"])) == (4, 3)
    assert "only echoes" in three.stdout and "noop" in concilio("list").stdout
    assert [source["id"] for source in record["sources"]] == ["stdin"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", DRONE, "--model", "vllm:sim"], "needs mission_brief"),
        (["run", DRONE, "--input", "brief=x", "--model", "vllm:sim"], "has no input `brief`"),
        (["run", DRONE, "--input", "mission_brief=@nowhere"], "No such file"),
        (["run", "vendor-choise"], "Did you mean `vendor-choice`?"),
        (["ask", "Why?"], "CONCILIO_MODEL"),
        (["ask", "Why?", "--model", "olama:x"], "Did you mean `ollama`?"),
        (["ask", "Why?", "--model", "noop", "--seats", "0"], "1 to 64 seats"),
        (["ask", "Why?", "--model", "noop", "--budget", "nan"], "must be a number"),
        (["ask", "Why?", "--modle", "noop"], "--model"),
        (["ask", "Should", "we", "shard", "--model", "vllm:sim"], "Put quotes around"),
        (["ask", "--source", DRONE, DRONE, "--model", "vllm:sim"], "is the name of a file"),
        (["export", "--output", "decision.pdf"], "no export to .pdf"),
        (["show", "last"], "no run is stored yet"),
    ],
)
def test_wrong_usage_exits_with_2_before_any_call(sim, arguments, said):
    server = sim()

    assert said in concilio(*arguments, status=2).stderr
    assert server.stats()["calls"] == 0


def test_a_failed_run_exits_with_1_and_still_prints_its_record(sim):
    sim("--key", "sk-the-right-one")
    env = {"VLLM_API_KEY": "sk-the-wrong-one"}
    done = concilio("ask", "Why?", "--model", "vllm:sim", "--json", status=1, env=env)

    assert json.loads(done.stdout)["steps"][0]["outcome"] == "no_quorum"
    assert "sk-the" not in done.stdout + done.stderr


def test_a_gate_shows_each_proposal_that_can_be_chosen_and_the_role_to_claim(tmp_path):
    done = concilio("run", write(tmp_path, gated({"role": "cfo"})), "--model", "noop", status=3)
    [step] = concilio_json("show", "last")["steps"]
    rows = [row.split()[:2] for row in done.stdout.splitlines()]

    assert all([p["id"], p["author"]] in rows for p in step["proposals"])
    assert "(winner)" in done.stdout and "--role cfo --reason" in done.stdout


def test_resuming_is_offered_only_where_it_can_help(tmp_path, sim):
    once = gated()
    once["states"][0]["max_visits"] = 1
    concilio("run", write(tmp_path, once), "--model", "noop", status=3)
    looped = concilio("reject", "last", "--reason", "No.", status=1)
    strict = write(tmp_path, one_step(num_agents=2, on_tie="fail"))
    tied = concilio("run", strict, "--model", "noop", status=1)
    sim("--key", "sk-the-right-one")
    refused = concilio("run", strict, "--model", "vllm:sim", status=1)

    assert ["concilio resume" in done.stdout for done in (looped, tied, refused)] == [0, 0, 1]
    assert "start a new run" in looped.stdout


def test_a_dry_run_calls_and_stores_nothing(sim):
    server = sim()
    total = concilio_json("run", *DRONE_ARGUMENTS, "--model", "openai:gpt-4.1", "--dry-run")[
        "total"
    ]

    assert total["calls"] == {"low": 48, "high": 60}
    assert 0 < total["cost"]["low"] < total["cost"]["high"]
    assert (server.stats()["calls"], concilio_json("list")) == (0, [])


def test_escapes_are_shown_and_a_console_that_cannot_print_fails_nothing():
    question = "¿어떤? \x1b]0;pwned\x07 [bold]x[/bold]"
    done = concilio("ask", question, "--model", "noop", env={"PYTHONIOENCODING": "ascii"})

    assert "\x1b" not in done.stdout and "\\x1b]0;pwned" in done.stdout and "[bold]x" in done.stdout
    assert (
        concilio_json("show", "last", env={"PYTHONIOENCODING": "ascii"})["steps"][0]["task"]
        == question
    )


def test_a_terminal_gets_no_control_character_that_was_spelt_as_an_entity():
    shown = concilio("ask", "a &#x202e; b", "--model", "noop", env={"FORCE_COLOR": "1"}).stdout

    assert "&#x202e;" in shown and "\u202e" not in shown


def test_away_from_a_terminal_a_gate_exits_with_3_and_approve_carries_on(tmp_path):
    waiting = concilio("run", write(tmp_path, gated()), "--model", "noop", status=3)
    concilio("reject", "last", "--reason", "Again.", status=3)
    done = concilio_json("approve", "last", "--reason", "Fine.", "--by", "lead", "--choose", "p3")

    assert "concilio approve" in waiting.stdout
    assert (done["status"], done["steps"][-1]["winner"]) == ("completed", "p3")
    assert "lead already approved" in concilio("reject", "last", "--reason", "No.", status=1).stderr


def test_a_persons_seat_is_answered_from_standard_input(tmp_path):
    concilio("run", write(tmp_path, one_step(participants=[{"human": True}])), status=3)

    assert concilio_json("answer", "last", stdin="Use LiPo.\r\n")["text"] == "Use LiPo."


def test_at_a_terminal_the_run_is_shown_live_and_asks_there_and_then(tmp_path, sim):
    sim("--latency-ms", 150, "--tokens", 10)
    ours, theirs = pty.openpty()
    command = [*COMMAND, "run", write(tmp_path, gated()), "--model", "vllm:sim"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.write(ours, b"approve\nLooks sound.\n")
        screen = b""
        while b"Reopen" not in screen:
            screen += os.read(ours, 4096)

    assert process.returncode == 0
    assert b"strategist" in screen and b"\x1b[2K" in screen
    assert concilio_json("show", "last")["questions"][0]["decision"]["text"] == "Looks sound."


def test_a_new_file_passes_check_runs_and_is_never_overwritten(tmp_path):
    concilio("new", "hiring", cwd=tmp_path)
    concilio("new", "tools", "--from", "vendor-choice", cwd=tmp_path)
    concilio("check", "hiring.yaml", "tools.yaml", cwd=tmp_path)
    record = concilio_json("run", "hiring.yaml", "--example", "--model", "noop", cwd=tmp_path)

    assert (record["ceremony"], len(record["steps"][0]["proposals"])) == ("hiring", 3)
    assert "exists" in concilio("new", "hiring", cwd=tmp_path, status=2).stderr


def test_check_reports_on_every_file_and_draws_a_diagram(tmp_path):
    good = write(tmp_path, gated())
    results = concilio_json("check", tmp_path / "none.yaml", good, status=2)
    diagram = concilio("check", good, "--diagram").stdout

    assert [result["ok"] for result in results] == [False, True]
    assert 's0 -->|"a person approves signoff"| s1' in diagram


def test_a_package_can_register_a_check(tmp_path):
    (info := tmp_path / "site" / "house-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: house\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[concilio.validators]\nshouts = builtins:str.isupper\n")
    path = write(tmp_path, one_step(validators=["shouts"]))
    done = concilio("run", path, "--model", "noop", env={"PYTHONPATH": str(info.parent)}, status=1)

    assert "failed shouts" in done.stdout


def test_settings_in_the_working_folder_are_not_read(tmp_path, monkeypatch):
    monkeypatch.delenv("CONCILIO_CONFIG")
    (tmp_path / "concilio.toml").write_text('model = "noop"')
    env = {"XDG_CONFIG_HOME": str(tmp_path / "empty")}

    concilio("ask", "Why?", cwd=tmp_path, env=env, status=2)
    concilio("ask", "Why?", "--config", "concilio.toml", cwd=tmp_path, env=env)


@pytest.mark.parametrize("model", ["vllm:sim", "noop"])
@pytest.mark.parametrize("name", catalog())
def test_each_ceremony_in_the_catalogue_runs_on_its_examples(sim, name, model):
    sim("--tokens", 40)
    record = concilio_json("run", name, "--example", "--model", model)

    assert record["status"] == "completed" and all(record["outputs"].values())


def test_help_imports_neither_the_engine_nor_the_store():
    code = "import sys; from concilio.cli.app import app; app(['--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "Councils" in modules and not {"sqlalchemy", "aiohttp", "concilio.api"} & set(modules)
