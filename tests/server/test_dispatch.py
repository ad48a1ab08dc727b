"""The in-process dispatcher, on runs that nobody told it of."""

import asyncio

from concilio import Engine
from concilio.hosting.dispatch import InProcess
from tests.support.workloads import one_step


async def test_sweeps_find_later_runs_and_give_up_on_one_that_cannot_go_on_here(engine, caplog):
    async with Engine() as other, InProcess(engine, 1) as dispatcher:
        dispatcher.keep_sweeping(0.01)

        stuck = await other.submit(await other.prepare(one_step(), model=lambda _: "Use LiPo."))
        for _ in range(2):
            run = await other.submit(await other.prepare(one_step(), model="noop"))
            while (await other.record(run)).status != "completed":
                await asyncio.sleep(0.01)

        assert (await other.record(stuck)).status == "interrupted"
        assert await dispatcher.sweep() == 0
    assert f"run {stuck} cannot go on here" in caplog.text and "Traceback" not in caplog.text
