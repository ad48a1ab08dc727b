"""CPU a call in this tree against an earlier commit, taking turns on one simulated server."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from statistics import median

from benchmarks.speed import AT_ONCE
from tests.support.servers import ROOT, simulator


def cpu_a_call(server, tree):
    server.reset()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.peers", "on_concilio", server.url, folder]
        env = os.environ | {"PYTHONPATH": f"{tree}/src"}
        took = json.loads(subprocess.check_output([*command, str(AT_ONCE)], cwd=tree, env=env))
    return 1000 * took["cpu"] / (server.stats()["calls"] * AT_ONCE / (AT_ONCE + 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as earlier, simulator() as server:
        archive = subprocess.check_output(["git", "archive", options.revision], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        pairs = [
            [cpu_a_call(server, tree) for tree in (earlier, ROOT)] for _ in range(options.repeats)
        ]
    ratios = sorted(now / before for before, now in pairs)
    before, now = map(median, zip(*pairs, strict=True))
    print(f"{options.revision}: {before:.3f} ms a call. This tree: {now:.3f} ms.")
    print(f"Ratio: {median(ratios):.3f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
