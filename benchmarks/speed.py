"""Concilio beside its peers on the drone ceremony, in one run on one simulated server (Linux)."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.bytecode import compile_package
from benchmarks.chart import bar_chart
from benchmarks.critical_path import critical_path
from tests.support.servers import ROOT, simulator

CONTENDERS = {
    "Concilio, whole record stored": "on_concilio",
    "Agent Framework, nothing stored": "on_agent_framework",
    "Agent Framework with no workflow": "on_agent",
    "LangGraph on SQLite": "on_langgraph",
    "Bare asyncio (the floor)": "floor",
    "Choreographer's schedule": "serial",
}
TIMING = ["--latency-ms", 20, "--prefill-ms", 0.02, "--decode-ms", 1, "--reason-tokens", 25]
COUNCILS = {"agree": "aaa", "are two to one": "aab", "are split": "abc"}
AT_ONCE = 50
COLUMNS = {
    "wall": ("Wall, s", "{:.2f}"),
    "over": ("Over its critical path", "{:.1%}"),
    "cpu": ("CPU a call, ms", "{:.2f}"),
    "peak": ("Peak memory, MB", "{:.0f}"),
    "start": ("First call leaves, s", "{:.2f}"),
}


def contend(server, module, runs, folder):
    server.reset()
    began = time.time()
    command = [sys.executable, "-m", "benchmarks.peers", module, server.url, folder, str(runs)]
    took = json.loads(subprocess.check_output(command, cwd=ROOT))
    return took, began


def one_run(server, module, folder):
    _, began = contend(server, module, 1, folder)
    calls, wall = server.calls(), server.stats()["span_s"]
    over = None if module == "serial" else wall / critical_path(calls) - 1
    return {"wall": wall, "over": over, "start": calls[0]["started"] - began}


def many_runs(server, module, folder):
    took, _ = contend(server, module, AT_ONCE, folder)
    calls = server.stats()["calls"] * AT_ONCE / (AT_ONCE + 1)
    return {"cpu": 1000 * took["cpu"] / calls, "peak": took["peak_mb"]}


def measure(contenders, repeats):
    """Medians. The contenders take turns, so that a busy moment does not fall on one alone."""
    samples = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(repeats):
            with (
                simulator() as quick,
                simulator(*TIMING, "--spread", 0.35, "--seed", seed) as timed,
            ):
                for name, module in contenders.items():
                    figures = many_runs(quick, module, folder) | one_run(timed, module, folder)
                    samples[name].append(figures)
    return {
        name: {
            key: None if runs[0][key] is None else median(r[key] for r in runs) for key in COLUMNS
        }
        for name, runs in samples.items()
    }


def even_wall(module):
    """Wall time where every reply is as long as the next, so that luck plays no part."""
    with tempfile.TemporaryDirectory() as folder, simulator(*TIMING) as server:
        return one_run(server, module, folder)["wall"]


def default_protocol(repeats):
    """The same ceremony with positions. No peer makes its calls, so it meets only its own path."""
    print("| With positions, the seats | Calls | Wall, s | Over its critical path (target 3%) |")
    print("|---|--:|--:|--:|")
    for name, positions in COUNCILS.items():
        runs = []
        for seed in range(repeats):
            options = "--spread", 0.35, "--seed", seed, "--positions", positions
            with tempfile.TemporaryDirectory() as folder, simulator(*TIMING, *options) as server:
                runs.append(one_run(server, "on_positions", folder) | server.stats())
        calls, wall, over = (median(it[key] for it in runs) for key in ("calls", "wall", "over"))
        print(f"| {name} | {calls:.0f} | {wall:.2f} | {over:.1%} |", flush=True)


def beside_peers(repeats, chart):
    results = measure(CONTENDERS, repeats)
    print(
        f"| | {' | '.join(title for title, _ in COLUMNS.values())} |\n|---|{'--:|' * len(COLUMNS)}"
    )
    for name, figures in results.items():
        cells = [
            "" if figures[k] is None else form.format(figures[k])
            for k, (_, form) in COLUMNS.items()
        ]
        print(f"| {name} | {' | '.join(cells)} |")
    ours, framework, agent, langgraph, *_ = results.values()
    print(f"\nCPU against Agent Framework: {ours['cpu'] / framework['cpu']:.2f} (target 0.50)")
    print(f"CPU against it with no workflow: {ours['cpu'] / agent['cpu']:.2f} (target 0.50)")
    print(f"CPU against LangGraph: {ours['cpu'] / langgraph['cpu']:.2f} (target 0.33)")
    print(f"Memory against LangGraph: {ours['peak'] / langgraph['peak']:.2f} (target 1)")
    print(f"Start-up against LangGraph: {ours['start'] / langgraph['start']:.2f} (target 0.50)")
    ratio = even_wall("serial") / even_wall("on_concilio")
    print(f"With even replies, times as fast as Choreographer's schedule: {ratio:.2f} (target 2.8)")
    if chart:
        panels = {
            COLUMNS[key]: {n: f[key] for n, f in results.items()}
            for key in ("wall", "cpu", "peak", "start")
        }
        chart.write_text(bar_chart(panels))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="write an SVG here")
    parser.add_argument("--only", choices=["peers", "positions"])
    options = parser.parse_args()
    compile_package()
    if options.only != "positions":
        beside_peers(options.repeats, options.chart)
    if options.only != "peers":
        print()
        default_protocol(options.repeats)


if __name__ == "__main__":
    main()
