"""No run spends more than it may, and none hides what it spent."""

import asyncio
import os
import pty
import random
import subprocess

import pytest

from concilio import Engine
from tests.support.command import COMMAND, concilio, concilio_json
from tests.support.simllm import FAULTS
from tests.support.workloads import one_step

PLAIN = "prices.sim = {input = 3, output = 15}"
PRICES = "prices.sim = {input = 3, output = 15, cached = 0.3, cache_write = 3.75}"


def configure(home, more="", prices=PRICES):
    tables = (f"[endpoints.{name}]\n{prices}\n{more}\n" for name in ("vllm", "openai", "anthropic"))
    (home / "concilio.toml").write_text("".join(tables))


def billed(server):
    """What the service would charge for all that it was sent, whatever became of the replies."""
    return sum(
        (3 * call["prompt_tokens"] - 2.7 * call["cached_tokens"] + 0.75 * call["written_tokens"])
        / 1e6
        + 15 * call["output_tokens"] / 1e6
        for call in server.calls()
        if call["billed"]
    )


@pytest.mark.parametrize("seed", range(12))
async def test_no_mix_of_faults_and_caps_spends_more_than_the_budget(home, sim, seed):
    rng = random.Random(seed)
    faults = [f"{name}={rng.uniform(0, 0.15)}" for name in rng.sample(FAULTS, 4) if name != "429"]
    server = sim(
        *("--seed", seed, "--faults", ",".join(faults), "--stall", 0.05, "--spread", 0.8),
        *("--tokens", rng.choice([100, 3000, 40_000]), "--thinking", rng.choice([0, 0, 6000])),
    )
    async with asyncio.timeout(120):
        for provider in ("vllm", "openai", "anthropic"):
            cap = "max_completion_tokens" if provider == "openai" else "max_tokens"
            size = rng.choice([64, 1000, 32_000])
            configure(home, rng.choice(["", f"max_tokens = {size}", f"extra.{cap} = {size}"]))
            budget, words = rng.choice([0.1, 0.3, 0.6, 1.0]), rng.choice([1, 6000])
            async with Engine(model=f"{provider}:sim", stream=rng.random() < 0.5) as engine:
                record = await engine.run(
                    one_step(num_agents=rng.randint(2, 8)),
                    {},
                    {"s": "word " * words},
                    budget=budget,
                )

            assert billed(server) - 1e-9 <= record.usage.cost <= budget
            server.reset()


@pytest.mark.parametrize("fault", ["error", "504"])
async def test_a_call_that_broke_after_it_was_billed_is_charged_its_reserve(home, sim, fault):
    server = sim("--faults", f"{fault}=1", "--tokens", 3000)
    configure(home, prices=PLAIN)
    async with Engine(model="vllm:sim", stream=True) as engine:
        record = await engine.ask("Which?", budget=0.20)

    assert record.status == "waiting" and 0 < billed(server) <= record.usage.cost <= 0.20
    assert "at most $0.1" in concilio("show", record.id).stdout


async def test_the_reserve_follows_a_cap_in_extra(home, sim):
    server = sim("--tokens", 32_000)
    configure(home, "extra = {max_tokens = 32000}", PLAIN)
    async with Engine(model="vllm:sim") as engine:
        record = await engine.ask("Which?", budget=0.20)

    assert record.status == "waiting" and "next call may cost $0.48" in record.reason
    assert not server.calls()


def test_the_ceiling_is_the_operators_and_a_budget_replaces_it(home, sim):
    sim()
    configure(home, prices=PLAIN)
    env = {"CONCILIO_BUDGET": "0.07", "CONCILIO_MODEL": "vllm:sim"}

    concilio("ask", "Which?", status=3, env=env)

    assert concilio_json("resume", "last", "--budget", 1, env=env)["status"] == "completed"


@pytest.mark.parametrize(("answer", "status"), [("n", 1), ("y", 0)])
def test_on_a_terminal_an_estimate_above_the_ceiling_asks_first(home, sim, answer, status):
    server = sim()
    configure(home, prices="prices.sim = {input = 1000, output = 1000}")
    keyboard, terminal = pty.openpty()
    command = [*COMMAND, "ask", "Which?", "--model", "vllm:sim"]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"Spend up to" not in shown:
            shown += os.read(keyboard, 4096)
        assert not server.calls()
        os.write(keyboard, f"{answer}\n".encode())
        with pytest.raises(OSError, match="Input/output"):  # Its end closes the terminal.
            while True:
                os.read(keyboard, 4096)
    os.close(keyboard)

    assert process.returncode == status and bool(server.calls()) == (answer == "y")


@pytest.mark.parametrize("command", [("rejudge", "last"), ("calibrate",)], ids=lambda it: it[0])
def test_proving_a_judge_keeps_to_both_limits(home, sim, command):
    server = sim()
    configure(home, prices=PLAIN)
    concilio("ask", "Which?", "--model", "vllm:sim")
    for limit, most in ((("--budget", 0.01), 0), (("--max-calls", 2), 2)):
        server.reset()
        concilio(
            *command, "--judge", "vllm:sim", *limit, status=3, env={"CONCILIO_CACHE": str(home)}
        )

        assert len(server.calls()) == most
        concilio("ask", "Which?", "--model", "vllm:sim")


async def test_a_cap_under_a_name_that_the_server_ignores_still_holds(home, sim):
    server = sim("--tokens", 32_000)
    configure(home, "extra = {max_output_tokens = 100}", PLAIN)
    async with Engine(model="vllm:sim") as engine:
        await engine.ask("Which?", budget=0.20)

    assert 0 < billed(server) <= 0.20
