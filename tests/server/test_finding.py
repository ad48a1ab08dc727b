"""Search, statistics and comparison, in a real browser and at the other doors."""

import re
import secrets
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from concilio import Seat
from concilio.journal.summary import index_of
from concilio.testing import Scripted, always, objections, prefers
from tests.stores.batches import event, index
from tests.support.browser import DESKTOP, PHONE, browser
from tests.support.command import concilio
from tests.support.serving import serving
from tests.support.workloads import gated

FILLER = "Each morning the reports slow the one server down. "
QUESTION = "Should we shard the orders table?"
MARKUP = "<img src=x onerror=alert(1)>"


async def decided(engine):
    """Its question follows its context, and its answer is long."""
    answer = f"{FILLER * 120}Lastly, phone the Zürich office. 订单表需要分片。"
    doubt = objections(f"The licence {MARKUP} forbids rebalancing.", severity="minor")
    seats = [Seat(name, model=Scripted(answer, critique=doubt)) for name in ("Ada", "Bo")]
    return await engine.deliberate(FILLER * 4 + QUESTION, council=seats, judge=always("A"))


async def copies(engine, record, number, **summary):
    """Rows like the record's, with no journal."""
    for n in range(number):
        run, made = secrets.token_hex(16), index_of(record)
        fields = {"id": run, "title": f"Copy {n} of {number}?"} | summary
        row = replace(index(run), summary=made.summary.model_copy(update=fields))
        day = {"day": f"{row.summary.started:%Y-%m-%d}"}
        await engine.store.enqueue(run, event(1, index=replace(row, figures=made.figures | day)))


async def in_every_view(tab, *on_the_first_screen):
    for viewport, scheme in [(it, s) for it in (PHONE, DESKTOP) for s in ("dark", "light")]:
        await tab.page.set_viewport_size(viewport)
        await tab.page.emulate_media(color_scheme=scheme)
        await tab.page.evaluate("scrollTo(0, 0)")
        for locator in on_the_first_screen:
            await expect(locator).to_be_in_viewport()
        assert not await tab.overflows()
        assert await tab.barriers() == []


async def press(page, locator):
    """Reach it with the Tab key, and press Enter."""
    for _ in range(80):
        if await locator.evaluate("it => it === document.activeElement"):
            return await page.keyboard.press("Enter")
        await page.keyboard.press("Tab")
    return pytest.fail("the keyboard does not reach it")


async def search(page, label, words):
    await page.get_by_label(label).fill(words)
    async with page.expect_navigation():
        await page.keyboard.press("Enter")


@pytest.fixture
async def site():
    """A tab, and a server on the test's own store."""
    expect.set_options(timeout=60_000)
    with serving("--model", "noop") as server:
        async with browser(base_url=server.url) as tab:
            yield tab, server
            assert not tab.problems


async def test_a_run_is_found_by_any_of_its_words_at_every_door(engine, site):
    tab, server = site
    page, old = tab.page, await decided(engine)
    new = await engine.revisit(old.id, model=Scripted("Wait a year."), judge=always("A"))
    gate = await engine.run(gated(), model="noop")
    await engine.reject(gate.id, "The auditors forbid shards abroad.", by="bo")
    await copies(engine, gate, 26)

    await page.goto("/")
    for words, run, marked in [
        ("rebalance", old, "rebalancing"),
        ("auditor", gate, "auditors"),
        ("zurich", old, "Zürich"),
        ('"phone the zurich"', old, "phone the Zürich"),
        ("分片", old, "分片"),
        (old.id[:6], old, old.id[:6]),
    ]:
        await search(page, "Words to find", words)
        row = page.locator(".runs li", has=page.locator(f"code:text('{run.id[:8]}')"))
        await expect(row.locator("mark")).to_have_text(marked)

    await search(page, "Words to find", "sharding forbid")
    rows = page.locator(".runs li")
    await expect(rows.filter(has_text=MARKUP).get_by_role("link").first).to_have_text(QUESTION)
    await expect(rows.filter(has_text=MARKUP)).to_contain_text(
        re.compile(r"superseded\s+unanimous")
    )
    await in_every_view(tab, page.locator("mark").first)
    await search(page, "Words to find", "sharding")
    await expect(rows.last).to_contain_text("Rejection: The auditors")
    await search(page, "Words to find", "battery")
    await press(page, page.get_by_role("link", name="More matches"))
    await expect(page.get_by_role("link", name="Best matches")).to_be_visible()

    [hit] = server.http.get("/v1/runs", params={"q": "rebalance"}).json()["runs"]
    assert (hit["superseded_by"], hit["matches"][0]["place"]) == (new.id, "objection")
    assert "rejection: The auditors forbid shards" in concilio("list", "auditor").stdout


async def test_statistics_over_all_time_leave_nothing_out(engine, site):
    page, seats = site[0].page, [Scripted("Use LiPo."), Scripted("Use Li-ion.")]
    tied = await engine.deliberate(QUESTION, council=seats, judge=always("A"))
    plain = await engine.ask("Hello?", model="noop")
    began = datetime.now(UTC) - timedelta(500)
    await copies(engine, tied, 1, ceremony="forgotten", started=began)
    await copies(engine, tied, 102)
    await copies(engine, plain, 100)

    await page.goto("/stats?days=all")
    poor = page.locator(".poor").get_by_role("link")
    await in_every_view(site[0], poor.first)
    first = await poor.all_inner_texts()
    await page.get_by_text("Each day in figures").press("Enter")
    await expect(page.get_by_role("rowheader", name=f"{began:%Y-%m-%d}")).to_be_visible()
    await expect(page.locator(".axis")).to_contain_text(f"{began:%Y-%m-%d}")
    await expect(page.get_by_label("Ceremony")).to_contain_text("forgotten")
    await page.get_by_role("link", name="More poor deliberations").press("Enter")
    await page.wait_for_url("**skip=*")

    questions = {*first, *await poor.all_inner_texts()}
    assert len(questions) == 104 and QUESTION in questions


async def test_any_two_runs_are_compared_with_the_change_and_both_costs_in_view(engine, site):
    async def run(word):
        ceremony = {"inputs": {"required": ["need"]}, "steps": [{"id": "s", "config": step}]}
        need = f"{FILLER * 200}We have {word} terabytes. {FILLER * 20}{QUESTION}"
        seats = [Scripted(FILLER * 40), Scripted("No.")]
        return await engine.run(ceremony, {"need": need}, model=seats, judge=prefers("Each"))

    page, step = site[0].page, {"prompt": "Decide.", "num_agents": 2}
    first, second = await run("four"), await run("ninety")
    await copies(engine, first, 201)

    await page.goto("/compare")
    for words in ("four terabytes", second.id[:8]):
        await search(page, "Find a run", words)
        async with page.expect_navigation():
            await press(page, page.get_by_role("link", name="Choose: run"))

    costs = page.locator(".pair .cost")
    await expect(costs).to_contain_text([f"{it.usage.calls} calls" for it in (first, second)])
    changed = [page.locator(".changes del").first, page.locator(".changes ins").first]
    assert [(await it.inner_text()).strip() for it in changed] == ["four", "ninety"]
    await in_every_view(site[0], *changed, costs.first, costs.last)
    await press(page, page.get_by_text("Choose other runs"))
    await search(page, "Find a run", "terabytes")
    await in_every_view(site[0], page.get_by_label("Find a run"))
