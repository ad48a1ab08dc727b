"""How long each command takes from start to exit, on a small store and on large inputs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.scale import briefs, steps
from tests.support.workloads import DRONE, DRONE_ARGUMENTS

NOOP = ["--model", "noop"]
COMMANDS = {
    "--help": ["--help"],
    "check": ["check", DRONE],
    "check, 1,000 steps": ["check", "steps.json"],
    "run --dry-run": ["run", *DRONE_ARGUMENTS, *NOOP, "--dry-run"],
    "run on noop": ["run", *DRONE_ARGUMENTS, *NOOP],
    "list": ["list"],
    "show": ["show", "last"],
    "why": ["why", "last"],
    "export --format html": ["export", "last", "--format", "html"],
    "verify": ["verify", "last"],
    "ask, 10 MB source": ["ask", "Why?", "--source", "large.txt", *NOOP],
    "ask, 64 seats": ["ask", "Why?", "--seats", 64, *NOOP],
    "why, 64 seats": ["why", "last"],
    "export --format html, 64 seats": ["export", "last", "--format", "html"],
    "run, 1,000 briefs": ["run", "briefs.json", *NOOP],
    "verify, 1,000 briefs": ["verify", "last"],
}


def seconds(arguments, folder):
    began = time.perf_counter()
    command = [Path(sys.executable).with_name("concilio"), *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= {"CONCILIO_STORE": f"{name}/runs.db", "CONCILIO_SIGNING_KEY": f"{name}/key"}
        (folder / "steps.json").write_text(json.dumps(steps(1000)))
        (folder / "briefs.json").write_text(
            json.dumps(briefs(1000) | {"sources": {"s": "A fact."}})
        )
        (folder / "large.txt").write_text(os.urandom(5_000_000).hex())
        print("| Command | Seconds |\n|---|--:|")
        for label, arguments in COMMANDS.items():
            took = median(seconds(arguments, folder) for _ in range(3))
            print(f"| `{label}` | {took:.2f} |", flush=True)


if __name__ == "__main__":
    main()
