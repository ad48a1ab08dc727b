"""`calibrate` and `rejudge`."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import RenderableType
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

from concilio.assess import calibrate as exams
from concilio.assess import rejudge as second
from concilio.assess.scores import Scores, Share
from concilio.cli.browse import with_archive
from concilio.cli.report import EXIT_STATUS, present
from concilio.cli.session import LimitFlags, drive_with_progress
from concilio.cli.terminal import Run, badge, emit, err, grid, line, print_error, print_json, say
from concilio.journal import events as e
from concilio.journal import phrases
from concilio.journal.record import Record
from concilio.text.strings import count, escape_controls
from concilio.values import Method


class _Counter:
    """How many pairs of the batch in hand are judged."""

    def __init__(self) -> None:
        label = TextColumn("{task.description}", markup=False)
        columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        self.progress = Progress(*columns, console=err, transient=True, disable=not err.is_terminal)
        self._task: TaskID = self.progress.add_task("starting", total=None)

    def stored(self, record: Record, events: Sequence[e.Event], new: range) -> None:
        if any(isinstance(events[index], e.StepEnded) for index in new):
            done, total = sum(bool(step.ended) for step in record.steps), len(record.steps)
            self.progress.update(
                self._task, description=escape_controls(_batch(record)), completed=done, total=total
            )

    def left(self, record: Record) -> None:
        if record.status != "interrupted":
            say(f"{_batch(record)}: {phrases.spending(record.usage)}")


def _batch(record: Record) -> str:
    first, last = record.steps[0], record.steps[-1]
    pairs = f"pairs {first.id.removeprefix('pair-')} to {last.id.removeprefix('pair-')}"
    return f"{first.council.judges[0]}, {first.council.method}, {pairs}"


def calibrate(
    pairs: Path | None = None,
    /,
    *,
    judge: Annotated[list[str] | None, Parameter(show_default=False)] = None,
    method: Annotated[list[Method] | None, Parameter(show_default=False)] = None,
    flags: LimitFlags = LimitFlags(),  # noqa: B008
) -> int:
    """Measure judges on pairs with a known answer. If it is stopped, run it again to resume.

    Parameters
    ----------
    pairs
        JSON Lines or CSV with task, a, b and better. Without it, a short built-in exam.
    judge
        A model to examine. Give several to compare them.
    method
        Examine only this method. By default both are.
    """
    counter = _Counter()
    exam = exams.calibrate(
        pairs,
        judges=judge or (),
        methods=method or exams.METHODS,
        config=flags.config,
        notify=say,
        watchers=[counter],
        **flags.options(),
    )
    with counter.progress:
        try:
            report = asyncio.run(exam)
        except KeyboardInterrupt:
            say("Stopped. Run the same command again to go on.")
            raise
        except exams.AtLimit as error:
            print_error(error)
            return EXIT_STATUS["waiting"]
    if flags.json:
        print_json(report)
    else:
        emit(_scores(report))
    return 0


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _of(share: Share | None) -> str:
    return f"{_percent(share.accuracy)} of {share.pairs}" if share and share.pairs else "-"


def _column(scores: Scores) -> dict[str, str]:
    return {
        "method": scores.method,
        "accuracy (a tie is half)": _percent(scores.accuracy),
        "  95% interval": " to ".join(map(_percent, scores.interval or [None])),
        "ties": _percent(scores.ties),
        "no verdict": count(scores.missing, "pair"),
        "right when clear": _of(scores.by_outcome["clear"]),
        "right when lean": _of(scores.by_outcome["lean"]),
        "leader right when tied": _of(scores.by_outcome["tied"]),
        "the two orders agree": _percent(scores.order_agreement),
        "the first shown wins": _percent(scores.first_wins),
        "the longer text wins": _percent(scores.longer_wins),
        "  and should have": _percent(scores.longer_is_better),
        **{f"right on {kind}": _of(share) for kind, share in list(scores.by_kind.items())[:12]},
        "cost": f"{count(scores.usage.calls, 'call')}, {phrases.cost_of(scores.usage)}",
    }


def _scores(report: exams.ExamReport) -> Iterator[RenderableType]:
    labelled = " (model-labelled)" if report.exam == exams.BUILT_IN else ""
    yield line((f"{count(report.pairs, 'pair')} from {report.exam}{labelled}\n", "bold"))
    columns = [_column(scores) for scores in report.results]
    table = grid("", *[""] * len(columns))
    table.add_row("", *(line((scores.judge, "bold")) for scores in report.results))
    for label in _column(report):
        table.add_row(line((label, "dim")), *(line(column.get(label, "-")) for column in columns))
    yield table
    yield line(
        (f"\nAlways choosing the longer text scores {_percent(report.longer_text_wins)}.", "dim")
    )
    yield line((report.recommendation, "bold"))


def rejudge(
    run: Run,
    /,
    *,
    judge: Annotated[list[str], Parameter(help="The new judge. Several make a panel.")],
    method: Annotated[Method | None, Parameter(help="By default, each step's own.")] = None,
    flags: LimitFlags = LimitFlags(),  # noqa: B008
) -> int:
    """Judge a run's proposals again in a new, linked run, and show what would change."""
    new = drive_with_progress(
        flags, lambda engine: second.rejudge(engine, run, method, judge=judge)
    )
    if flags.json or new.status != "completed":
        return present(new, json=flags.json)
    old = with_archive(lambda archive: archive.record(new.rejudges or ""))
    changes = second.changes(old, new)
    table = grid("step", "before", "", "now", "", "")
    for change, step in zip(changes, new.steps, strict=True):
        cells = [
            c
            for o in (change.before, change.after)
            for c in (line(o.winner or "nobody"), badge(o.outcome))
        ]
        same = "the same tie" if change.same_tie else "the same"
        verdict = ("another winner", "bold yellow") if change.winner_changed else (same, "dim")
        table.add_row(line(step.id), *cells, line(verdict))
    changed = sum(change.winner_changed for change in changes)
    said = f"{changed} of {count(len(changes), 'winner')} would change under {', '.join(judge)}."
    later = (
        " Later steps were judged as they were written, on the old winner."
        if changed and len(changes) > 1
        else ""
    )
    emit(
        [
            table,
            "",
            line((said, "bold"), later),
            line(("Explain: ", "dim"), (f"concilio why {new.id[:8]}", "bold")),
        ]
    )
    return EXIT_STATUS[new.status]
