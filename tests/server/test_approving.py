"""Approving, rejecting and sitting as a seat, in a real browser."""

import re
from contextlib import ExitStack, asynccontextmanager

import pytest
from playwright.async_api import expect

from tests.support.browser import browser
from tests.support.command import concilio
from tests.support.serving import client, serving
from tests.support.workloads import gated, one_step

NEED = "We need a spare battery pack for the winter survey. " * 4 + "It must arrive by Friday."
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def office(team, tmp_path_factory):
    """A server with a store of its own, and a client for ana and for bo."""
    env = team.env | {"CONCILIO_STORE": str(tmp_path_factory.mktemp("office") / "runs.db")}
    with ExitStack() as stack:
        server = stack.enter_context(serving(env=env, token=team.tokens["ana"]))
        yield server, stack.enter_context(client(server.url, team.tokens["bo"])), env


@pytest.fixture
def server(office):
    """Each test starts with an empty inbox."""
    yield office[0]
    for run in office[0].http.get("/v1/runs?status=waiting&limit=100").json()["runs"]:
        office[0].http.post(f"/v1/runs/{run['id']}/cancel")


@pytest.fixture
def signed_in(team, server):
    @asynccontextmanager
    async def at(path, name="bo", **context):
        async with browser(**context) as tab:
            await tab.page.goto(server.url + path)
            await tab.page.get_by_label("Your token").fill(team.tokens[name])
            await tab.page.keyboard.press("Enter")
            await tab.page.wait_for_url(server.url + path)
            yield tab
            assert not [it for it in tab.problems if not re.search("status of 4", it)]

    return at


def waiting(server, ceremony, **body):
    record = server.settled(server.start(ceremony, **body))
    assert record["status"] == "waiting", record["reason"]
    return record


def reject(server, run, reason):
    server.http.post(f"/v1/runs/{run}/reject", json={"reason": reason}).raise_for_status()
    return server.settled(run)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def test_a_card_holds_the_whole_request_and_every_result_that_it_signs(
    server, office, signed_in
):
    states = ["PLAN", "RISKS", "GATE", "DONE"]
    ceremony = {
        "inputs": {"required": ["need", "amount", "terms"]},
        "outputs": {"plan": {}},
        "states": [{"id": s, "initial": s == "PLAN", "terminal": s == "DONE"} for s in states],
        "steps": [
            {"id": name, "state": name.upper(), "config": {"prompt": f"Write the {name}."}}
            for name in ("plan", "risks")
        ],
        "transitions": [
            {"from": "PLAN", "to": "RISKS"},
            {"from": "RISKS", "to": "GATE"},
            {"from": "GATE", "to": "DONE", "guards": ["signoff"]},
        ],
        "guards": {"signoff": {"type": "human"}},
    }
    inputs = {
        "need": NEED,
        "amount": "$9,400",
        "terms": "Further conditions " * 368 + "follow. " + "Fin",
    }
    record = waiting(server, ceremony, inputs=inputs, sources={"offer": "Ten at $940."})
    marks = [re.search(r"q=[\d.]+", step["text"])[0] for step in record["steps"]]

    async with signed_in("/inbox") as tab:
        seen = await tab.page.locator(".waits > div").first.inner_text()
        assert await tab.faults() == []

    terminal = " ".join(concilio("show", record["id"], env=office[2]).stdout.split())
    assert "Ten at $940." in seen and inputs["terms"] in seen
    assert "All 7,003 characters: concilio export" in terminal
    for shown in (seen, terminal.partition("Waiting for a person")[2]):
        assert all(part in shown for part in [NEED, "$9,400", "offer"])
        assert shown.index(marks[0]) < shown.index(marks[1])


async def test_a_run_that_comes_back_says_why_and_rejecting_says_where_it_leads(server, signed_in):
    run = waiting(server, gated())["id"]
    async with signed_in("/inbox") as tab:
        page = tab.page
        await expect(page.locator(".act")).to_contain_text("can do so 1 more time")
        await page.get_by_label("Your reason").fill("Too heavy.")
        await tab.reach(button(page, "Reject and send back"))
        await expect(page.get_by_role("status")).to_contain_text("It is recorded")
        server.settled(run)

        await page.reload()
        await expect(page.locator(".returned")).to_contain_text("bo rejected the last version")
        await expect(page.locator(".returned")).to_contain_text("Too heavy.")
        assert await page.locator(".returned ins").count() > 0
        await expect(page.locator(".act")).to_contain_text("for the last time")
        await expect(page.get_by_label("Your reason")).to_be_empty()
        assert await tab.faults() == []

        reject(server, run, "Too dear.")
        await page.reload()
        await expect(button(page, "Reject and end the run")).to_have_accessible_description(
            re.compile("the run fails: .* has had its 3 visits")
        )
    assert reject(server, run, "No.")["status"] == "failed"


