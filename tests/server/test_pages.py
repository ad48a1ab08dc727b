"""The web app: in a real browser, and its forms without one."""

import re

import pytest
from playwright.async_api import expect

from tests.support.browser import PHONE, browser
from tests.support.serving import client, serving
from tests.support.workloads import gated, one_step

HTML = {"Accept": "text/html"}
MARKUP = "</textarea></script><img src=x onerror=alert(1)>"
PAGES = ["/", "/inbox", "/compare", "/stats", "/stats?days=all", "/new", "/new/research"]


async def sign_in(page, team, name):
    await page.fill("[name=token]", team.tokens[name])
    await page.get_by_role("button", name="Sign in").click()


async def test_start_watch_approve_read_and_compare(team, sim, tmp_path):
    models = sim("--latency-ms", 300, "--tokens", 40)
    (offer := tmp_path / "offer.txt").write_text("The pack costs $900.")
    env = team.env | models.env | {"CONCILIO_STORE": str(tmp_path / "runs.db")}
    with serving(env=env, token=team.tokens["no-approve"]) as server:
        other = server.start("purchase", inputs={"need": "A pack for the desert."})
        async with browser() as tab:
            page = tab.page
            expect.set_options(timeout=120_000)
            await page.goto(f"{server.url}/new")
            await sign_in(page, team, "ana")
            await page.get_by_role("link", name="Purchase").click()
            await page.get_by_label("What to buy").fill("A pack for the cold.")
            await page.set_input_files("[name=sources]", offer)
            await page.get_by_role("button", name="Start the run").click()
            await page.wait_for_url("**/runs/*")
            run = page.url.rpartition("/")[2]
            await page.evaluate("window.neverReloaded = true")

            await expect(page.locator("#decision")).to_contain_text("with the role cfo")
            reject = {"reason": "Too heavy."}
            with client(server.url, team.tokens["bo"]) as bo:
                bo.post(f"/v1/runs/{run}/reject", json=reject).raise_for_status()
            await expect(page.locator("#steps")).to_contain_text("visit 2")
            await expect(page.locator("#decision")).to_contain_text("with the role cfo")
            assert await page.evaluate("window.neverReloaded")

            await page.get_by_role("button", name="Sign out").click()
            await sign_in(page, team, "bo")
            await page.get_by_role("link", name="Inbox").click()
            item = page.locator(".waits", has_text="A pack for the cold.")
            await item.get_by_role("radio").last.check()
            await item.get_by_label("Your reason").fill("It is lighter.")
            await item.get_by_role("button", name=re.compile("pprove")).click()
            await page.get_by_role("link", name="Follow run").click()

            record = server.settled(run)
            await expect(page.locator("#decision")).to_contain_text(record["text"])
            await expect(page.locator("#decision")).to_contain_text("approved by bo")
            assert record["steps"][-1]["chosen"]["reason"] == "It is lighter."
            assert record["sources"][0]["text"] == "The pack costs $900."

            await page.locator(".toolbar").get_by_role("link", name="Compare").click()
            await page.get_by_label("Second run").select_option(other)
            await expect(page.locator(".differences").first).to_contain_text("for the desert")

            assert not tab.problems
            assert all(address.startswith(server.url) for address in tab.requests)


async def test_every_page_fits_a_phone_and_shows_markup_as_text(team):
    server, long = team.server, "W" * 300
    hostile = gated(participants=[MARKUP, long], prompt=MARKUP, num_agents=2) | {"name": MARKUP}
    runs = [
        server.start(hostile, model="noop", sources={MARKUP: MARKUP}),
        server.start(one_step(prompt=long, num_agents=2, on_tie="ask"), model="noop"),
        server.start(one_step(participants=[MARKUP, {"name": long, "human": True}])),
        server.start(one_step(num_agents=3), max_calls=2),
        server.start(one_step(validators=[{"check": "mentions", "options": {"terms": [MARKUP]}}])),
        server.start(one_step(participants=[MARKUP, long], baseline=True) | {"name": long}),
    ]
    for run in runs:
        server.settled(run)
    paths = [*PAGES, *(f"/runs/{run}" for run in runs), f"/new?like={runs[0]}", f"/?q={MARKUP}"]
    paths += [f"/compare?run={runs[0]}&run={runs[-1]}", "/new/research?like=example"]

    async with browser(viewport=PHONE, color_scheme="dark") as tab:
        await tab.page.goto(server.url)
        await sign_in(tab.page, team, "bo")
        for path in paths:
            assert (await tab.page.goto(server.url + path)).ok, path
            assert not await tab.overflows(), path
            assert not await tab.page.locator("main img").count(), path

        assert not tab.problems


