"""Every quotation is looked up, and a false one cannot pass."""

import json

import pytest

from concilio import Engine
from concilio.audit.exports import export
from concilio.journal import events as e
from concilio.journal.journal import Journal
from concilio.journal.phrases import dissent
from concilio.journal.values import Citation
from concilio.mcp.progress import Progress
from concilio.testing import Scripted, always, objections, prefers, revision, taking
from concilio.text.quotes import find_quote, folded
from concilio.verify.redaction import redact
from concilio.verify.replay import Replay
from concilio.verify.verification import verify, verify_export
from tests.sources.documents import pdf
from tests.support.browser import browser
from tests.support.command import concilio

SURVEY = {"survey": "Results\n\nOf 400 visitors,\n212 asked for it. It is unsafe above 1,500 kg."}
TRUE, FALSE = '[survey: "212 asked for it"]', '[survey: "all 400 demanded it"]'


@pytest.mark.parametrize(
    ("text", "quote", "found"),
    [
        ("The pro\ufb01t rose.", "the PROFIT  rose", True),
        ("It’s a “go” — now", 'it\'s a "go" - now', True),
        ("an inter-\nnational deal", "international deal.", True),
        ("# the key is\n    # never sent", "the key is never sent", True),
        (r"costs \$5 **in all**", "costs $5 in all", True),
        ("We met. After a long talk, we agreed.", "We met … we agreed", True),
        ("Cafe\u0301 noir", "café noir", True),
        ("电池很\n轻而且便宜", "很轻而", True),
        ("We keep it\n    for a year", "keep it for a year", True),
        ("It is unsafe\nto fly, and safe\nto walk", "safe to walk", True),
        ("It is unsafe\nto fly", "safe to fly", False),
        ("We keep it for a year", "keep it for a decade", False),
        ("It is unsafe.", "safe", False),
        ("We have 1,400 units", "400 units", False),
        ("It costs 40.5 euros", "It costs 40", False),
        ("We need 10^6 units", "need 106 units", False),
        ("We need 10^6 units", "need 10", False),
        ("rows 1 2", "rows 12", False),
        ("Anything.", "...", False),
        ("The fee is *not* refundable", "The fee is not refundable", True),
        ("see [the policy](https://example.org) for more", "see the policy for more", True),
        ("Bring:\n- one pen\n- two maps", "one pen two maps", True),
        (r'{"note": "It is \"late\".\nCall them"}', 'It is "late". Call them', True),
        ("Price ~~900~~400", "Price 400", True),
        ("Price ~~900~~400", "900", False),
        ("Margin was -5% then", "5% then", False),
        ("a rate of .5 percent", "5 percent", False),
        ("a rate of 5 percent", ".5 percent", False),
        ("We can't ship", "We can", False),
        ("It is non-refundable", "refundable", False),
        ("Это небезопасно", "безопасно", False),
        ("We have 1 400 units", "400 units", False),
        ("In 2023 400 units", "400 units", True),
    ],
)
def test_what_counts_as_the_same_words(text, quote, found):
    assert bool(find_quote(folded(text), quote)) == found


async def ask(engine, *drafts, sources=SURVEY, **options):
    seat = Scripted(list(drafts))
    record = await engine.deliberate("Open on Sundays?", council=[seat], sources=sources, **options)
    assert verify(await engine.stored(record.id)).faults == []
    return record, seat


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (f"Yes {TRUE}, but {FALSE}.", [True, False]),
        ("Yes [Survey, line 4: “212 asked”].", [True]),
        ('Yes [survey: "400 visitors"; "213 asked"].', [True, False]),
        ('They say "all 400 demanded it" [survey].', [False]),
        ('They say "212 asked" [survey], and it grows [gartner].', [True, False]),
        ('Yes [poll: "212 asked for it"].', [False]),
        ("Yes [survey] [assumed]. See a[i], `x [name_1]`, [1] and [docs](a.md).\n- [x] Done", []),
        *(
            (f"Yes [{form.format('all 400 demanded it')}].", [False])
            for form in (
                'survey: "{}", line 3',
                'survey: "{}" (p. 3)',
                "survey: {}",
                'survey, "{}"',
                'survey "{}"',
                'source: "{}"',
                "survey: «{}»",
                "survey: „{}“",
                'survey:\n\\"{}\\"',
                'app/[id]/page.ts: "{}"',
            )
        ),
        ('Yes [ID: survey: "212 asked", line 4] [survey: line 4].', [True]),
        ("Yes [source: page 115], and so [Source: survey].", [False]),
        (f"```markdown\nYes {FALSE}.\n```", [False]),
        ('Dear [Recipient], 53% [calculated]. [Step 1] Set deps = [numpy] or [a, "b"].', []),
        (json.dumps({"why": [f"As {TRUE}"]}), [True]),
    ],
)
async def test_the_forms_of_a_citation(engine, text, found):
    record, _ = await ask(engine, text)

    assert [it.found for it in record.steps[0].citations] == found


