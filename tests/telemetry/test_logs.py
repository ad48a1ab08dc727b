import json
import logging
import subprocess
import sys

import pytest

from concilio import UsageError
from concilio.telemetry import logs
from tests.support.command import concilio

PROGRAM = """
import logging, os, concilio
from concilio.telemetry import logs
from concilio.testing import Scripted, failure

logs.configure(os.environ, ["sk-a-long-key"])
model = Scripted([failure("transport", "SECRET"), "SECRET"])
print(concilio.ask("SECRET", seats=1, model=model).id)
logging.getLogger("aiohttp").debug("a header")
try:
    raise OSError("postgresql://ana:pass@word@db/runs refused sk-a-long-key\\n\\x1b[2Jforged line")
except OSError:
    logging.getLogger("concilio.worker").exception("it\\nbroke", extra={"attempt": 2})
"""


def logged(monkeypatch, **env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True
    )
    return done.stdout.strip(), done.stderr


def test_each_entry_is_one_json_object_and_those_of_a_run_carry_its_id(monkeypatch):
    run, output = logged(monkeypatch)

    *of_the_run, crash = map(json.loads, output.splitlines())
    assert [entry["message"] for entry in of_the_run] == [
        "run started",
        "call failed",
        "step ended",
        "run completed",
    ]
    assert {(entry["run_id"], entry["trace_id"]) for entry in of_the_run} == {(run, run)}
    assert of_the_run[1]["error_kind"] == "transport"
    assert (crash["level"], crash["attempt"]) == ("error", 2)
    assert "postgresql://[hidden]@db/runs refused [key]" in crash["exception"]


@pytest.mark.parametrize("form", ["json", "text"])
def test_no_level_lets_out_a_text_a_secret_or_a_line_of_its_own(monkeypatch, form):
    run, output = logged(monkeypatch, CONCILIO_LOG_FORMAT=form, CONCILIO_LOG_LEVEL="debug")

    assert [run in line for line in output.splitlines()] == [True] * 5 + [False]
    for private in ("SECRET", "pass@word", "sk-a-long-key", "\x1b", "a header"):
        assert private not in output


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("nats://token@bus:4222 and a@b.example", "nats://[hidden]@bus:4222 and a@b.example"),
        ("postgresql://db/runs?password=x&sslmode=require", "password=[hidden]&sslmode=require"),
        ('bad password="x" given', "bad password=[hidden] given"),
    ],
)
def test_hiding_a_password_leaves_the_line_readable(given, shown):
    line = logs.Lines([], as_json=True).format(logging.makeLogRecord({"msg": given}))

    assert shown in json.loads(line)["message"]


def test_a_wrong_level_is_refused_with_the_right_one():
    with pytest.raises(UsageError, match="Did you mean `warning`"):
        logs.configure({"CONCILIO_LOG_LEVEL": "warn"})


def test_a_command_logs_only_where_a_level_is_set():
    ask = ["ask", "Which?", "--model", "noop"]

    assert '"run_id"' not in concilio(*ask).stderr
    assert '"run completed", "run_id"' in concilio(*ask, env={"CONCILIO_LOG_LEVEL": "info"}).stderr