def test_a_later_gate_has_the_whole_request_and_no_rejection_of_other_work(server):
    tasks = {"PLAN": NEED, "BUILD": "Build it for $777."}
    ceremony = {
        "states": [{"id": "PLAN", "initial": True}, {"id": "BUILD"}, {"id": "X", "terminal": True}],
        "steps": [{"id": s.lower(), "state": s, "config": {"prompt": tasks[s]}} for s in tasks],
        "transitions": [
            {"from": "PLAN", "to": "BUILD", "guards": ["lead"]},
            {"from": "PLAN", "to": "PLAN", "when": "approvals.lead == 'rejected'"},
            {"from": "BUILD", "to": "X", "guards": ["chief"]},
            {"from": "BUILD", "to": "PLAN", "when": "approvals.chief == 'rejected'"},
        ],
        "guards": {"lead": {"type": "human"}, "chief": {"type": "human"}},
    }
    run = waiting(server, ceremony, model="noop")["id"]
    reject(server, run, "Too vague.")
    server.http.post(f"/v1/runs/{run}/approve", json={"reason": "Fine."}).raise_for_status()
    server.settled(run)

    card = server.http.get("/inbox").text
    request = card.partition('class="request"')[2].partition("</dl>")[0]
    assert all(task in request for task in tasks.values())
    assert "rejected the last version" not in card

    reject(server, run, "It fell over.")
    assert "It fell over." in server.http.get("/inbox").text.partition("returned")[2][:400]


async def test_typed_text_outlasts_what_others_do_and_a_new_version_is_announced(server, signed_in):
    run = waiting(server, gated())["id"]
    async with signed_in(f"/runs/{run}") as tab:
        page, reason = tab.page, tab.page.get_by_label("Your reason")
        await reason.fill("It is light enough.")

        reject(server, run, "Too dear.")
        await expect(page.get_by_role("alert")).to_contain_text("Below is a new version")
        await expect(page.get_by_role("alert")).to_contain_text("ana rejected it")
        await expect(reason).to_have_value("It is light enough.")
        assert await tab.faults() == []
        await button(page, "Approve").click()
        await expect(page.get_by_label("I have read this new version")).to_be_focused()
        assert server.record(run)["status"] == "waiting"

        server.http.post(f"/v1/runs/{run}/approve", json={"reason": "Fine."}).raise_for_status()
        await expect(page.locator("#decision")).to_contain_text("approved by ana")
        await expect(page.locator("#strays")).to_contain_text("It is light enough.")
        await tab.reach(button(page, "Discard"))
        await page.reload()
        await expect(page.locator("#strays")).to_be_empty()


async def test_deciding_one_card_keeps_the_others_text_and_a_double_click_counts_once(
    server, signed_in
):
    things = "a cell", "a case", "a cable"
    first, second, third = (waiting(server, gated(prompt=f"Choose {it}.")) for it in things)
    async with signed_in("/inbox") as tab:
        page = tab.page
        cell, case, cable = (page.locator(".waits", has_text=it) for it in things)
        await case.get_by_label("Your reason").fill("Still thinking")
        await cable.get_by_label("Your reason").fill("Long enough.")
        reject(server, third["id"], "Too short.")
        await cell.get_by_label("Your reason").fill("Good.")
        await button(cell, "Approve").dblclick()

        await expect(page.get_by_role("status")).to_contain_text("It is recorded")
        await expect(case.get_by_label("Your reason")).to_have_value("Still thinking")
        await expect(page.locator("#strays")).to_be_empty()

        await expect(case.get_by_label("I have read this new version")).to_be_hidden()
        await button(cable, "Approve").click()
        await expect(cable.get_by_label("I have read this new version")).to_be_focused()
        other = case.locator(".option").last
        await other.get_by_role("radio").check()
        await expect(other.locator(".prose")).to_be_visible()

    assert server.settled(first["id"])["status"] == "completed"
    assert server.record(second["id"])["status"] == "waiting"


def test_a_form_that_arrives_twice_is_confirmed_twice_and_done_once(server, office):
    gate = waiting(server, gated())
    failed = server.settled(server.start(one_step(validators=[NEVER])))
    approval = {"act": "approve", "subject": gate["questions"][0]["key"], "text": "Good."}

    for _ in range(2):
        assert server.http.post(f"/runs/{gate['id']}/decide", data=approval).status_code == 303
        resumed = server.http.post(f"/runs/{failed['id']}/resume", data={"resumptions": "0"})
        assert resumed.status_code == 303
        assert len(server.settled(failed["id"])["resumptions"]) == 1

    assert office[1].post(f"/runs/{gate['id']}/decide", data=approval).status_code == 409