def test_every_page_of_an_empty_store_says_what_it_is_for():
    with serving() as server:
        pages = {path: server.http.get(path).raise_for_status().text for path in PAGES}

    assert "No decision has been made yet" in pages["/"] and "Nothing waits" in pages["/inbox"]
    assert "no usual model" in pages["/new"]


def test_a_refused_form_comes_back_as_it_was_filled_in(server):
    form = {"input.need": "A <quiet> pack.", "model": "local:x"}

    response = server.http.post("/new/purchase", data=form, headers=HTML)

    assert response.status_code == 403 and "was not granted" in response.text
    assert "A &lt;quiet&gt; pack." in response.text and 'value="local:x"' in response.text


@pytest.mark.parametrize(
    ("path", "form", "files", "said"),
    [
        ("/new", {"question": " "}, None, "The question is blank"),
        ("/new", {"question": "Q", "seats": "many"}, None, "Seats must be a whole number"),
        ("/new", {"question": "Q", "seats": "900"}, None, "less than or equal to 64"),
        ("/new", {"question": "Q"}, {"sources": ("a.png", b"\x89PNG\0")}, "png is not text"),
        ("/new/purchase", {"input.need": ""}, None, "Type it in, or choose a file."),
    ],
)
def test_a_bad_form_is_told_why(server, path, form, files, said):
    response = server.http.post(path, data=form, files=files, headers=HTML)

    assert response.status_code == 422 and said in response.text


def test_a_refused_override_does_not_fall_back_on_the_judges_winner(server):
    record = server.settled(server.start(gated()))
    [question] = record["questions"]
    other = next(option for option in question["options"] if option != record["steps"][0]["winner"])
    form = {"act": "approve", "subject": question["key"], "choose": other, "text": " "}

    page = server.http.post(f"/runs/{record['id']}/decide", data=form).text

    assert re.findall(r'name="choose" value="(\w*)" required checked', page) == [other]


def test_a_double_click_starts_one_run_and_an_input_may_be_a_file(server):
    def send():
        files = {"file.need": ("need.md", "A pack für den Winter.".encode())}
        return server.http.post("/new/purchase", data={"nonce": "n"}, files=files)

    [page] = {send().headers["location"] for _ in range(2)}

    assert server.record(page.removeprefix("/runs/"))["inputs"] == {
        "need": "A pack für den Winter."
    }


def test_running_again_carries_the_inputs_and_sources(server):
    first = server.start("purchase", inputs={"need": "A spare."}, sources={"offer": "$900"})
    link = re.search(r'href="([^"]+)">Run again', server.http.get(f"/runs/{first}").text)[1]
    assert ">A spare.</textarea>" in server.http.get(link).text

    page = server.http.post(link, data={"input.need": "Two spares.", "like": first})

    again = server.record(page.headers["location"].removeprefix("/runs/"))
    assert again["sources"] == server.record(first)["sources"]


def test_forms_answer_resume_and_cancel_and_a_late_one_keeps_its_text(server):
    run = server.start(one_step(participants=["a", {"human": True}]), max_calls=1)
    [question] = server.settled(run)["questions"]
    form = {"act": "answer", "text": "Use NiMH.", "subject": question["key"]}

    assert server.http.post(f"/runs/{run}/decide", data=form).status_code == 303
    assert server.settled(run)["reason"] == "the limit of 1 call is reached"
    late = server.http.post(f"/runs/{run}/decide", data=form | {"text": "Use lead."})
    assert late.status_code == 409 and "already answered" in late.text and "Use lead." in late.text
    assert server.http.post(f"/runs/{run}/resume", data={"max_calls": "2"}).status_code == 303
    assert server.settled(run)["usage"]["calls"] == 2
    server.http.post(f"/runs/{run}/cancel", data={"reason": "Not needed."})
    assert server.record(run)["reason"] == "Not needed."


@pytest.mark.parametrize(
    ("path", "status"),
    [("/nowhere", 404), ("/runs/zz", 404), ("/?status=odd", 422), ("/inbox?page=x", 422)],
)
def test_a_browser_gets_its_error_as_a_page(server, path, status):
    response = server.http.get(path, headers=HTML)

    assert response.status_code == status and "Go to the decisions" in response.text
