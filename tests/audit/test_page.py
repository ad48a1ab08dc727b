import re
from datetime import timedelta

import pytest

from concilio.audit.pages import environment, page, record_context
from concilio.audit.route import route
from concilio.audit.timeline import timeline
from concilio.journal.journal import Journal
from concilio.journal.recorder import Recorder
from concilio.testing import Scripted, prefers, taking
from tests.audit.runs import HOSTILE, battery, crowded, everything, without_quorum
from tests.support.browser import PHONE, browser

UNFOLD = "document.querySelectorAll('details').forEach(d => d.open = true)"
CONTRAST = """() => {
  const channels = colour => colour.match(/[\\d.]+/g).map(Number);
  const light = colour => channels(colour).slice(0, 3).map(c => c / 255)
    .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0);
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("body *")].map(element => {
    const pair = [light(getComputedStyle(element).color), light(behind(element))];
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
  }));
}"""


@pytest.fixture
async def tab():
    async with browser() as opened:
        yield opened


@pytest.fixture
def show(tab, tmp_path):
    async def open_page(html):
        (file := tmp_path / "run.html").write_text(html, encoding="utf-8")
        await tab.page.goto(file.as_uri())
        return tab.page

    return open_page


@pytest.mark.parametrize("policy", ["with its policy", "without"])
async def test_hostile_text_in_every_field_stays_text_and_loads_nothing(tab, show, policy):
    fields = set()

    def say(field):
        fields.add(field)
        return f"{field} {HOSTILE}"

    html = page(await everything(say))
    if policy == "without":  # The escaping must hold by itself.
        html, found = re.subn("<meta http-equiv=[^>]*>", "", html)
        assert found == 1

    shown = await show(html)
    await shown.evaluate(UNFOLD)
    await shown.wait_for_load_state("networkidle")

    text = await shown.inner_text("body")
    assert [f for f in fields if f"{f} </script><img src=x onerror=alert(1)>" not in text] == []
    assert "\x1b" not in text and "\u202e" not in text and r"\x1b[31m" in text
    assert await shown.locator("img, iframe, link, body script, body style, [onerror]").count() == 0
    assert await shown.locator("[onmouseover], [style], a:not([href^='#'])").count() == 0
    assert tab.requests == [shown.url] and tab.problems == []
    await shown.set_viewport_size(PHONE)
    assert not await tab.overflows()


async def test_the_decision_comes_first_and_the_change_stands_beside_its_objection(engine, show):
    shown = await show(page(await battery(engine)))

    decision = shown.locator("#decision")
    assert (await decision.bounding_box())["y"] < 300
    for expected in ("Use two LiPo packs", "clear", "1 objection still open", "LiPo ages fast."):
        assert expected in await decision.inner_text()
    tops = {(await card.bounding_box())["y"] for card in await shown.locator(".proposal").all()}
    assert len(tops) == 1
    entry = shown.locator("#ledger-0-p1 .entry")
    assert (await entry.locator("del").all_inner_texts())[-1] == "38 "
    assert (await entry.locator("ins").all_inner_texts())[-1] == "47 "
    said, change = [await entry.locator(part).bounding_box() for part in ("ul", ".changes")]
    assert said["x"] + said["width"] <= change["x"] and abs(said["y"] - change["y"]) < 20
    cells = await shown.locator(".matrix tbody td").all_inner_texts()
    assert cells == ["", "won", "lost", ""]


async def test_a_long_source_is_in_the_page_once_and_the_keyboard_reaches_its_exact_prompt(
    engine, show
):
    source = "\nLine one.\n" + "A fact about cells. " * 500 + "THE-END"
    record = await battery(engine, sources={"cells": source})
    html = page(record)
    assert html.count("THE-END") == 1
    shown = await show(html)

    for summary in ("#calls-0 > summary", "#call-0 > summary"):
        for _ in range(60):
            await shown.keyboard.press("Tab")
            if await shown.locator(f"{summary}:focus-visible").count():
                break
        await shown.keyboard.press("Enter")
    await shown.locator("#call-0 a.shared").first.wait_for(state="detached")

    assert await shown.inner_text("#call-0 .prompt") == record.prompt_of(record.calls[0])