NEVER = {"check": "mentions", "options": {"terms": ["unobtainium"]}}


async def test_after_the_session_has_ended_one_signs_in_and_is_back_at_the_text(
    team, server, signed_in
):
    run = waiting(server, gated())["id"]
    async with signed_in("/inbox") as tab:
        page = tab.page
        await page.get_by_label("Your reason").fill("It is light enough.")
        await page.context.clear_cookies()
        await tab.reach(button(page, "Approve"))

        await expect(page.get_by_role("dialog")).to_contain_text("Nothing was sent")
        assert await tab.faults() == []
        await page.keyboard.type("wrong\n")
        await expect(page.get_by_role("alert")).to_contain_text("cannot sign in")
        await page.get_by_label("Your token").fill(team.tokens["bo"])
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("dialog")).to_be_hidden()
        await tab.reach(button(page, "Approve"))
        await expect(page.get_by_role("status")).to_contain_text("It is recorded")

    assert server.settled(run)["questions"][0]["decision"]["text"] == "It is light enough."


def test_with_no_script_an_ended_session_leads_back_to_the_form(server):
    with client(server.url, follow_redirects=True) as nobody:
        sent = {"Accept": "text/html", "Referer": f"{server.url}/inbox?page=2"}
        page = nobody.post(f"/runs/{'0' * 32}/decide", headers=sent).text

    assert "nothing was recorded" in page and 'name="next" value="/inbox?page=2"' in page


async def test_ones_own_item_comes_first_and_is_all_that_the_badge_counts(server, signed_in):
    quick = {"model": "noop"}
    waiting(server, gated({"role": "cfo"}, prompt="Sign for the pack."), **quick)
    for number in range(12):
        seat = one_step(participants=[{"name": "Ana", "human": True}])
        waiting(server, gated({"role": "cto"}) if number % 2 else seat, **quick)

    async with signed_in("/inbox") as tab:
        await expect(tab.page.locator(".waits").first).to_contain_text("Sign for the pack.")
        await expect(tab.page.locator("#waiting")).to_have_text("1")
        await expect(tab.page.locator(".whose")).to_have_text(["For you", "For others"])
        await tab.page.get_by_role("link", name="Next").click()
        await expect(tab.page.locator(".waits")).to_have_count(3)

    assert 'class="pill waiting">6<' in server.http.get("/").text


async def test_a_seat_gets_plain_words_and_no_other_draft_and_its_writer_is_credited(
    server, signed_in
):
    seats = ["sceptic", "economist", {"name": "Ana", "human": True}]
    ceremony = one_step(participants=seats, options=["LiPo", "NiMH"], constraints=["Under 2 kg"])
    record = waiting(server, ceremony, sources={"offer": "Ten at $940."})
    marks = [re.search(r"q=[\d.]+", it["versions"][0])[0] for it in record["steps"][0]["proposals"]]

    async with signed_in(f"/runs/{record['id']}") as tab:
        page = tab.page
        task = await page.locator(".shown").inner_text()
        assert all(it in task for it in ("Choose a battery.", "Under 2 kg", "Ten at $940."))
        assert "<task" not in task and "JSON" not in task
        html = await page.content()
        assert len(marks) == 2 and not any(mark in html for mark in marks)
        assert await tab.faults() == []

        await page.get_by_label("NiMH").check()
        await page.get_by_label("Your proposal").fill("It bears the cold.")
        await tab.reach(button(page, "Propose"))
        await expect(page.locator("#steps")).to_contain_text("bo (for Ana)")
        await expect(page.locator("#steps")).to_contain_text(marks[0])

    [step] = server.settled(record["id"])["steps"]
    own = next(it for it in step["proposals"] if it["id"] == "p3")
    assert (own["author"], own["versions"]) == ("bo (for Ana)", ["It bears the cold."])
    assert next(it for it in step["positions"] if own["author"] in it["seats"])["text"] == "NiMH"


def test_one_persons_draft_is_kept_from_the_next_on_the_page_and_in_search(server, office):
    people = [{"name": name, "human": True} for name in ("Ana", "Bo")]
    record = waiting(server, one_step(participants=people), model="noop")
    run, bo = record["id"], office[1]

    def propose(http, number, text):
        form = {"act": "answer", "subject": record["questions"][number]["key"], "text": text}
        assert http.post(f"/runs/{run}/decide", data=form).status_code == 303
        server.settled(run)

    def pages_with_the_draft():
        return ["a wombat" in re.sub("</?mark>", "", bo.get(it).text) for it in paths]

    paths = f"/runs/{run}", "/?q=wombat"
    propose(server.http, 0, "Hire a wombat.")
    assert pages_with_the_draft() == [False, False]
    propose(bo, 1, "Hire nobody.")
    assert pages_with_the_draft() == [True, True]
