"""Every `sh` and `python` block of a page runs, in order, in one folder, on the simulator.

A block whose first line is a comment holding just a file's name is saved under that name.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from concilio import settings
from concilio.ceremony import kinds, model, steps
from concilio.ceremony.loading import load
from concilio.cli.app import COMMANDS
from concilio.engine.steps import execute
from tests.support.servers import ROOT

PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"# ([\w-]+\.(?:yaml|toml))\n")


def runnable(page):
    blocks = BLOCK.findall(page.read_text())
    return [(kind, code) for kind, code in blocks if kind in ("sh", "python") or FILE.match(code)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, sim, tmp_path):
    sim("--tokens", 30)
    env = os.environ | {
        "CONCILIO_MODEL": "vllm:sim",
        "CONCILIO_CACHE": str(tmp_path / "cache"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    for kind, code in runnable(page):
        if named := FILE.match(code):
            (path := tmp_path / named[1]).write_text(code)
            (load if kind == "yaml" else settings.Settings.load)(path)
            continue
        command = ["bash", "-ec", code] if kind == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)

    assert not [target for target in targets if not (page.parent / target).exists()]


@pytest.mark.parametrize(
    ("module", "page"),
    [
        (model, "ceremonies.md"),
        (steps, "ceremonies.md"),
        (kinds, "ceremonies.md"),
        (execute, "ceremonies.md"),
        (settings, "models.md"),
    ],
)
def test_a_reference_names_every_key(module, page):
    text = (ROOT / "docs" / page).read_text()
    models = [
        model
        for model in vars(module).values()
        if isinstance(model, type)
        and issubclass(model, BaseModel)
        and model.__module__ == module.__name__
    ]
    keys = {field.alias or name for model in models for name, field in model.model_fields.items()}

    assert keys and not {key for key in keys if not re.search(rf"[`.\[]{key}[`.:\[\]]", text)}


def test_every_command_and_page_is_listed():
    commands = (ROOT / "docs" / "commands.md").read_text()
    readme = (ROOT / "README.md").read_text()

    assert not [name for group in COMMANDS.values() for name in group if f"`{name}" not in commands]
    assert not [
        page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in readme
    ]