async def test_a_false_citation_gets_one_repair(engine):
    record, seat = await ask(engine, f"Yes {FALSE}.", f"Yes {TRUE}.")

    [step] = record.steps
    assert '[ID: "exact words"]' in seat.prompts[0].text and "[assumed]" in seat.prompts[0].text
    assert 'does not hold the words "all 400 demanded it"' in seat.prompts[1].text
    assert step.citations == [
        Citation(source="survey", quote="212 asked for it", found=True, place="survey, line 4")
    ]
    assert not step.open_objections


async def test_one_that_stays_false_is_a_blocker_whatever_the_council_says(engine):
    lines = {"critique": objections("Thin."), "revise": revision(f"Open. {FALSE}", *["fixed"] * 3)}
    council = [Scripted(taking("Open", f"Seat {n}: {FALSE}"), **lines) for n in range(3)]
    record = await engine.deliberate("Open?", council=council, judge=always("A"), sources=SURVEY)

    [step] = record.steps
    assert (step.agreement, step.outcome) == ("unanimous", "lean")
    assert [(it.severity, it.by) for it in step.open_objections] == [
        ("blocker", "the citation check")
    ]
    assert sum(prompt.phase == "draft" for prompt in council[0].prompts) == 2
    assert verify(await engine.stored(record.id)).faults == []


async def test_a_revision_that_drops_it_clears_the_blocker_and_the_judge_is_told_of_others(engine):
    judge, lines = prefers("Open"), {"critique": objections("Thin.")}
    council = [
        Scripted(
            taking("Open", f"Open {FALSE}"), revise=revision(f"Open {TRUE}", "fixed"), **lines
        ),
        Scripted(taking("Shut", "Shut [poll]."), revise=revision("Shut [poll]!", "fixed"), **lines),
    ]
    record = await engine.deliberate("Open?", council=council, judge=judge, sources=SURVEY)

    assert (record.steps[0].outcome, record.steps[0].open_objections) == ("clear", [])
    assert "There is no source `poll`" in judge.prompts[-1].text


async def test_research_catches_an_invented_quotation_and_an_invented_source():
    claim = 'Yes: "all 400 demanded it" [survey], as the market grows [gartner].'
    model = Scripted(
        claim,
        plan={"briefs": [{"question": "How many?", "sources": ["survey"]}]},
        brief={"answer": f"Many {TRUE}.", "sources": ["survey"]},
        join={"answer": claim, "sources": ["survey"]},
    )
    async with Engine(model=model) as engine:
        record = await engine.run("research", {"question": "Open?"}, SURVEY)

    for step in record.steps:
        assert [(it.source, it.found) for it in step.citations] == [
            ("survey", False),
            ("gartner", False),
        ]
        assert step.outcome != "clear" and len(step.open_objections) == 2


async def test_every_view_gives_the_place_and_the_page_opens_the_passage(engine, tmp_path):
    (file := tmp_path / "offer.pdf").write_bytes(pdf("A cover.", "Before. It costs <b>108. After."))
    record, _ = await ask(engine, 'Buy [offer: "costs <b>108"].', sources=[file])
    stored = await engine.stored(record.id)

    views = [concilio(command, record.id).stdout for command in ("show", "why")]
    for view in (*views, export(stored, "md"), Progress.of(record).model_dump_json()):
        assert "offer.pdf, page 2" in view
    (page := tmp_path / "page.html").write_text(export(stored, "html"))
    async with browser() as tab:
        await tab.page.goto(page.as_uri())
        passage = tab.page.locator("details.cited pre")
        assert not await passage.is_visible()
        await tab.page.locator("#decision a.cite").click()

        assert "Before. It costs <b>108. After." in await passage.inner_text()
        assert await passage.locator("mark").inner_text() == "costs <b>108" and not tab.problems


async def test_verify_looks_each_one_up_again(engine):
    record, _ = await ask(engine, f"Yes {FALSE} {TRUE}.")
    stored = await engine.stored(record.id)
    assert verify_export(export(stored, "json")).recomputed["citation"] == 2

    def forged(event):
        if not isinstance(event, e.Proposed):
            return event
        passed = tuple(it.model_copy(update={"found": True}) for it in event.citations)
        return event.model_copy(update={"citations": passed})

    events = Journal.open(stored).events
    assert "do not give the citations" in Replay(list(map(forged, events))).faults[0]


async def test_a_run_still_verifies_once_cited_words_are_redacted(engine):
    record, _ = await ask(engine, f'Yes {TRUE} [survey: "Of 400"].')
    await redact(engine, record.id, ["400 visitors"])

    stored = await engine.stored(record.id)
    assert verify(stored).verified and "visitors" not in export(stored, "html")


async def test_a_dissent_gives_its_reason_without_its_position_twice_or_a_cut_quotation(engine):
    against = taking("Renew", 'Renew, as it is cheap [quote: "Up 4%"], and wait a year.')
    drafts = [taking("Leave", "It is slow."), taking("Leave", "It is old."), against]
    record = await engine.ask(
        "Renew?", model=Scripted(drafts), judge=always("A"), sources={"quote": "Up 4%."}
    )

    assert dissent(record.steps[0]) == [
        "Dissent (strategist): Renew, as it is cheap, and wait a year."
    ]
