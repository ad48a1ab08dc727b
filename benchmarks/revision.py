"""CPU a call and start-up in this tree against an earlier commit, in turns on one simulator."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.bytecode import compile_package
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


def unpack(revision, folder):
    archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # Release 0.1 gives `sqlite3.connect` its timeout by position, which Python 3.15 refuses.
    store = Path(folder, "src/concilio/stores/sqlite.py")
    store.write_text(
        store.read_text().replace("_path, self._lock_wait,", "_path, timeout=self._lock_wait,")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as earlier, simulator() as server:
        unpack(options.revision, earlier)
        compile_package(earlier)
        compile_package()
        for name, measure in MEASURES.items():
            turns = range(options.repeats + 1)  # The first fills the caches.
            pairs = [[measure(server, tree) for tree in (earlier, ROOT)] for _ in turns][1:]
            ratios = sorted(now / before for before, now in pairs)
            before, now = map(median, zip(*pairs, strict=True))
            spread = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            print(f"{name}: {before:.3f} at {options.revision}, {now:.3f} now. Ratio {spread}")


if __name__ == "__main__":
    main()
