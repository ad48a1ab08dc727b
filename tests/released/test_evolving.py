"""The changes that later releases will make, made to a copy of the package."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.command import concilio, concilio_json
from tests.support.future import Copy
from tests.support.servers import ROOT


@pytest.fixture
def later(tmp_path):
    """It has another record field, event, format and version of the rules, and a renamed key."""
    copy = Copy(tmp_path / "later")
    copy.replace(
        "journal/record/run.py",
        "    events: int = 0\n",
        "    events: int = 0\n    noted: int = 0\n",
    )
    copy.replace(
        "journal/export_fields.py",
        "\nFORMAT = ",
        "\nnewest = [*EXPORTS.values()][-1]"
        '\nEXPORTS["concilio-export-9"] = newest | {"record": newest["record"] + " noted"}'
        "\nFORMAT = ",
    )
    noted = 'class Noted(Timed):\n    type: Literal["noted"] = "noted"\n\n\nInStep = ('
    copy.replace("journal/events.py", "InStep = (", noted)
    copy.replace("journal/events.py", "    | Adopted\n", "    | Adopted\n    | Noted\n")
    case = "            case e.Adopted():\n"
    copy.replace(
        "journal/recorder.py",
        case,
        f"            case e.Noted():\n                record.noted += 1\n{case}",
    )
    walk = "    if fault := await preflight(run):"
    copy.replace("engine/drive.py", walk, f"    run.add(e.Noted())\n{walk}")
    copy.replace("journal/formats.py", "\nFORMAT = ", "\nFORMATS[9] = Format2()\nFORMAT = ")
    copy.replace(
        "rules/versions.py",
        "\nCURRENT = ",
        "\nfrom dataclasses import replace"
        "\nnewest = VERSIONS[max(VERSIONS)]"
        "\nVERSIONS[9] = replace(newest, next_move=lambda record: Halt('failed', 'rules 9'),"
        "\n    rank=lambda *it: newest.rank(*it).model_copy(update={'preference': 0.123}))"
        "\nCURRENT = ",
    )
    for module in copy.package.rglob("*.py"):
        module.write_text(module.read_text().replace("see_prior", "sees_earlier"))
    copy.replace("ceremony/part.py", "RENAMED = {", 'RENAMED = {"see_prior": "sees_earlier", ')
    return copy


def test_the_releases_data_passes_after_every_kind_of_change(later):
    command = [sys.executable, "-m", "pytest", "-q", "-k", "not postgres"]
    done = subprocess.run(
        [*command, "tests/released/test_released.py"],
        cwd=ROOT,
        env=os.environ | later.env,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout[-4000:]


def test_todays_runs_keep_their_rules_and_new_ones_get_the_new(later, sim, tmp_path):
    sim("--tokens", 20)
    ask = ["ask", "Which battery?", "--model", "vllm:sim"]
    old = concilio_json(*ask, "--max-calls", 2, status=3)["id"]
    concilio("export", old, "--output", file := tmp_path / "old.json")

    new = concilio_json(*ask, env=later.env, status=1)
    resumed = concilio_json("resume", old, "--max-calls", 99, env=later.env)

    assert (new["rules"], new["reason"], new["noted"]) == (9, "rules 9", 1)
    assert new["steps"][0]["ranking"]["preference"] == 0.123
    assert resumed["noted"] == 1 and resumed["steps"][0]["ranking"]["preference"] != 0.123
    assert "sees_earlier" in resumed["definition"]["steps"][0]["config"]
    for target in (file, old, new["id"]):
        assert concilio_json("verify", target, env=later.env)["verified"]
    assert json.loads(concilio("export", old, "--format", "json", env=later.env).stdout)["record"][
        "noted"
    ]
    assert "format 9, which this release cannot read" in concilio("show", old, status=1).stderr


def test_a_new_kind_of_step_is_one_module_and_one_row(tmp_path):
    """The module is the example in the manual."""
    manual = (ROOT / "docs" / "developing.md").read_text()
    module, row = re.search(r"```py\n(.*?)```.*?`(\"join\": .*?)`", manual, re.DOTALL).groups()
    copy = Copy(tmp_path / "later")
    (copy.package / "engine/steps/join.py").write_text(module)
    copy.replace("ceremony/kinds.py", "KINDS = {", f"KINDS = {{{row},")
    steps = [{"id": name, "config": {"prompt": name, "model": "noop"}} for name in ("a", "b")]
    joined = {"id": "both", "kind": "join", "config": {"separator": " & "}}
    (file := tmp_path / "c.json").write_text(json.dumps({"steps": [*steps, joined]}))
    (wrong := tmp_path / "wrong.json").write_text(file.read_text().replace("prompt", "separator"))

    record = concilio_json("run", file, env=copy.env)

    assert record["text"] == " & ".join(step["text"] for step in record["steps"][:2])
    assert "joined the earlier results" in concilio("why", env=copy.env).stdout
    assert (
        "joined the earlier results"
        in concilio("export", "--format", "html", env=copy.env).stdout.lower()
    )
    assert concilio_json("verify", env=copy.env)["verified"]
    assert concilio_json("run", file, "--dry-run", env=copy.env)["total"]["calls"]["high"] == 2
    assert "separator" in concilio("schema", env=copy.env).stdout
    assert "`kind: join`" in concilio("check", wrong, env=copy.env, status=2).stderr
