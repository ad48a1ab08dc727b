"""The forms that start a run, in a real browser: nothing that was given is lost or changed."""

import json
from base64 import b64encode
from contextlib import asynccontextmanager
from hashlib import sha256

import pytest

from concilio import Engine
from concilio.hosting.policy import GrantedModels, Policy
from concilio.settings import Settings
from tests.support.browser import browser
from tests.support.serving import serving
from tests.support.workloads import one_step

HTML = {"Accept": "text/html"}
LIMIT = 200_000
SUBMIT = "form[enctype] button.primary"
either_way = pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "no scripts"])


def file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def sources_of(record):
    return {it["id"]: (it["origin"], it["text"]) for it in record["sources"]}


@asynccontextmanager
async def opened(team, path, scripts=True):
    token = {"Authorization": f"Bearer {team.tokens['ana']}"}
    async with browser(java_script_enabled=scripts, extra_http_headers=token) as tab:
        await tab.page.goto(team.server.url + path)
        yield tab


async def send(page):
    """By keyboard."""
    async with page.expect_navigation():
        await page.locator(SUBMIT).press("Enter")


async def started(page, server):
    await send(page)
    assert "/runs/" in page.url and "revisit" not in page.url, await page.inner_text(
        "[role=alert]:visible"
    )
    return server.settled(page.url.rpartition("/")[2])


async def unfold(page, title):
    await page.locator("details:not([open]) > summary", has_text=title).press("Enter")


@either_way
async def test_a_refused_form_keeps_its_files_and_shows_the_field_at_fault(team, scripts):
    async with opened(team, "/new", scripts) as tab:
        page, seats = tab.page, tab.page.locator("[name=seats]")
        await page.fill("[name=question]", "Which pack?")
        await page.fill("[name=options]", "LiPo\nLi-ion")
        files = [file("offer.txt", "$900\r\n"), file("größe.md", "Zwei kg"), file("x.txt", "No")]
        await page.set_input_files("[name=sources]", files)
        await unfold(page, "The council")
        await page.fill("[name=criteria]", "Weight")
        await seats.fill("100")
        await page.get_by_text("The council", exact=False).filter(has_text="rounds").press("Enter")

        await page.locator(SUBMIT).press("Enter")
        assert await page.locator("[name=seats]:focus").is_visible()

        await page.evaluate("document.querySelector('[name=seats]').removeAttribute('max')")
        await send(page)
        await page.locator("[name=seats][aria-invalid]:focus").wait_for()
        assert "Seats should be less than or equal to 64" in await page.inner_text("#fault")
        if scripts:
            assert await tab.faults() == []

        await seats.fill("60")
        await page.get_by_label("Leave out x.txt").press("Space")
        await page.set_input_files("[name=sources]", file("late.txt", "In stock"))
        await send(page)
        assert "needs at least" in await page.inner_text("[role=alert]:visible")
        await seats.fill("2")
        record = await started(page, team.server)

    assert list(sources_of(record)) == ["offer", "größe", "late"]
    assert record["sources"][0]["sha256"] == sha256(b"$900\r\n").hexdigest()
    config = record["definition"]["steps"][0]["config"]
    assert (config["options"], config["judge"]["criteria"]) == (["LiPo", "Li-ion"], ["Weight"])


