"""CPU a call and start-up in this tree against an earlier commit, in turns on one simulator."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.speed import AT_ONCE
from tests.support.command import COMMAND
from tests.support.servers import ROOT, simulator


def cpu_a_call(server, tree):
    server.reset()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.peers", "on_concilio", server.url, folder]
        env = os.environ | {"PYTHONPATH": f"{tree}/src"}
        took = json.loads(subprocess.check_output([*command, str(AT_ONCE)], cwd=tree, env=env))
    return 1000 * took["cpu"] / (server.stats()["calls"] * AT_ONCE / (AT_ONCE + 1))


def start(server, tree, *arguments):
    """Seconds for one command."""
    with tempfile.TemporaryDirectory() as folder:
        own = {"CONCILIO_STORE": f"{folder}/runs.db", "CONCILIO_SIGNING_KEY": f"{folder}/key"}
        env = os.environ | server.env | own | {"PYTHONPATH": f"{tree}/src"}
        began = time.perf_counter()
        subprocess.run([*COMMAND, *arguments], env=env, capture_output=True, check=True)
    return time.perf_counter() - began


MEASURES = {
    "CPU a call, ms": cpu_a_call,
    "--help, s": lambda *where: start(*where, "--help"),
    "One call on vllm:, s": lambda *where: start(*where, "ask", "?", "--seats=1", "--model=vllm:m"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as earlier, simulator() as server:
        archive = subprocess.check_output(["git", "archive", options.revision], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        for name, measure in MEASURES.items():
            turns = range(options.repeats + 1)  # The first compiles the bytecode.
            pairs = [[measure(server, tree) for tree in (earlier, ROOT)] for _ in turns][1:]
            ratios = sorted(now / before for before, now in pairs)
            before, now = map(median, zip(*pairs, strict=True))
            spread = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            print(f"{name}: {before:.3f} at {options.revision}, {now:.3f} now. Ratio {spread}")


if __name__ == "__main__":
    main()
