"""`concilio stale` beside `concilio list`, on 1,000 decisions that share 200 files."""

import asyncio
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.bytecode import compile_package
from concilio import Engine
from concilio.audit.exports import export
from tests.support.command import COMMAND

DECISIONS, FILES, EACH = 1000, 200, 3


async def decide(files):
    rng = random.Random(0)
    async with Engine(model="noop") as engine:
        for number in range(DECISIONS):
            record = await engine.ask(f"Question {number}?", sources=rng.sample(files, EACH))
            text = export(await engine.stored(record.id), "json")
            Path(f"decisions/{number:04}-decision.json").write_text(text)


def seconds(*arguments):
    began = time.perf_counter()
    subprocess.run([*COMMAND, *arguments], capture_output=True)
    return time.perf_counter() - began


def beside_list(name, *arguments, repeats=5):
    pairs = [(seconds("list"), seconds("stale", *arguments)) for _ in range(repeats)]
    listing, checking = map(median, zip(*pairs, strict=True))
    print(f"| {name} | {checking:.2f} | {checking / listing:.1f} |", flush=True)


def main():
    compile_package()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"CONCILIO_STORE": f"{folder}/db", "CONCILIO_SIGNING_KEY": f"{folder}/key"}
        Path(folder, "shop", "decisions").mkdir(parents=True)
        os.chdir(Path(folder, "shop"))
        subprocess.run(["git", "init", "--quiet"], check=True)
        files = [Path(f"note-{number}.txt") for number in range(FILES)]
        for file in files:
            file.write_text("".join(f"Line {line} of {file}.\n" for line in range(300)))
        asyncio.run(decide(files))
        print("| | Seconds | Times `list` |\n|---|--:|--:|")
        beside_list("The store, with nothing changed")
        for file in files[:10]:
            file.write_text(file.read_text().replace("Line 7 ", "Row 7 "))
        beside_list("The store, with 10 files changed")
        beside_list("A folder of their exports, each verified", "decisions", repeats=1)


if __name__ == "__main__":
    main()