async def test_a_file_near_the_limit_starts_a_run_or_brings_the_form_back(team):
    large = file("large.txt", "cell " * (LIMIT // 5 - 40))
    async with opened(team, "/new") as tab:
        page = tab.page
        await page.fill("[name=question]", "Which pack? " * 50)
        await page.set_input_files("[name=sources]", file("huge.txt", "x" * (LIMIT + 1)))
        said = await page.locator("[name=sources]").evaluate("it => it.validationMessage")
        assert said == "The files come to 200,001 bytes, and this server takes 200,000."

        await page.set_input_files("[name=sources]", large)
        await send(page)
        assert "this server takes 200,000" in await page.inner_text("#fault")
        assert (await page.input_value("[name=question]")).count("Which pack?") == 50
        assert await tab.faults() == []

        await page.fill("[name=question]", "Which pack?")
        await page.get_by_role("group", name="Models", exact=True).get_by_label("noop").check()
        record = await started(page, team.server)

    assert record["sources"][0]["sha256"] == sha256(large["buffer"]).hexdigest()


@pytest.mark.parametrize(
    ("bad", "said"),
    [(b"x" * (LIMIT + 1), "Not kept: bad.txt"), (b"\0\1\2", "bad.txt is not text")],
    ids=["too large", "unreadable"],
)
def test_a_file_at_fault_is_named_and_the_others_are_kept(server, bad, said):
    files = [("sources", ("bad.txt", bad)), ("sources", ("good.txt", b"Fine."))]

    response = server.http.post("/new", data={"question": "Which?"}, files=files, headers=HTML)

    assert response.status_code == 422 and said in response.text
    assert "Leave out good.txt" in response.text and "Leave out bad.txt" not in response.text


def test_a_form_far_past_the_limit_is_not_read(server):
    files = {"sources": ("a.txt", b"x" * 3 * LIMIT)}

    response = server.http.post("/new", files=files, headers=HTML)

    assert response.status_code == 413 and "choose smaller files" in response.text


async def test_running_again_keeps_the_models_the_limits_and_each_source(team):
    server = team.server
    choices = {"model": ["noop", "noop"], "judge": "noop", "fallback": "noop", "fast": True}
    choices |= {"budget": 2.5, "max_calls": 70, "step_timeout": 300.0}
    texts = {"offer": "$900", "terms": "30 days", "old": "Stale", "spec": "16 Ah"}
    uploads = {
        name: {"filename": f"{name}.txt", "base64": b64encode(text.encode()).decode()}
        for name, text in texts.items()
    }
    run = server.start("purchase", inputs={"need": "A spare."}, sources=uploads, **choices)
    first = server.settled(run)

    async with opened(team, f"/runs/{run}") as tab:
        page = tab.page
        await page.get_by_role("link", name="Run again").press("Enter")
        await page.get_by_label("Leave out old.txt").press("Space")
        new = [file("offer.md", "$800"), file("spec.txt", "20 Ah")]
        await page.set_input_files("[name=sources]", new)
        await page.set_input_files("[name='file.need']", file("need.txt", "Two spares."))
        await page.fill("[name=fallback]", "local:x")
        await send(page)
        await page.locator("[name=fallback][aria-invalid]:focus").wait_for()
        assert await tab.faults() == []
        await page.fill("[name=fallback]", "noop")
        again = await started(page, server)

    assert (again["setup"], again["cast"]) == (first["setup"], first["cast"])
    assert again["inputs"] == {"need": "Two spares."}
    assert again["sources"][:2] == first["sources"][:2]
    assert list(sources_of(again).items())[2:] == [
        ("spec", ("spec.txt", "20 Ah")),
        ("offer.md", ("offer.md", "$800")),
    ]


async def test_a_question_asked_elsewhere_runs_again_on_its_own_model_with_its_inputs(team):
    env = {name: it for name, it in team.env.items() if it} | {"CONCILIO_MODEL": "vllm:other"}
    async with Engine(env=env) as engine:
        brief = {"brief": "Cold\x1b  weather.\n"}
        run = (await engine.ask("Which pack?", inputs=brief, seats=2, baseline=True)).id
    first = team.server.record(run)

    async with opened(team, f"/new?like={run}", scripts=False) as tab:
        again = await started(tab.page, team.server)

    for part in ("cast", "inputs", "definition"):
        assert again[part] == first[part]


async def test_a_follow_up_and_a_revisit_keep_files_and_can_leave_sources_out(team):
    server = team.server
    asked = {"question": "Which pack?", "sources": {"offer": "$900", "old": "Stale"}, "seats": 2}
    run = server.http.post("/v1/deliberations", json=asked | {"model": "vllm:other"}).json()["id"]
    server.settled(run)

    async with opened(team, "/") as tab:
        page, records = tab.page, []
        for link in ("Follow up", "Revisit"):
            await page.goto(f"{server.url}/runs/{run}")
            await page.get_by_role("link", name=link, exact=True).press("Enter")
            await page.get_by_label("Leave out old").press("Space")
            await page.set_input_files("[name=sources]", file("offer.txt", "$800"))
            if link == "Follow up":
                await page.fill("[name=question]", "And in winter?")
            else:
                await unfold(page, "Models and limits")
            judges = page.get_by_label("Other judges")
            await judges.fill("local:x")
            await send(page)
            assert await judges.get_attribute("aria-invalid")
            assert await tab.faults() == []
            await judges.fill("")
            records.append(await started(page, server))
        await page.goto(f"{server.url}/new?like={records[0]['id']}")
        records.append(await started(page, server))
        await page.goto(f"{server.url}/runs/{run}/revisit")
        assert "is superseded by" in await page.inner_text("h1")

    assert [(it["follows"], it["supersedes"]) for it in records] == [
        (run, None),
        (None, run),
        (run, None),
    ]
    for record in records:
        assert sources_of(record) == {"offer": (None, "$900"), "offer.txt": ("offer.txt", "$800")}
        assert record["setup"]["models"] == ["vllm:other"]


def test_a_ceremony_with_a_source_of_its_own_can_follow_its_own_run(team):
    server, own = team.server, team.folder / "ceremonies" / "policy.yaml"
    own.write_text(json.dumps(one_step() | {"name": "policy", "sources": {"rules": "Buy local."}}))
    try:
        server.settled(run := server.start("policy", sources={"offer": "$900"}))
        page = server.http.post("/new/policy", data={"follow": run}, headers=HTML)
    finally:
        own.unlink()

    record = server.settled(page.headers["location"].removeprefix("/runs/"))
    assert list(sources_of(record)) == ["rules", "offer"] and record["skipped"] == []


async def test_with_no_model_the_first_page_says_what_to_set():
    with serving() as server:
        async with browser() as tab:
            page = tab.page
            await page.goto(server.url)
            assert "CONCILIO_MODEL=" in await page.inner_text(".notice")
            await page.goto(f"{server.url}/new")
            await page.fill("[name=question]", "Which pack?")
            await send(page)
            assert "No model is chosen" in await page.inner_text("#fault")
            assert await tab.faults() == []
            await page.locator("[name=model]:focus").press("Space")
            assert (await started(page, server))["setup"]["models"] == ["noop"]
        keyless = server.http.post("/new", data={"question": "Q", "model": "openai:any"}).text

    assert "Set OPENAI_API_KEY" in keyless and "CONCILIO_ALLOWED_MODELS" not in keyless


def test_only_granted_models_are_offered(home):
    settings = Settings.load(home / "concilio.toml", {"CONCILIO_MODEL": "vllm:usual"})
    policy = Policy(allowed_models=("vllm:large", "openai:s*"))

    granted = GrantedModels.under(policy, settings)

    assert granted == GrantedModels(["vllm:usual", "vllm:large", "noop"], ["openai:s*"])
