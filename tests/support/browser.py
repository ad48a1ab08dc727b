"""A real browser: Playwright on the Chromium that the system has.

Its asynchronous API shares pytest-asyncio's event loop, which the blocking one would take over.
"""

import os
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from playwright.async_api import Page, async_playwright

from tests.support.servers import TOOLS, lacking, program

DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 844}
AXE = TOOLS.parent / "node_modules/axe-core/axe.min.js"


@dataclass
class Tab:
    page: Page
    requests: list[str] = field(default_factory=list)
    """The address of everything that the page asked for."""
    problems: list[str] = field(default_factory=list)
    """Script errors, breaches of the page's policy, failed loads and dialogs."""

    async def overflows(self):
        """Whether the page is wider than its window."""
        return await self.page.evaluate("document.documentElement.scrollWidth > innerWidth")

    async def barriers(self):
        """What axe-core finds serious or critical for accessibility on the page as it stands."""
        await self.page.evaluate(AXE.read_text() if AXE.exists() else lacking("axe-core"))
        report = await self.page.evaluate("axe.run({resultTypes: ['violations']})")
        return [
            f"{broken['id']}: {node['html'][:200]}"
            for broken in report["violations"]
            if broken["impact"] in ("serious", "critical")
            for node in broken["nodes"]
        ]

    async def faults(self):
        """Barriers and overflow: on a phone in the dark, and then on a desktop in the light."""
        found = []
        for viewport, scheme in ((PHONE, "dark"), (DESKTOP, "light")):
            await self.page.set_viewport_size(viewport)
            await self.page.emulate_media(color_scheme=scheme)
            found += await self.barriers() + ["overflow"] * await self.overflows()
            if folder := os.environ.get("SCREENSHOTS"):
                name = os.environ["PYTEST_CURRENT_TEST"].rpartition(":")[2][5:45]
                await self.page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=True)
        return found

    async def reach(self, target, key="Enter"):
        """Get to an element with the Tab key alone, and press a key on it."""
        await target.wait_for()
        for _ in range(300):
            if await target.evaluate("it => it === document.activeElement"):
                return await self.page.keyboard.press(key)
            await self.page.keyboard.press("Tab")
        raise AssertionError(f"the keyboard does not reach {target}")


@asynccontextmanager
async def browser(**context):
    """One tab. `context` takes Playwright's options, such as `viewport` and `color_scheme`."""
    executable = program("chromium")
    async with async_playwright() as playwright:
        # No name resolves, so nothing but a file or a loopback address can be reached.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        chromium = await playwright.chromium.launch(executable_path=executable, args=[offline])
        try:
            tab = Tab(page := await chromium.new_page(**{"viewport": DESKTOP} | context))
            page.set_default_timeout(120_000)

            async def on_dialog(dialog):
                tab.problems.append(f"dialog: {dialog.message}")
                await dialog.dismiss()

            page.on("dialog", on_dialog)
            page.on("request", lambda request: tab.requests.append(request.url))
            page.on("pageerror", lambda error: tab.problems.append(str(error)))
            page.on("console", lambda m: tab.problems.append(m.text) if m.type == "error" else None)
            yield tab
        finally:
            await chromium.close()
