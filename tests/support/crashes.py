"""Killing a run's process outright, and counting what resuming it repeats."""

import time
from collections import Counter
from dataclasses import dataclass

from tests.support.command import concilio_json, launch
from tests.support.servers import eventually
from tests.support.workloads import DRONE_ARGUMENTS


@dataclass(frozen=True)
class Crash:
    status_after_the_kill: str
    final_status: str
    stored: int
    repeated: int
    """Prompts that the server got again although their reply was stored."""


def kill_and_resume(server, after_calls, then_wait=0.0):
    server.reset()
    with launch("run", *DRONE_ARGUMENTS, "--model", "vllm:sim", env=server.env) as process:
        eventually(lambda: server.stats()["calls"] >= after_calls)
        time.sleep(then_wait)
        process.kill()
    killed = concilio_json("show", "last")
    answered = [call for call in killed["calls"] if call["reply"] is not None]
    stored = ["".join(killed["texts"][index] for index in call["prompt"]) for call in answered]
    final = (
        killed
        if killed["status"] == "completed"
        else concilio_json("resume", "last", env=server.env)
    )
    asked = Counter(call["prompt"] for call in server.calls())
    repeated = sum(asked[prompt] - 1 for prompt in stored)
    return Crash(killed["status"], final["status"], len(stored), repeated)
