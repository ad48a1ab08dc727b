"""Servers that tests start for themselves, always on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools" / "bin"


@dataclass(frozen=True)
class Simulator:
    url: str

    @property
    def env(self):
        """The variables that make `vllm:`, `openai:` and `anthropic:` models reach it."""
        return {
            "VLLM_BASE_URL": f"{self.url}/v1",
            "OPENAI_BASE_URL": f"{self.url}/openai/v1",
            "ANTHROPIC_BASE_URL": self.url,
        }

    def _json(self, path, method="GET"):
        with urlopen(Request(self.url + path, method=method)) as response:
            return json.load(response)

    def stats(self):
        return self._json("/stats")

    def calls(self):
        return self._json("/calls")

    def reset(self):
        self._json("/reset", "POST")


@contextmanager
def simulator(*options):
    command = [sys.executable, "-m", "tests.support.simllm", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            yield Simulator(process.stdout.readline().strip())
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def lacking(what):
    """Skip a test for want of something, except in CI, where that is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}; .ci/run installs it")


def program(name, *folders):
    """The path of a program that a test needs."""
    path = os.pathsep.join([str(TOOLS), *map(str, folders), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or lacking(name)


def eventually(condition, seconds=60):
    """The first true value of `condition()`. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def has_ended(process):
    """Whether the process with this id is gone, or only waits to be reaped."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True
