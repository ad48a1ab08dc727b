"""Concilio beside its peers on the drone ceremony, in one run on one simulated server (Linux)."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.bytecode import compile_package
from benchmarks.chart import bar_chart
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
STEPS = [
    "You own the mission",
    "You are the architect",
    "You review safety",
    "You lead the programme",
]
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


def critical_path(calls):
    """The longest chain of calls, each lasting what it did on the server.

    A call needs each reply whose mark is in its prompt, and every verdict of the steps before.
    """
    finished, judged = {}, {}
    for call in calls:
        step = next((n for n, task in enumerate(STEPS) if task in call["prompt"]), 0)
        needs = [finished[int(n)] for n in re.findall(r"\[\[q=[\d.]+ n=(\d+)\]\]", call["prompt"])]
        needs += [end for earlier, end in judged.items() if earlier < step]
        end = finished[call["number"]] = max(needs, default=0) + call["ended"] - call["started"]
        if call["kind"] == "comparison":
            judged[step] = max(end, judged.get(step, 0))
    return max(finished.values())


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="write an SVG here")
    options = parser.parse_args()
    compile_package()
    results = measure(CONTENDERS, options.repeats)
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
    if options.chart:
        panels = {
            COLUMNS[key]: {n: f[key] for n, f in results.items()}
            for key in ("wall", "cpu", "peak", "start")
        }
        options.chart.write_text(bar_chart(panels))


if __name__ == "__main__":
    main()
