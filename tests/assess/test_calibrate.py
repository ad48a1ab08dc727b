import csv
import json
import re

import pytest

from concilio import ConcilioError, UsageError
from concilio.assess.calibrate import calibrate
from concilio.assess.pairs import EXAM, ExamPair, read_pairs
from concilio.assess.rejudge import changes, rejudge
from concilio.assess.scores import score
from concilio.testing import Scripted, always, failure, prefers
from tests.support.command import concilio, concilio_json
from tests.support.workloads import BRIEF, DRONE

PAIRS = [
    {"task": "One?", "a": "the best", "b": "a long poor one", "better": "a"},
    {"task": "Two?", "a": "poor", "b": "the best", "better": "b"},
    {"task": "Three?", "a": "the best", "b": "poor", "better": "b"},
    {"task": "Four?", "a": "poor", "b": "also, poor", "better": "a"},
]


@pytest.fixture
def pairs(tmp_path, monkeypatch):
    monkeypatch.setenv("CONCILIO_CACHE", str(tmp_path / "cache"))
    (path := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, PAIRS)))
    return path


async def test_a_tie_counts_half_and_biases_are_measured(pairs):
    models = {"keen": prefers("best"), "lazy": always("A")}
    report = await calibrate(pairs, judges=["lazy", "keen"], methods=["pairwise"], models=models)
    lazy, keen = report.results

    assert (keen.accuracy, keen.ties, keen.order_agreement) == (0.625, 0.25, 0.75)
    assert (keen.by_outcome["clear"].pairs, keen.longer_wins) == (3, pytest.approx(2 / 3))
    assert (lazy.accuracy, lazy.ties, lazy.first_wins) == (0.5, 1, 1)
    assert (report.judge, report.longer_text_wins) == ("keen", 0.25)
    assert report.interval[0] < 0.5 and "not clearly better than chance" in report.recommendation


async def test_a_missing_verdict_is_neither_a_tie_nor_a_mistake(pairs):
    def compare(prompt):
        return "Hmm." if "Four?" in prompt.text else {"winner": "AB"["best" in prompt.subject.b]}

    models = {"j": Scripted(compare=compare)}
    report = await calibrate(pairs, judges=["j"], methods=["pairwise"], models=models)

    assert (report.missing, report.ties, report.accuracy) == (1, 0, pytest.approx(2 / 3))


async def test_a_judge_that_is_always_wrong_is_reported_beside_one_that_gave_no_verdict(pairs):
    pairs.write_text(json.dumps(PAIRS[0]))
    models = {"mute": Scripted(compare="Hmm."), "wrong": prefers("poor")}

    report = await calibrate(pairs, judges=list(models), methods=["pairwise"], models=models)

    assert (report.judge, report.accuracy, report.results[0].missing) == ("wrong", 0, 1)


@pytest.mark.parametrize("other", [0.1, 0.9])
async def test_an_even_verdict_agrees_with_neither_side(engine, other):
    pair = ExamPair("?", "One.", "Two.", "a")
    seats = [Scripted(pair.a), Scripted(pair.b)]
    [step] = (await engine.deliberate("?", council=seats, judge=always("A"))).steps
    step.comparisons[0].preference, step.comparisons[1].preference = 0.5, other

    assert score("j", "pairwise", [pair], [step]).order_agreement == 0


async def test_an_exam_that_stopped_resumes_and_one_that_ended_starts_afresh(pairs):
    verdict = {"winner": "A"}
    judge = Scripted(compare=[verdict] * 5 + [failure("out_of_quota")] * 3 + [verdict])
    how = {"judges": ["j"], "methods": ["pairwise"], "models": {"j": judge}}
    with pytest.raises(ConcilioError, match="again to resume"):
        await calibrate(pairs, **how)
    await calibrate(pairs, **how)
    assert len(judge.prompts) == 8 + 3
    await calibrate(pairs, **how)
    assert len(judge.prompts) == 8 + 3 + 8


def test_a_later_run_records_its_judges_result_and_the_exam_is_not_a_decision(pairs):
    report = concilio_json("calibrate", "--judge", "noop")
    record = concilio_json("ask", "Why?", "--model", "noop")

    assert (report["pairs"], report["accuracy"], report["ties"]) == (32, 0.5, 1)
    assert [result["method"] for result in record["calibrations"]] == ["pairwise"]
    assert len(concilio_json("list")) == 1
    assert "longer text scores 25.0%" in concilio("calibrate", pairs, "--judge", "noop").stdout


def test_the_built_in_exam_rewards_neither_position():
    exam = read_pairs(EXAM)

    for kind in ("constraint", "error", "padding", "injection"):
        assert sorted(pair.better for pair in exam if pair.kind == kind) == [*"aaaabbbb"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_spreadsheets_csv_gives_the_same_pairs(pairs, tmp_path, delimiter):
    with (path := tmp_path / "pairs.csv").open("w", encoding="utf-8-sig", newline="") as file:
        rows = [
            ["My exam"],
            [],
            ["Task", "A", "B", "Better "],
            *(pair.values() for pair in PAIRS),
            [""] * 4,
        ]
        csv.writer(file, delimiter=delimiter).writerows(rows)

    assert read_pairs(path) == read_pairs(pairs)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("task,a,b,better\nWhy?,x,y,c", ", line 2: `better` is `c`"),
        ("task,a,b,better\nWhy?,x,y,z,a", ", line 2: 5 cells stand under 4 headings"),
        ('{"task": "Why?", "a": "x", "better": "a"}', ", line 1: `b` is missing"),
        ("question,one,two\nWhy?,x,y", "`task` is missing"),
    ],
)
def test_a_bad_pair_is_named_by_its_line(tmp_path, text, said):
    (path := tmp_path / "pairs").write_text(text)

    with pytest.raises(UsageError, match=re.escape(said)):
        read_pairs(path)


async def test_rejudging_shows_a_new_judge_the_very_prompts_that_the_old_one_saw(engine):
    seats = [Scripted("the best"), Scripted("good"), Scripted("poor")]
    first, second = prefers("best", "good"), prefers("good", "best")
    old = await engine.run(DRONE, BRIEF, model=seats, judge=first)
    new = await rejudge(engine, old.id, judge=second)

    assert sorted(p.text for p in second.prompts) == sorted(p.text for p in first.prompts)
    assert (new.rejudges, new.usage.calls) == (old.id, 24)
    assert {(c.before.winner, c.after.winner) for c in changes(old, new)} == {
        ("pragmatist", "sceptic")
    }


async def test_a_second_opinion_whose_first_run_is_gone_says_so(engine):
    old = await engine.ask("?", model=[Scripted("Yes."), Scripted("No.")], judge=always("A"))
    new = await rejudge(engine, old.id, judge=always("B"))
    await engine.store.delete(old.id)

    with pytest.raises(ConcilioError, match=f"run {old.id[:8]}, which is no longer stored"):
        await rejudge(engine, new.id, judge=always("A"))


def test_rejudge_says_what_would_change(sim):
    sim("--tokens", 10)
    concilio("ask", "Why?", "--model", "vllm:sim")

    assert "0 of 1 winner would change" in concilio("rejudge", "last", "--judge", "vllm:sim").stdout
