"""`batch`."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from concilio.api.engine import Engine
from concilio.api.intake import UserObjects
from concilio.api.prepared import Prepared
from concilio.assess.batch import Batch
from concilio.assess.cases import read_cases
from concilio.assess.results import Accuracy, Result, accuracies
from concilio.assess.sheets import WRITERS, holds_results, rows_of
from concilio.ceremony.estimate import Estimate
from concilio.cli.arguments import inputs_given, sources_given
from concilio.cli.ceiling import agreed, may_ask
from concilio.cli.decide import Start, print_estimate
from concilio.cli.outputs import refuse_to_overwrite, same_file, write_output
from concilio.cli.session import with_engine
from concilio.cli.terminal import emit, err, grid, line, print_json, say
from concilio.errors import UsageError
from concilio.journal.phrases import money
from concilio.text.strings import count, excerpt
from concilio.values import CompactModel

MOST_AT_ONCE = 256
LINES = 20
"""Of progress, where standard error is no terminal."""


class Report(CompactModel):
    cases: int
    statuses: dict[str, int]
    cost: float | None
    stopped: str | None
    first_failure: str | None
    accuracy: list[Accuracy]


def batch(
    ceremony: str,
    cases: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    expected: str | None = None,
    at_once: int = 8,
    label: str = "",
    start: Start = Start(),  # noqa: B008
) -> int:
    """Run a ceremony on each row of a file. The same command again goes on where it stopped.

    Parameters
    ----------
    ceremony
        A file, or a name from `concilio catalog`.
    cases
        CSV, Excel or JSON Lines, with a column for each input.
    output
        The results: a .csv, .xlsx or .jsonl file.
    expected
        The column of right answers, if it is not named "expected".
    at_once
        How many cases run side by side.
    label
        A new one decides the same cases anew.
    """
    _check_output(output, cases)
    if not 1 <= at_once <= MOST_AT_ONCE:
        raise UsageError(f"--at-once is from 1 to {MOST_AT_ONCE}")

    async def work(engine: Engine) -> Report | None:
        loaded = engine.load(ceremony)
        read = read_cases(cases, loaded, inputs_given(start.input), expected)
        if read.unread:
            say(f"Not read in {cases}: {'; '.join(read.unread)}.")
        runs = Batch(engine, loaded, read, sources_given(start.source), label)
        limits = engine.setup({}, UserObjects())
        total: Estimate | None = None

        def estimate(prepared: Prepared) -> None:
            nonlocal total
            one = engine.estimate(prepared, priced_only=not start.dry_run)
            total = total + one if total else one

        await runs.plan(estimate=estimate if start.dry_run or may_ask(limits) else None)
        if runs.settled:
            say(f"{runs.settled:,} of {count(len(read.cases), 'case')} were already run.")
        if start.dry_run:
            if total:
                (print_json if start.json else print_estimate)(total)
            return None
        limits = await agreed(limits, total.total.cost) if total else limits
        try:
            bar = _Bar(runs)
            with bar:
                await runs.run(limits, at_once, bar.count)
        finally:
            write_output(output, WRITERS[output.suffix.lower()](rows_of(read, runs.results)))
        return _report(runs)

    try:
        report = with_engine(start, work)
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to go on.")
        raise
    if report is None:
        return 0
    print_json(report) if start.json else emit(_view(report))
    waits = "waiting" in report.statuses
    return 1 if "failed" in report.statuses else 3 if waits else 0


def _check_output(output: Path, cases: Path) -> None:
    refuse_to_overwrite(output)
    if output.suffix.lower() not in WRITERS:
        raise UsageError(f"{output} must end in one of {', '.join(WRITERS)}")
    if same_file(path := output.expanduser(), str(cases.expanduser())):
        raise UsageError(f"{output} holds the cases", "Give another --output.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"{output} cannot be written", "Give another --output.")
    if path.is_file() and path.stat().st_size and not holds_results(path):
        raise UsageError(f"{output} holds something other than results", "Give another --output.")


class _Bar(Progress):
    def __init__(self, runs: Batch) -> None:
        columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        label = TextColumn("{task.description}")
        super().__init__(*columns, label, console=err, transient=True, disable=not err.is_terminal)
        self._results, self._done = runs.results, runs.settled
        self._task = self.add_task("", total=len(runs.results), completed=runs.settled)
        self._statuses = Counter[str]()

    def count(self, result: Result) -> None:
        self._done += 1
        self._statuses[result.status] += 1
        said = ", ".join(f"{n:,} {it}" for it, n in self._statuses.items() if it != "completed")
        self.update(self._task, completed=self._done, description=said)
        if not err.is_terminal and self._done % max(len(self._results) // LINES, 1) == 0:
            say(f"{self._done:,} of {len(self._results):,}{f' ({said})' * bool(said)}")


def _report(runs: Batch) -> Report:
    costs = [it.cost for it in runs.results if it.run_id]
    failures = (
        f"{case.row.place}: {it.reason}"
        for case, it in zip(runs.cases.cases, runs.results, strict=True)
        if it.status == "failed"
    )
    return Report(
        cases=len(runs.results),
        statuses=Counter(it.status for it in runs.results),
        cost=None if None in costs else round(sum(filter(None, costs)), 6),
        stopped=runs.stopped,
        first_failure=next(failures, None),
        accuracy=accuracies(runs.results),
    )


def _view(report: Report) -> Iterator[RenderableType]:
    statuses = ", ".join(f"{number:,} {status}" for status, number in report.statuses.items())
    yield line((count(report.cases, "case"), "bold"), f": {statuses} · {money(report.cost)}")
    if report.accuracy:
        table = grid("", "right", "", "95% interval")
        for it in report.accuracy:
            share, (low, high) = f"{it.right / it.cases:.0%}", it.interval
            cells = it.of, share, f"{it.right:,} of {it.cases:,}", f"{low:.0%} to {high:.0%}"
            table.add_row(*map(line, cells), style="bold" if it is report.accuracy[0] else None)
        yield from (line(""), table)
    if report.stopped:
        yield line((f"Stopped: {report.stopped}", "yellow"))
    elif report.first_failure:
        yield line((f"The first failure, {excerpt(report.first_failure, 600)}", "yellow"))
    if report.statuses.keys() & {"failed", "waiting"}:
        more = "a higher limit, or once the waiting runs are answered, " * ("waiting" in statuses)
        yield line((f"{f'With {more}the' if more else 'The'} same command goes on.", "dim"))
