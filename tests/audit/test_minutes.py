import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from concilio.audit.minutes import minutes
from concilio.audit.prose import as_html, as_markdown, literal, quoted
from tests.audit.runs import HOSTILE, battery, everything, without_quorum
from tests.support.command import concilio

CODE_HOST = MarkdownIt("commonmark").enable(["table", "strikethrough"])
LAYOUT = {"p", "br", "hr", "strong", "em", "code", "pre", "ul", "ol", "li", "blockquote"}
LAYOUT |= {"table", "thead", "tbody", "tr", "th", "td"}
SCRAPS = [
    *["\n", "\n\n", " ", "    ", "\t", "a", "1. ", "- ", "> ", "# ", "|", "|-|\n", "---", "==="],
    *["`", "``", "```", "~~~", "\\", "*", "**", "_", "<b>", "<!--", "&lt;", "![i](x)", "[a]: x"],
    *["[a]", "`<i>`", "\r", "\u2028", "\xa0"],
]
tangles = st.lists(st.sampled_from(SCRAPS), max_size=25).map("".join)


def tags(html):
    return set(re.findall(r"<([^\s>/]+)", html))


async def test_minutes_read_as_a_decision_record(engine):
    record = await battery(engine)

    text = concilio("export", record.id[:8]).stdout

    assert re.findall(r"(?m)^#+ .*", text) == [
        "# deliberate: Choose a battery.",
        "## Decision",
        "### Objections still open",
        "## How it was reached",
        "### deliberate",
        "## Record",
    ]
    for expected in (
        "> Use two **LiPo** packs of 10 Ah each.\n>\n> - It flies for 47 minutes.",
        "from Bo: 38 minutes is short of the 45 asked for. → **fixed and confirmed**: Two packs",
        "| Cy | python:cy |  | could not win, as it failed max_words |",
        "python:prefers has no calibration result",
    ):
        assert expected in text
    assert "not_empty" not in text.replace("\\", "") and "<ins>" not in text
    assert literal("Set `max_wal_size[0]` *now*") == r"Set `max_wal_size[0]` \*now\*"


async def test_minutes_of_a_failed_run_claim_no_decision(engine):
    text = minutes(await without_quorum(engine))

    assert "## No decision" in text and "## Decision" not in text
    assert "1 of 3 seats" in text and "the model was retired" in text


async def test_minutes_tell_of_people_briefs_and_executions_and_may_keep_to_one_step():
    record = await everything()

    whole, one = minutes(record), minutes(record, "survey")

    assert "signoff: rejected by The approver." in whole and "> The receipt." in whole
    assert "Rejected: the quote" in one and "signoff" not in one and "### choose" not in one


async def test_hostile_text_makes_no_tag_link_image_or_mention():
    text = minutes(await everything(lambda field: f"{field} {HOSTILE}"))
    html = CODE_HOST.render(text)

    assert tags(html) <= LAYOUT | {"h1", "h2", "h3", "details", "summary", "ins", "del"}
    assert html.count("<details>") == html.count("</details>") == 4
    assert not re.search(r"@octocat|#12|http://|\x1b", re.sub("(?s)<code>.*?</code>", "", html))
    assert "&lt;img src=x onerror=alert(1)&gt;" in html


@settings(max_examples=1500)
@given(tangles)
def test_no_text_gets_out_of_its_quotation_or_its_cell(text):
    quotation = CODE_HOST.render(f"{quoted(as_markdown(text))}\n\nAfter.")
    row = CODE_HOST.render(f"| a | b |\n|-|-|\n| {literal(text)} | After. |")

    assert tags(quotation) <= LAYOUT and quotation.endswith("</blockquote>\n<p>After.</p>\n")
    assert tags(row) - {"code"} == {"table", "thead", "tbody", "tr", "th", "td"}
    assert ">After.<" in row
    assert tags(CODE_HOST.render(f"- {literal(text)}")) - {"code"} == {"ul", "li"}
    assert tags(as_html(text)) <= LAYOUT


def test_a_models_layout_is_kept_and_nothing_of_its_text_is_dropped():
    text = "# Plan\n\n3. One `a<b`\n   - two\n\n| x | y |\n|:-|-:|\n| 1 | 2 |\n\n```py\nx < 1\n```"

    for html in (as_html(text), CODE_HOST.render(as_markdown(text))):
        assert {"ol", "ul", "code", "table", "pre"} <= tags(html) and "h1" not in tags(html)
        assert 'start="3"' in html and "a&lt;b" in html and "style=" not in html
    assert "the end" in as_html("> " * 200 + "the end")
