"""Puts judges through an exam. Each batch of pairs is a run, so it is judged and resumed as one."""

import time
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from concilio.api.allowance import Allowance
from concilio.api.archive import Archive
from concilio.api.engine import Engine
from concilio.assess.contests import Candidate, Contest, prepare_contests
from concilio.assess.pairs import EXAM, ExamPair, read_pairs
from concilio.assess.scores import Scores, longer_text_wins, score
from concilio.ceremony.steps import DeliberateConfig
from concilio.engine.calls.retry import MISCONFIGURED
from concilio.errors import ConcilioError, NoSuchRun, Untrusted, UsageError
from concilio.journal import phrases
from concilio.journal.confidence import above_chance
from concilio.journal.record import Record, Step
from concilio.journal.values import FINISHED, Calibration
from concilio.prompts.deliberation import Prompts
from concilio.settings import Settings
from concilio.text.strings import count
from concilio.values import Method

BATCH = 50
METHODS: tuple[Method, ...] = ("pairwise", "score")
BUILT_IN = "the built-in exam"


class ExamReport(Scores):
    """The recommended judge's marks, and everyone's in `results`."""

    exam: str
    longer_text_wins: float
    """The accuracy of always choosing the longer text."""
    recommendation: str
    results: list[Scores]


class AtLimit(ConcilioError):
    """The exam is kept, and goes on under a higher limit."""


def scratch_store(settings: Settings) -> Path:
    """Where unfinished exams wait, apart from the decisions that `list` and `stats` show."""
    return settings.cache / f"exams-{sha256(settings.store.encode()).hexdigest()[:12]}.db"


async def calibrate(
    pairs: str | Path | None = None,
    *,
    judges: Sequence[str] = (),
    methods: Sequence[Method] = METHODS,
    **settings: Any,
) -> ExamReport:
    """Examine each judge with each method, and note the results for later runs' records."""
    exam = read_pairs(Path(pairs) if pairs else EXAM)
    name = Path(pairs).name if pairs else BUILT_IN
    operator = Settings.load(settings.get("config"), settings.get("env"))
    if not (judges := judges or operator.usual_judges or operator.usual_models[:1]):
        raise UsageError(
            "there is no judge to examine", "Pass --judge MODEL, or set CONCILIO_MODEL."
        )
    results, runs, allowance = [], [], Allowance()
    async with Engine(store=scratch_store(operator), **settings) as engine:
        for judge in dict.fromkeys(judges):
            for method in dict.fromkeys(methods):
                records = await judge_contests(engine, contests_of(exam, method), judge, allowance)
                results.append(score(judge, method, exam, steps_of(records)))
                runs += [record.id for record in records]
        if not any(scores.accuracy is not None for scores in results):
            raise _no_verdicts(records[0])
        for run in runs:  # Another day's exam must ask again: the model may have changed.
            await engine.store.delete(run)
    async with Archive(settings=operator) as archive:
        for scores in results:
            if scores.accuracy is not None and scores.interval:
                await archive.store.calibrated(_calibration(scores, name, *scores.interval))
    best, why = _recommended(results)
    longer = longer_text_wins(exam)
    return ExamReport(
        **vars(best), exam=name, longer_text_wins=longer, recommendation=why, results=results
    )


def contests_of(pairs: Sequence[ExamPair], method: Method) -> list[Contest]:
    return [
        Contest(
            f"pair-{number}",
            {"prompt": pair.task, "judge": {"method": method}},
            [Candidate("a", pair.a), Candidate("b", pair.b)],
        )
        for number, pair in enumerate(pairs, 1)
    ]


def steps_of(records: Sequence[Record]) -> list[Step]:
    return [step for record in records for step in record.steps]


async def judge_contests(
    engine: Engine, contests: Sequence[Contest], judge: str, allowance: Allowance | None = None
) -> list[Record]:
    """Judge the contests in batches. One that the engine's store has begun is carried on."""
    prompts = Prompts(DeliberateConfig(), fast=False)
    wording = prompts.compare("a", "b").text + prompts.rate("a").text
    records, allowance = [], allowance or Allowance()
    for start in range(0, len(contests), BATCH):
        batch = contests[start : start + BATCH]
        prepared = await prepare_contests(engine, "calibration", batch, judge=judge)
        setup = prepared.start.setup
        identity = repr((batch, judge, setup.fast, wording, engine.wiring.addresses()))
        left = allowance.left(setup)
        run = sha256(identity.encode()).hexdigest()[:32]
        try:
            record = await engine.trusted_record(run)
            record = record if record.status in FINISHED else await engine.resume_with(run, left)
        except (NoSuchRun, Untrusted) as error:
            if isinstance(error, Untrusted):  # Only an exam's calls are lost.
                await engine.store.delete(run)
            record = await engine.start(prepared.with_start(id=run, setup=left))
        allowance.take(record)
        if record.status == "waiting":
            spent = f"{count(allowance.calls, 'call')} and {phrases.money(allowance.spent)}"
            raise AtLimit(
                f"the exam has reached its limit, after {spent}",
                "To go on, run it again with a higher --budget or --max-calls.",
            )
        gaps = [gap.failure.kind for step in record.steps for gap in step.gaps]
        if any(kind in MISCONFIGURED or kind == "unreachable" for kind in gaps):
            raise _no_verdicts(record)
        records.append(record)
    return records


def _no_verdicts(record: Record) -> ConcilioError:
    causes = phrases.gaps(gap for step in record.steps for gap in step.gaps)
    return ConcilioError(
        f"the exam cannot go on: {'; '.join(causes[:1])}", "Run it again to resume."
    )


def _calibration(scores: Scores, exam: str, low: float, high: float) -> Calibration:
    counted = {"pairs": scores.pairs - scores.missing, "exam": exam, "low": low, "high": high}
    return Calibration.model_validate(vars(scores) | counted | {"at": time.time()})


def _recommended(results: Sequence[Scores]) -> tuple[Scores, str]:
    def right_answers(scores: Scores) -> float:
        return (scores.accuracy or 0) * (scores.pairs - scores.missing)

    def named(scores: Scores) -> str:
        return f"{scores.judge} with `method: {scores.method}`"

    marked = (scores for scores in results if scores.interval)
    best, *others = sorted(marked, key=right_answers, reverse=True)
    assert best.interval
    if not above_chance(best.interval[0]):
        return (
            best,
            f"Use none of these: the best, {named(best)}, is not clearly better than chance.",
        )
    close = [named(other) for other in others if (other.accuracy or 0) >= best.interval[0]]
    doubt = (
        f" This exam is too small to tell it from {phrases.listed(close, 'or')}." if close else ""
    )
    return best, f"Use {named(best)}.{doubt}"
