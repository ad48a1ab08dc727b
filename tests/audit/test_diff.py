from concilio.audit.difference import compare
from concilio.testing import prefers
from tests.audit.runs import battery, everything, without_quorum
from tests.support.command import concilio


def rows(difference):
    return {
        (section.topic, row.name): (row.first, row.second)
        for section in difference.sections
        for row in section.rows
    }


async def test_a_diff_names_what_differs_and_nothing_else(engine):
    other = prefers("Li-ion")
    other.name = "other"
    first = await battery(engine, sources={"spec": "It weighs 2 kg.", "old": "Gone."})
    second = await battery(engine, judge=other, sources={"spec": "It weighs 3 kg."}, on_tie="fail")

    found = rows(compare(first, second))

    assert {name: pair for name, pair in found.items() if name[0] not in ("cost", "results")} == {
        ("ceremony", "steps.deliberate.config.judge.model"): (
            '["python:prefers"]',
            '["python:other"]',
        ),
        ("ceremony", "steps.deliberate.config.on_tie"): (None, "fail"),
        ("sources", "spec"): ("It weighs 2 kg.", "It weighs 3 kg."),
        ("sources", "old"): ("Gone.", None),
        ("models", "judges"): ("python:prefers", "python:other"),
        ("models", "served by"): ("ada, bo, cy, prefers", "ada, bo, cy, other"),
        ("winners", "deliberate"): ("Ada (clear)", "Bo (clear)"),
    }
    assert found["cost", "tokens in"] == (
        f"{first.usage.input_tokens:,}",
        f"{second.usage.input_tokens:,}",
    )


async def test_a_run_does_not_differ_from_itself_and_a_failure_has_no_decision(engine):
    done, failed = await battery(engine), await without_quorum(engine)

    assert rows(compare(done, done)) == {} and compare(done, done).same_decision
    assert compare(done, failed).same_decision is None
    assert rows(compare(done, failed))["winners", "deliberate"][1] == "no_quorum, 1 of 3 seats"


async def test_the_command_shows_a_long_input_as_a_change():
    brief = "Plan a drone that finds diseased trees, for less than {} dollars, by the spring."

    def asking(price):
        return lambda field: brief.format(price) if field == "input" else field

    first, _ = await everything(asking(4500)), await everything(asking(3000))

    said = concilio("diff", first.id[:8]).stdout

    assert "less than [-4500-] {+3000+} dollars" in said
    assert "The same decision." in said and "No difference in ceremony, sources, models" in said
