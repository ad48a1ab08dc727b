"""The `concilio` command, run as a user runs it."""

import json
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "concilio"]


def concilio(*arguments, status=0, stdin="", env=None, cwd=None):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        cwd=cwd,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def concilio_json(*arguments, **how):
    return json.loads(concilio(*arguments, "--json", **how).stdout)


def launch(*arguments, env=None):
    """The command in the background. End it through the `Popen` that comes back."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        env=os.environ | (env or {}),
    )
