import pytest

from concilio.text.question import question_among

CONTEXT = "Our team of five runs one Postgres server. Reports slow it down every morning. " * 2
ASKED = "Should we add a replica vs. Citus, e.g. This year?"


@pytest.mark.parametrize(
    ("task", "inputs", "expected"),
    [
        (CONTEXT + ASKED, {}, ASKED),
        (f"{ASKED} {CONTEXT} What would it cost us?", {}, ASKED),
        (f"{CONTEXT}{ASKED} Why? Be brief.", {}, ASKED),
        (
            f"{CONTEXT * 50}\n- 4 TB\nShould we move to\nPostgres 18?",
            {},
            "Should we move to Postgres 18?",
        ),
        (f"{CONTEXT}Decide whether to shard.", {}, "Decide whether to shard."),
        ("我们的订单表已经很大了。" * 12 + "应该分片吗\uff1f", {}, "应该分片吗\uff1f"),
        ("We have 4 TB. Shard?", {}, "We have 4 TB. Shard?"),
        ("Decide.", {"unit": "Platform", "matter": CONTEXT + ASKED}, ASKED),
        ("Decide.", {"facts": CONTEXT, "matter": ASKED}, ASKED),
        ("Decide.", {"context": CONTEXT, "motion": "Split it"}, "Split it"),
        ("Decide.", {"unit": "Platform", "need": "A pack for the cold"}, "A pack for the cold"),
        ("What could go wrong?", {"design": CONTEXT, "limits": "None."}, CONTEXT),
        (ASKED, {"team": "Platform"}, f"{ASKED} (Platform)"),
        (ASKED, {"background": "We have 4 TB."}, f"{ASKED} (We have 4 TB.)"),
        (CONTEXT, {"need": "Laptops"}, "Our team of five runs one Postgres server. (Laptops)"),
        ("", {"need": "Laptops"}, "Laptops"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_run_is_headed_by_its_question(task, inputs, expected):
    assert question_among(task, inputs) == expected


async def test_the_question_of_ask_comes_before_its_inputs(engine):
    await engine.ask(CONTEXT + ASKED, inputs={"notes": "Is it slow? It is slow."}, model="noop")

    assert [run.title for run in await engine.runs()] == [ASKED]