async def test_a_page_grows_no_faster_than_its_run_and_still_gives_each_exact_prompt(engine, show):
    async def chain(steps):
        config = {"prompt": "Go on.", "num_agents": 1}
        ceremony = {"steps": [{"id": f"s{n}", "config": config} for n in range(steps)]}
        model = Scripted([f"<Result {n}> " + "and so on " * (n % 2 * 50) for n in range(steps)])
        return await engine.run(ceremony, model=model)

    shorter, record = await chain(40), await chain(120)
    html = page(record)

    assert len(html) < 3 * len(page(shorter))
    shown = await show(html)
    await shown.evaluate("document.getElementById('call-119').open = true")
    await shown.wait_for_function("() => !document.querySelector('#call-119 a.shared')")
    assert await shown.text_content("#call-119 .prompt") == record.prompt_of(record.calls[119])


async def test_a_link_unfolds_its_step_and_printing_unfolds_all_but_the_prompts(show):
    shown = await show(page(await everything()))
    turned_away, prompt = shown.get_by_text("Turned away").first, shown.locator(".prompt").first
    assert not await turned_away.is_visible()

    await shown.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert await turned_away.is_visible() and not await prompt.is_visible()
    await shown.evaluate("dispatchEvent(new Event('afterprint'))")
    assert not await turned_away.is_visible()

    await shown.get_by_role("link", name="survey").click()
    assert await turned_away.is_visible()


async def test_failed_waiting_and_crowded_runs_fit_a_phone_and_read_in_both_schemes(
    engine, tab, show
):
    await tab.page.set_viewport_size(PHONE)
    for record, expected in [
        (await without_quorum(engine), "the model was retired"),
        (await everything(answers=()), "The gate."),
        (await crowded(engine), "Option P."),
        (await battery(engine), "LiPo ages fast."),
    ]:
        shown = await show(page(record))
        await shown.evaluate(UNFOLD)
        assert expected in await shown.inner_text("#decision")
        assert not await tab.overflows()
        papers = set()
        for scheme in ("light", "dark"):
            await shown.emulate_media(color_scheme=scheme)
            assert await shown.evaluate(CONTRAST) >= 4.5
            papers.add(await shown.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(papers) == 2
    assert tab.problems == []


async def test_a_run_can_be_drawn_after_each_of_its_events(engine):
    template = environment().get_template("record.html")
    for record in (await everything(), await battery(engine), await without_quorum(engine)):
        start, *events = Journal.open(await engine.stored(record.id)).events
        recorder = Recorder(start)
        for event in events:
            recorder.apply(event)
            html = template.render(record_context(recorder.record, prompts=False))
            ids = re.findall(r' id="([^"]+)"', html)
            assert len(ids) == len(set(ids))
            assert set(re.findall(r'href="#([^"]+)"', html)) <= set(ids)


async def test_the_path_shows_what_was_taken_and_what_was_not():
    stations = {station.state: station for station in route(await everything())}

    assert {name: station.visits for name, station in stations.items()} == {
        "READ": 1,
        "CHOOSE": 2,
        "ORDER": 1,
        "DONE": 1,
        "DROPPED": 0,
    }
    ways = {way.target: way.taken for way in stations["CHOOSE"].ways}
    assert ways == {"DROPPED": 0, "ORDER": 1, "CHOOSE": 1}
    assert [(line.taken, line.arrives) for line in stations["DROPPED"].lines] == [(False, True)]


async def test_the_timeline_leaves_out_a_long_wait_and_no_calls_overlap_in_a_lane(engine):
    record = await battery(engine)
    del record.calls[4:]
    for call, span in zip(record.calls, [(0, 2), (1, 3), (2, 3), (1e5, 1e5 + 1)], strict=True):
        call.started, call.ended = (record.started + timedelta(seconds=at) for at in span)

    drawn = timeline(record, {"deliberate/1": "it"})

    assert [bar.lane for bar in drawn.tracks[0].bars[:3]] == [0, 1, 0]
    assert (drawn.seconds, drawn.left_out) == pytest.approx((4, 1e5 - 3))


async def test_a_position_that_overruled_the_others_is_not_headed_majority(engine):
    drafts = [
        taking("LiPo", "It is light."),
        taking("LiPo", "It is cheap."),
        taking("Lead", "Safe."),
    ]
    record = await engine.ask("Which battery?", model=Scripted(drafts), judge=prefers("Safe"))

    heading = re.search(r"<h2>Decision.*?</h2>", page(record))[0]

    assert record.steps[0].position == "Lead" and "against the majority" in heading
    assert ">majority<" not in heading
