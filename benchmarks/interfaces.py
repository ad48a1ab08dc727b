"""How long every command, route and Python call takes, on a usual run and on four large ones.

Runs that are read were written by a model that objects and revises. Runs that are made or acted
on use `noop`, so that the time is all the engine's.
"""

import argparse
import asyncio
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks.bytecode import compile_package
from benchmarks.inputs import Instant, briefs, prose, steps
from concilio import Engine
from concilio.audit.exports import export
from tests.support.serving import serving
from tests.support.workloads import gated

CASES = {
    "4 steps": lambda: (steps(4), {"notes": prose(500)}),
    "64 seats": lambda: (steps(1, num_agents=64, rounds=3), {}),
    "200 steps": lambda: (steps(200), {}),
    "1,000 briefs": lambda: briefs(1000, files=1000),
    "10 MB source": lambda: (steps(4), {"notes": prose(1_500_000)}),
}

# A word in braces is a run. `done` and `other` are read, and `filed` rests on files of which one
# has changed since. `exported` is a file of `done`. The rest are made anew each time.
KEPT = ("done", "other", "filed", "exported")
MADE_ANEW = ("spare", "paused", "gated", "seated")
COMMANDS = [
    "--help",
    "catalog",
    "schema",
    "models",
    "models noop",
    "token list",
    "calibrate --judge noop",
    "check {file}",
    "run {file} {sources} --model noop --dry-run",
    "run {file} {sources} --model noop",
    "ask battery? {sources}",
    "ask battery? --follow {done}",
    "revisit {spare} --model noop",
    "review --fail-on never",
    "batch tickets.json tickets.csv {sources} --output ../results.xlsx --label {label}",
    "resume {paused} --max-calls 99999",
    "approve {gated} --reason Yes",
    "reject {gated} --reason No",
    "answer {seated} --text Mine",
    "cancel {gated}",
    "list",
    "stats",
    "show {done}",
    "show {done} --json",
    "why {done}",
    "diff {done} {other}",
    "export {done} --format md",
    "export {done} --format adr",
    "export {done} --format html",
    "export {done} --format json",
    "verify {done}",
    "show {exported}",
    "why {exported}",
    "diff {exported} {other}",
    "verify {exported}",
    "stale",
    "stale {filed}",
    "stale {exported}",
    "rejudge {done} --judge noop",
    "redact {spare} --text battery",
    "delete {spare}",
]
ROUTES = {
    "GET /healthz": None,
    "GET /readyz": None,
    "GET /metrics": None,
    "GET /openapi.json": None,
    "GET /v1/ceremonies": None,
    "GET /v1/ceremonies/research": None,
    "GET /new": None,
    "GET /new/research": None,
    "POST /v1/checks": lambda case: {"ceremony": case.ceremony},
    "POST /v1/estimates": lambda case: case.request,
    "POST /v1/runs": lambda case: case.request,
    "POST /v1/deliberations": lambda case: {"question": "Why?", "sources": case.sources},
    "POST /v1/deliberations following {done}": lambda _, done: {"question": "Why?", "follow": done},
    "POST /v1/runs/{spare}/revisit": lambda *_: {"model": ["noop"]},
    "POST /v1/runs/{paused}/resume": lambda *_: {"max_calls": 99999},
    "POST /v1/runs/{gated}/approve": lambda *_: {"reason": "Yes"},
    "POST /v1/runs/{gated}/reject": lambda *_: {"reason": "No"},
    "POST /v1/runs/{seated}/answer": lambda *_: {"text": "Mine"},
    "POST /v1/runs/{gated}/cancel": lambda *_: {},
    "GET /v1/runs": None,
    "GET /v1/runs/{done}": None,
    "GET /v1/runs/{done}/events": None,
    "GET /v1/runs/{done}/export": None,
    "GET /v1/runs/{done}/export?format=adr": None,
    "GET /": None,
    "GET /stats": None,
    "GET /inbox?run={gated}": None,
    "GET /runs/{done}": None,
    "GET /runs/{done}/live": None,
    "GET /runs/{done}/revisit": None,
    "GET /new?follow={done}": None,
    "GET /compare?run={done}&run={other}": None,
}
CALLS = {
    "load": lambda e, case: e.load(case.file),
    "prepare": lambda e, case: e.prepare(case.file, sources=case.sources),
    "run": lambda e, case: e.run(case.file, sources=case.sources),
    "ask": lambda e, case: e.ask("Why?", sources=case.sources),
    "ask following {done}": lambda e, _, done: e.ask("Why?", follow=done),
    "revisit {spare}": lambda e, _, spare: e.revisit(spare, model="noop"),
    "deliberate": lambda e, case: e.deliberate("Why?", sources=case.sources),
    "delegate": lambda e, case: e.delegate("Why?", case.sources or {"notes": "A fact."}),
    "resume {paused}": lambda e, _, paused: e.resume(paused, max_calls=99999),
    "approve {gated}": lambda e, _, gated: e.approve(gated, "Yes"),
    "reject {gated}": lambda e, _, gated: e.reject(gated, "No"),
    "answer {seated}": lambda e, _, seated: e.answer(seated, "Mine"),
    "cancel {gated}": lambda e, _, gated: e.cancel(gated),
    "record {done}": lambda e, _, done: e.record(done),
    "runs": lambda e, _: e.runs(),
}


