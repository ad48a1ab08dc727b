"""Real `concilio worker` processes, on loopback."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from tests.support.command import COMMAND
from tests.support.servers import eventually


@dataclass(frozen=True)
class Working:
    process: subprocess.Popen
    log_file: IO[bytes]

    def log(self):
        file = self.log_file.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode()

    def entries(self, message):
        """The log's entries that start with these words."""
        lines = [json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{")]
        return [entry for entry in lines if entry["message"].startswith(message)]

    def runs(self):
        """Those that it has ever taken up."""
        return {entry["run_id"] for entry in self.entries("taking a run up")}

    def started(self):
        eventually(lambda: self.entries("worker started") or self.process.poll() is not None)
        assert self.entries("worker started"), self.log()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def working(*arguments, env=None):
    """Call `.started()` to wait for it. It is killed when the block ends."""
    with tempfile.TemporaryFile("a+b") as log:
        process = subprocess.Popen(
            [*COMMAND, "worker", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stderr=log,
            env=os.environ | (env or {}),
        )
        worker = Working(process, log)
        try:
            yield worker
        finally:
            worker.kill()
