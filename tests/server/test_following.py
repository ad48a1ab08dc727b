"""Watching a run in a real browser, while its model answers only what the test lets through."""

import asyncio
import json

from playwright.async_api import expect

from tests.support.browser import browser
from tests.support.serving import serving
from tests.support.stub import completion, error, stub
from tests.support.workloads import one_step

LONG = "\n\n".join(f"Reason number {n} for this cell." for n in range(60))
DOES_FOR_THE_REST = (
    '{"winner": "A", "reason": "So.", "responses": {}, "rewritten": "It bears the cold."}'
)
expect.set_options(timeout=60_000)


async def test_progress_counts_drafts_names_failures_and_leaves_the_reader_in_place():
    recovered, finished, refused = asyncio.Event(), asyncio.Event(), set()

    async def answer(body, _request):
        asked = json.dumps(body["messages"])
        if "Someone else wrote that answer" in asked:
            return completion('{"objections": []}')
        if "Give your own best answer" not in asked:
            await finished.wait()
            return completion(DOES_FOR_THE_REST)
        if "\\nfirst\\n" in asked:
            return completion(json.dumps({"answer": LONG, "position": "LiPo"}))
        if asked not in refused:
            refused.add(asked)
            return error(503, "The cluster is busy")
        await recovered.wait()
        return completion(json.dumps({"answer": "It bears the cold.", "position": "NiMH"}))

    ceremony = one_step(participants=["first", "second", "third"], options=["LiPo", "NiMH"])
    async with stub(answer) as model, browser() as tab:
        with serving("--model", "vllm:m", env={"VLLM_BASE_URL": model.url}) as server:
            page, run = tab.page, await asyncio.to_thread(server.start, ceremony)
            await page.goto(f"{server.url}/runs/{run}")
            progress = page.locator("#progress")
            await expect(progress).to_contain_text("1 of 3 drafted")
            await expect(progress).to_contain_text("2 calls to vllm:m are failing")
            await expect(progress).to_contain_text("The cluster is busy")

            await tab.reach(progress.locator("summary", has_text="first: LiPo"))
            draft = progress.get_by_role("group", name="The draft of first")
            await tab.reach(draft, "Shift")
            await draft.evaluate("it => { it.scrollTop = 300; it.scrollIntoView() }")
            top = (await draft.bounding_box())["y"]
            recovered.set()

            await expect(progress).to_contain_text("3 of 3 drafted")
            await expect(progress).to_contain_text("third: NiMH")
            await expect(progress).not_to_contain_text("failing")
            await expect(draft).to_be_focused()
            assert await draft.evaluate("it => it.scrollTop") == 300
            assert abs((await draft.bounding_box())["y"] - top) < 2
            assert await tab.faults() == []

            finished.set()
            await expect(page.locator("#decision")).to_contain_text("2 of 3 seats")
            assert not tab.problems
