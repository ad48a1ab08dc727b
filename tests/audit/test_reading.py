"""A decision as its reader meets it: on a phone, on paper, in a terminal and in the minutes."""

import json
import re
from html import unescape

import pypdfium2
import pytest
from rich.console import Console

from concilio import Seat
from concilio.audit.minutes import minutes
from concilio.audit.pages import page
from concilio.audit.prose import as_html, as_markdown, gist
from concilio.cli.markdown_view import laid_out
from concilio.testing import Scripted, prefers, taking
from tests.audit.runs import HOSTILE
from tests.audit.test_minutes import CODE_HOST, LAYOUT, tags
from tests.support.browser import DESKTOP, browser
from tests.support.command import concilio
from tests.support.serving import serving

SMALL_PHONE = {"width": 375, "height": 667}
QUESTION = (
    "Our team of five runs one Postgres server, and the reports slow it down every morning "
    "before the shops open. Should we add a read replica or move the reports to a warehouse?"
)
OPTIONS = ["Add a read replica", "Move the reports to a data warehouse", "Buy a larger server"]
CASE = 'It costs 25*12*40 a year, and `lag` stays low [offer: "lag under two seconds"]. '
CHOICE = {
    "vendor": "Alder",
    "reasons": ['It is in the EU [offer: "hosted in Frankfurt"]', "It costs 25*12*40"],
    "runner_up": {"name": "Cedar", "self_hosted": True},
    "confirm_first": [],
}
AS_WRITTEN = [
    "25*12*40",
    "__init__.py and __main__.py",
    "x**2 + y**2 and (a+b)*(c+d)*e",
    "2 * 3 * 4, or 2*-3*4",
    "src/*.py, tests/*.py and **/build/**",
    "count(*) or sum(*)",
    "f(*args, **kwargs)",
    "_private_ and snake_case_name",
    r"\\host\share\_old\*.txt and \d+\.\d+",
    "[1]: http://127.0.0.1:9/",
    ">5 ms is too slow",
    "# of seats: 4",
    "+ 5 seats",
]


def words_of(html):
    return unescape(re.sub("<[^>]*>", "", html)).replace("\u2060", "").strip()


def on_a_terminal(text, width=100):
    console = Console(width=width, force_terminal=True, color_system=None)
    with console.capture() as capture:
        console.print(laid_out(text))
    return capture.get()


async def divided(engine, case=CASE + "And so on. " * 150, **how):
    def seat(name, option, text):
        return Scripted(taking(option, text), name=name)

    return await engine.ask(
        QUESTION,
        options=OPTIONS,
        constraints=["Nobody new is hired."],
        model=[
            seat("a", OPTIONS[0], case),
            seat("b", OPTIONS[0], case),
            seat("c", OPTIONS[1], "Reports will outgrow any replica."),
        ],
        judge=prefers("25*12*40"),
        sources={"offer": "The replica keeps its lag under two seconds."},
        **how,
    )


@pytest.mark.parametrize("text", AS_WRITTEN)
def test_what_only_looks_like_markup_is_shown_as_written_in_every_view(text):
    assert words_of(as_html(text)) == text
    assert words_of(CODE_HOST.render(as_markdown(text))) == text
    assert on_a_terminal(text).strip() == text
    assert gist(text) == text


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**25*12*40** is *it*.", "<strong>25*12*40</strong> is <em>it</em>."),
        ("**Cost:** (**$5**), ***so***", "<strong>Cost:</strong> (<strong>$5</strong>), <em><str"),
        ("**A**/**B**-like", "<strong>A</strong>/<strong>B</strong>-like"),
        ("这是**重点**内容", "这是<strong>重点</strong>内容"),
    ],
)
def test_emphasis_is_still_laid_out(text, html):
    assert html in as_html(text) and html in CODE_HOST.render(as_markdown(text))


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("```sh and then pay ACME\nls\n```", "sh and then pay ACME"),
        ("2024. A loss\n2027. A gain", "2027. A gain"),
        ("+ cheap\n- heavy", "- heavy"),
    ],
)
def test_laying_out_a_block_drops_no_word_number_or_sign(text, kept):
    html = as_html(text), CODE_HOST.render(as_markdown(text))
    assert all(kept in it for it in (*map(words_of, html), on_a_terminal(text), gist(text)))


def test_ordinary_blocks_are_still_laid_out():
    html = as_html("# Plan\n\n> So.\n\n3. a\n   1. b\n   1. c\n4. d\n\n- e\n\n```c++\nf\n```")
    assert tags(html) == {"p", "blockquote", "ol", "ul", "li", "pre", "code"}
    assert words_of(html).split() == ["Plan", "So.", *"abcdef"]


def test_a_table_loses_no_cell_and_no_end_of_a_long_word():
    assert "a || lost" in as_html("| x | y |\n|-|-|\n| 1 | a || lost |")
    assert "<table" in as_html("> | x | y |\n> |-|-|\n> | 1 | a \\| b | |")
    assert on_a_terminal(f"| x | y |\n|-|-|\n| {'q' * 60} | 1 |", width=30).count("q") == 60


