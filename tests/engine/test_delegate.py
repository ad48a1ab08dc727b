import asyncio
import threading

import pytest

import concilio
from concilio.testing import Scripted
from tests.support.workloads import SUNDAY, SUNDAY_REPLIES

SOURCES = {"s1": "Of 400 visitors,\n212 asked for it.", "s2": "It costs 108 euros."}
BRIEF = {"id": "b1", "question": "How many asked?", "sources": ["s1"], "max_words": 5}


def test_only_accepted_answers_are_joined_and_workers_see_only_their_brief(sim):
    server = sim("--script", SUNDAY_REPLIES)
    record = concilio.run(SUNDAY, model="vllm:sim")

    b1, b2, b3 = record.steps[0].briefs
    assert (b1.accepted, b2.accepted, b3.accepted) == (True, True, False)
    assert (b3.reasons, b3.answer, len(b3.reports)) == (["unknown source s9"], None, 2)
    *workers, join = (call["prompt"] for call in server.calls())
    assert not any(word in join for word in ("packed", "s9", "s3", "310", "weekends"))
    assert all(prompt.count("<source") == 1 and "town library" not in prompt for prompt in workers)
    assert record.text.endswith("Unanswered:\n- How busy is the library at weekends?")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ({"answer": " ", "sources": ["s1"]}, "not blank"),
        ({"answer": "212.", "sources": []}, "no source is cited"),
        ({"answer": "212.", "sources": ["s2"]}, "unknown source s2"),
        ({"answer": "212 [s7].", "sources": ["s1"]}, "unknown source s7"),
        (
            {"answer": "212.", "sources": ["s1"], "quotes": [{"source": "s1", "text": "All did"}]},
            "is not in s1",
        ),
        ({"answer": "It was two hundred and twelve.", "sources": ["s1"]}, "the limit is 5"),
        ("212, I think.", "not JSON"),
    ],
)
async def test_a_reply_is_turned_away_at_the_door_with_the_reason(engine, reply, reason):
    record = await engine.delegate("Open?", SOURCES, briefs=[BRIEF], workers=[lambda _: reply])

    assert record.status == "failed"
    assert reason in record.steps[0].briefs[0].reasons[0]


async def test_a_worker_is_told_why_and_may_try_once_more(engine):
    def worker(work):
        quotes = [{"source": "s1", "text": "visitors, 212 asked"}]
        return {
            "answer": "212.",
            "sources": list(work.sources) if work.rejected else [],
            "quotes": quotes,
        }

    record = await engine.delegate("Open?", SOURCES, briefs=[BRIEF], workers=[worker])

    assert record.text == '- How many asked? 212. [s1: "visitors, 212 asked"]\n\nSources: s1'


async def test_a_plan_and_a_join_are_checked_too(engine):
    plans = [{"briefs": [{"question": "How many?", "sources": [name]}]} for name in ("s9", "s1")]
    joins = [{"answer": f"Yes [{name}].", "sources": ["s1"]} for name in ("s2", "s1")]
    model = Scripted(plan=plans, brief={"answer": "212.", "sources": ["s1"]}, join=joins)
    record = await engine.delegate("Open?", SOURCES, model=model)

    assert [prompt.phase for prompt in model.prompts] == ["plan", "plan", "brief", "join", "join"]
    assert record.text.startswith("Yes [s1].")


async def test_a_hundred_briefs_are_all_under_way_at_once(engine):
    everyone = threading.Barrier(100)

    def worker(_work):
        everyone.wait(60)
        return {"answer": "212.", "sources": ["s1"]}

    briefs = [BRIEF | {"id": f"b{n}"} for n in range(100)]
    work = engine.delegate("Open?", SOURCES, briefs=briefs, workers=[worker])

    assert all(brief.accepted for brief in (await asyncio.wait_for(work, 60)).steps[0].briefs)