@dataclass
class Case:
    engine: Engine
    folder: Path
    ceremony: dict
    sources: dict

    def __post_init__(self):
        self.file, self._kept = self.folder / "ceremony.json", {}
        self.request = {"ceremony": self.ceremony, "sources": self.sources}
        self.folder.mkdir()
        self.file.write_text(json.dumps(self.ceremony))
        tickets = self.ceremony | {"inputs": {"required": ["ticket"]}}
        (self.folder / "tickets.json").write_text(json.dumps(tickets))
        (self.folder / "tickets.csv").write_text("ticket\nOne\nTwo\n")
        for act in ("init", "add .", "-c user.name=A -c user.email=a@example.com commit -m A"):
            subprocess.run(["git", *act.split()], cwd=self.folder, capture_output=True, check=True)
        self._write_sources(self.folder)  # They are also the change that `review` finds.

    def _write_sources(self, folder):
        files = {name: folder / f"{name}.txt" for name in self.sources}
        for name, file in files.items():
            file.write_text(self.sources[name])
        return files

    async def runs_for(self, label):
        return {kind: await self._run(kind) for kind in KEPT + MADE_ANEW if f"{{{kind}}}" in label}

    async def _run(self, kind):
        if kind not in self._kept or kind in MADE_ANEW:
            make = {"filed": self._filed, "exported": self._exported}.get(kind)
            self._kept[kind] = await (make() if make else self._made(kind))
        return self._kept[kind]

    async def _filed(self):
        (folder := self.folder.with_name("filed")).mkdir()
        files = self._write_sources(folder)
        record = await self.engine.run(self.ceremony, sources=files, model=Instant())
        for file in list(files.values())[:1]:
            file.write_text(file.read_text().replace("battery", "cell", 1) + " More.")
        return record.id

    async def _exported(self):
        file = self.folder.with_name("exported.json")
        file.write_text(export(await self.engine.stored(await self._run("done")), "json"))
        return file

    async def _made(self, kind):
        ceremony, options, own = self.ceremony, {}, self.ceremony["steps"]
        if kind == "gated":
            ceremony = gated() | {"steps": [step | {"state": "WORK"} for step in own]}
            del ceremony["transitions"][1]  # A rejection ends the run.
        elif kind == "seated":
            person = {"prompt": "Decide.", "participants": [{"human": True}]}
            ceremony = {"steps": [*own, {"id": "person", "config": person}]}
        else:
            options = {"max_calls": 1} if kind == "paused" else {"model": Instant()}
        record = await self.engine.run(ceremony, sources=self.sources, **options)
        assert record.status in ("completed", "waiting"), record.reason
        return record.id

    def command(self, label, runs):
        sources = " ".join(f"--source {name}.txt" for name in self.sources)
        arguments = label.format(
            file=self.file.name, sources=sources, label=uuid4(), **runs
        ).split()
        command = [Path(sys.executable).with_name("concilio"), *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
        refused = label.startswith("reject") or b"two valid proposals" in done.stderr
        refused |= b"standing decision" in done.stdout  # `stale` exits with 1 if one is.
        assert done.returncode == 0 or refused, done.stderr[-2000:]

    def route(self, label, runs):
        method, path, *_ = label.format(**runs).split()
        body = ROUTES[label] and ROUTES[label](self, *runs.values())
        response = self.server.http.request(method, path, json=body).raise_for_status()
        if response.status_code == 202:  # Until the run has ended.
            self.server.http.get(f"/v1/runs/{response.json()['id']}/events").raise_for_status()

    def call(self, label, runs):
        return CALLS[label](self.engine, self, **runs)


def cpu_time(case):
    """Of this process, the commands that it ran and the server."""
    ticks = Path(f"/proc/{case.server.process.pid}/stat").read_text().split()[13:15]
    return sum(os.times()[:4]) + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def wall_time(_case):
    return time.perf_counter()


async def seconds(case, how, label, clock):
    runs = await case.runs_for(label)
    began = clock(case)
    if inspect.isawaitable(result := how(case, label, runs)):
        await result
    return clock(case) - began


async def column(name, rows, repeats, clock):
    with tempfile.TemporaryDirectory() as folder:
        own = {f"CONCILIO_{n}": f"{folder}/{n}" for n in ("STORE", "SIGNING_KEY", "CACHE")}
        os.environ |= own | {"CONCILIO_MODEL": "noop", "CONCILIO_MAX_CALLS": "99999"}
        async with Engine() as engine:
            case = Case(engine, Path(folder, "work"), *CASES[name]())
            with serving() as case.server:
                return [
                    median([await seconds(case, how, label, clock) for _ in range(repeats)])
                    for how, label in rows
                ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="rows that match this regular expression")
    parser.add_argument("--cpu", action="store_true", help="CPU time, to 10 ms, for a busy machine")
    parser.add_argument("--case", action="append", choices=CASES)
    options = parser.parse_args()
    compile_package()
    every = {Case.command: COMMANDS, Case.route: ROUTES, Case.call: CALLS}
    rows = [(how, label) for how in every for label in every[how] if re.search(options.only, label)]
    names = options.case or list(CASES)
    clock = cpu_time if options.cpu else wall_time
    columns = [asyncio.run(column(name, rows, options.repeats, clock)) for name in names]
    print(f"| Milliseconds | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for (how, label), *times in zip(rows, *columns, strict=True):
        print(f"| {how.__name__} `{label}` | {' | '.join(f'{t * 1000:,.0f}' for t in times)} |")


if __name__ == "__main__":
    main()