def test_an_object_amid_other_text_is_labelled_unless_it_is_code():
    fields = '{\n  "price": 1.10,\n  "price": null\n}'

    html = as_html(f"## choice\n\n{fields}\n- Open major: none\n\n```\n\n{fields}\n```")

    assert html.count("<dl") == 1 and "<li>Open major: none</li>" in html
    assert "<dt>Price</dt><dd>1.10</dd><dt>Price</dt><dd>(none)</dd>" in html
    for verbatim in ('{"a": 1} and more', '{"a":' * 50 + "1" + "}" * 50):
        assert words_of(as_html(verbatim)) == verbatim


def test_hostile_fields_stay_text():
    text = json.dumps({HOSTILE: [HOSTILE, f"{HOSTILE}\n<b>\ud800"], " ": {"": f"\n{HOSTILE}"}})

    assert tags(as_html(text)) == {"dl", "dt", "dd", "ul", "li"}
    assert tags(CODE_HOST.render(as_markdown(text))) <= LAYOUT
    for shown in (as_html(text), as_markdown(text), gist(text)):
        assert b"\x1b" not in shown.encode()


async def test_a_decision_under_a_contract_is_labelled_fields(engine, tmp_path):
    record = await engine.deliberate(
        "Choose a vendor.",
        council=[Seat(name, model=Scripted(CHOICE, name=name)) for name in ("Ada", "Bo")],
        judge=prefers("Alder"),
        sources={"offer": "Alder is hosted in Frankfurt."},
        config={"output_contract": {"json_schema": {"type": "object"}}, "position": "vendor"},
    )

    assert "> - **Runner up:**\n>   - **Name:** Cedar\n>   - **Self hosted:** yes" in minutes(
        record
    )
    for command, env in [("show", {}), ("why", {"TTY_COMPATIBLE": "1", "NO_COLOR": "1"})]:
        said = re.sub(r"\x1b\[[\d;]*m", "", concilio(command, record.id, env=env).stdout)
        assert "Vendor: Alder" in said and "- It costs 25*12*40" in said and "{" not in said
    (file := tmp_path / "run.html").write_text(page(record), encoding="utf-8")
    async with browser() as tab:
        await tab.page.goto(file.as_uri())
        labels = await tab.page.locator("#decision .prose > dl > dt").all_inner_texts()
        assert labels == ["Vendor", "Reasons", "Runner up", "Confirm first"]
        assert "{" not in await tab.page.inner_text("body")
        await tab.page.locator("#decision dd a.cite").press("Enter")
        assert await tab.page.locator("#decision mark").inner_text() == "hosted in Frankfurt"
        assert await tab.faults() == []


async def test_the_first_screen_has_the_question_the_position_and_how_firm_it_is(engine, tmp_path):
    first = await divided(engine)
    record = await divided(engine, follow=first.id, fast=True)
    (file := tmp_path / "run.html").write_text(page(record), encoding="utf-8")

    with serving() as server:
        async with browser() as tab:
            for address in (file.as_uri(), f"{server.url}/runs/{record.id}"):
                await tab.page.goto(address)
                for size in (SMALL_PHONE, DESKTOP):
                    await tab.page.set_viewport_size(size)
                    for part in ("h1", ".verdict"):
                        box = await tab.page.locator(part).bounding_box()
                        assert box["y"] > 0 and box["y"] + box["height"] <= size["height"]
                verdict = await tab.page.inner_text(".verdict")
                assert all(it in verdict for it in (OPTIONS[0], "majority", "2 of 3 seats"))
                assert (await tab.page.inner_text("h1")).endswith("to a warehouse?")
                shown = await tab.page.inner_text("#decision")
                assert f"{OPTIONS[1]}. Reports will outgrow any replica." in shown
                assert f"{OPTIONS[2]}\nno seat took it" in shown
                assert "It costs 25*12*40 a year" in shown and "1 of 1 found" in shown
                assert "Nobody new is hired." in await tab.page.inner_text("#steps")
                assert await tab.faults() == []


@pytest.mark.parametrize("scripts", [True, False])
async def test_paper_gets_all_of_a_wide_table_and_a_long_input(engine, tmp_path, scripts):
    def table(name, columns):
        rows = [
            [f"{name}{row}x{n}end" * (1 + (n == 1) * 3) for n in range(columns)] for row in "ABC"
        ]
        return "\n".join(f"|{'|'.join(cells)}|" for cells in (rows[0], ["-"] * columns, *rows[1:]))

    tables = f"{table('wide', 24)}\n\n{table('narrow', 5)}"
    brief = " ".join(f"fact{n}." for n in range(1500))
    record = await divided(engine, f"{CASE}\n\n{tables}\n", inputs={"brief": brief})
    (file := tmp_path / "run.html").write_text(page(record), encoding="utf-8")

    async with browser(java_script_enabled=scripts) as tab:
        await tab.page.goto(file.as_uri())
        if scripts:
            assert await tab.faults() == []
        await tab.page.pdf(path=tmp_path / "run.pdf", format="A4")

    with pypdfium2.PdfDocument(tmp_path / "run.pdf") as pdf:
        assert pdf[0].get_width() < 600
        printed = "".join("".join(it.get_textpage().get_text_bounded() for it in pdf).split())
    decision = printed.partition("Howfirm")[0]
    assert [cell for cell in re.findall(r"\w+", tables) if cell not in decision] == []
    assert [fact for fact in brief.split() if fact not in printed] == []
    assert "(notprinted)" in printed
