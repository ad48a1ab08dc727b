"""Redraws the pictures from your last run: make demo, then python -m docs.images.pages [RUN]"""

import asyncio
import sys
import tempfile
from pathlib import Path

from concilio import Archive
from concilio.audit.pages import page
from tests.support.browser import browser


async def main(folder, run="last"):
    async with Archive() as archive:
        record = await archive.record(run)
    (file := Path(folder, "run.html")).write_text(page(record), encoding="utf-8")
    here, width = Path(__file__).parent, 1120
    async with browser(viewport={"width": width, "height": 800}) as tab:
        await tab.page.goto(file.as_uri())
        card = await tab.page.locator("#decision").bounding_box()
        top = {"x": 0, "y": 0, "width": width, "height": min(card["y"] + card["height"], 810)}
        await tab.page.screenshot(path=here / "decision.png", full_page=True, clip=top)
        await tab.page.locator("#step-0").screenshot(path=here / "step.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch, *sys.argv[1:]))
