"""A real `concilio serve`, on a free port of loopback."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import httpx2

from tests.support.command import COMMAND
from tests.support.servers import eventually


def client(url, token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=False, **options)


@dataclass(frozen=True)
class Served:
    url: str
    process: subprocess.Popen
    http: httpx2.Client
    log_file: IO[bytes]

    def start(self, ceremony, **body):
        response = self.http.post("/v1/runs", json={"ceremony": ceremony, **body})
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def record(self, run):
        return self.http.get(f"/v1/runs/{run}").raise_for_status().json()

    def settled(self, run, seconds=60):
        """The record, once the run has stopped or waits."""

        def stopped():
            record = self.record(run)
            return record["status"] not in ("running", "interrupted") and record

        return eventually(stopped, seconds)

    def log(self):
        file = self.log_file.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode()


@contextmanager
def serving(*arguments, env=None, token=None):
    """`token` is what `.http` sends. The process may be killed inside the block."""
    with (
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen(
            [*COMMAND, "serve", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | {"CONCILIO_LISTEN_PORT": "0"} | (env or {}),
        ) as process,
    ):
        try:
            url = process.stdout.readline().removeprefix("Serving on ").strip()
            with client(url, token) as http:
                served = Served(url, process, http, log)
                assert url, served.log()
                yield served
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def refusal(response, status, code):
    """The problem details of a response, which must be those of this refusal."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    details = response.json()
    assert (details["status"], details["code"]) == (status, code), details
    return details


def messages(lines):
    """Server-sent events as their ids and data."""
    number = None
    for line in lines:
        if line.startswith("id: "):
            number = int(line[4:])
        elif line.startswith("data: "):
            yield number, json.loads(line[6:])
            number = None
