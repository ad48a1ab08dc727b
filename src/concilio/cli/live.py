"""Progress on standard error: a live view on a terminal, and plain lines anywhere else."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from concilio.ceremony.council import Seat
from concilio.cli.report import step_cells
from concilio.cli.terminal import err, grid, line
from concilio.journal import events as e
from concilio.journal import phrases
from concilio.journal.narration import told
from concilio.journal.phrases import step_name
from concilio.journal.record import Call, Record, Step
from concilio.text.strings import count, escape_controls, excerpt

DOING = {
    "draft": "drafting",
    "critique": "under review",
    "revise": "revising",
    "confirm": "revision being checked",
    "repair": "repairing",
    "validate": "being checked",
    "rate": "being rated",
}
FRAMES_A_SECOND = 8
MOST_ROWS = 8


class Lines:
    """One line for each thing that happens."""

    def stored(self, record: Record, events: Sequence[e.Event], new: range) -> None:
        for event in map(events.__getitem__, new):
            if said := told(record, event):
                with suppress(OSError):  # Nobody is reading any more, which is no reason to stop.
                    err.file.write(f"[{event.at - events[0].at:6.1f}s] {escape_controls(said)}\n")

    def left(self, record: Record) -> None:
        pass


class View:
    """Each step and seat as it stands now, redrawn in place."""

    def __init__(self) -> None:
        self._live = Live(console=err, auto_refresh=False, transient=True, redirect_stdout=False)
        self._spinner = Spinner("dots", style="cyan")
        self._drawing: asyncio.Task[None] | None = None

    def stored(self, record: Record, events: Sequence[e.Event], new: range) -> None:
        self._drawing = self._drawing or asyncio.create_task(self._draw(record))

    def left(self, record: Record) -> None:
        if self._drawing:
            self._drawing.cancel()
        self._drawing = None
        self._live.stop()

    async def _draw(self, record: Record) -> None:
        self._live.start()
        while True:
            self._live.update(Group(*self._frame(record)), refresh=True)
            await asyncio.sleep(1 / FRAMES_A_SECOND)

    def _frame(self, record: Record) -> Iterator[RenderableType]:
        now = datetime.now(UTC)
        spinner = self._spinner.render(now.timestamp())
        assert isinstance(spinner, Text)
        yield line(
            (record.ceremony, "bold"), (f"  {record.id[:8]}  {', '.join(record.models)}", "dim")
        )
        done = grid("", "", "", "")
        for step in [step for step in record.steps if step.ended][-MOST_ROWS:]:
            done.add_row(*step_cells(record, step))
        yield Group("", done) if done.rows else ""
        for step in (step for step in record.steps if not step.ended):
            took = phrases.duration((now - step.started).total_seconds())
            yield line(spinner, " ", (step_name(step), "bold"), (f"  {took}", "dim"))
            calls = [call for call in record.calls if call.key.place == step.key]
            rows = grid("", "", "", "")
            for row in _rows(step, calls):
                rows.add_row(*row)
            yield rows
        if not record.steps:
            yield line(spinner, " checking the models")
        started = {step.id for step in record.steps}
        for declared in [step for step in record.definition.steps if step.id not in started][
            :MOST_ROWS
        ]:
            yield line((f"· {declared.id}", "dim"))
        took = phrases.duration((now - record.started).total_seconds())
        yield line((f"\n{took} · {phrases.spending(record.usage)}", "dim"))


def _bar(done: int, total: int) -> Text:
    filled = round(12 * min(done / max(total, 1), 1))
    return line(("━" * filled, "cyan"), ("─" * (12 - filled), "dim"))


def _tokens(calls: Sequence[Call]) -> Text:
    written = sum(call.tokens.output if call.tokens else call.heard // 4 for call in calls)
    return line((count(written, "token"), "dim") if written else "")


def _rows(step: Step, calls: Sequence[Call]) -> Iterator[list[Text]]:
    if step.kind == "delegate":
        back, total = sum(bool(brief.reports) for brief in step.briefs), len(step.briefs)
        doing = (
            "planning"
            if not total
            else "joining"
            if calls and calls[-1].phase == "join"
            else f"{back} of {total} answered"
        )
        yield [line("    briefs"), _bar(back, total), line(doing), _tokens(calls)]
    if step.kind == "unite":
        for phase, name in (("find", "finding"), ("merge", "merging"), ("refute", "challenging")):
            if own := [call for call in calls if call.phase == phase]:
                back = sum(bool(call.ended) for call in own)
                doing = f"{back} of {count(len(own), 'call')}"
                yield [line(f"    {name}"), _bar(back, len(own)), line(doing), _tokens(own)]
    if step.kind != "deliberate":
        return
    seats = step.council.seats
    for seat in seats[:MOST_ROWS]:
        yield _seat(step, seat, [call for call in calls if _is_about(call, seat)])
    for held in step.positions[:MOST_ROWS] if step.agreement else ():
        yield [
            line(("    position", "dim")),
            _bar(len(held.seats), step.seats),
            line(excerpt(held.text, 50)),
        ]
    if len(seats) > MOST_ROWS:
        ready = sum(proposal.valid for proposal in step.proposals)
        yield [line(f"    all {len(seats)} seats"), _bar(ready, len(seats)), line(f"{ready} ready")]
    if judging := [call for call in calls if call.phase == "compare"]:
        rivals = min(len(step.positions) if step.agreement else len(seats), 5)
        total = max(len({call.key for call in judging}), rivals * (rivals - 1))
        made = len(step.comparisons)
        yield [
            line("    judge"),
            _bar(made, total),
            line(f"{made} of {total} comparisons"),
            _tokens(judging),
        ]


def _is_about(call: Call, seat: Seat) -> bool:
    """The first proposal named in a call's key is the one that it works on."""
    named = (part for part in call.key.details if part.startswith("p"))
    return call.phase in DOING and next(named, None) == seat.id


def _seat(step: Step, seat: Seat, calls: Sequence[Call]) -> list[Text]:
    proposal = next((proposal for proposal in step.proposals if proposal.id == seat.id), None)
    last, checked = calls[-1] if calls else None, bool(proposal and proposal.final_verdicts)
    if last and not last.ended:
        state = line(
            DOING[last.phase],
            (f" (attempt {last.attempt})", "yellow") if last.attempt > 1 else None,
        )
    elif proposal and checked:
        state = line(("ready", "green") if proposal.valid else ("invalid", "red"))
    elif (
        proposal
        and step.position_of(seat.id)
        and proposal.critiques
        and not (last and last.failure)
    ):
        state = line(("reviewed", "dim"))
    elif last and last.failure:
        lost = any(gap.key == last.key for gap in step.gaps)
        state = line(
            (
                f"{'no reply' if lost else 'retrying'}: {last.failure.kind}",
                "red" if lost else "yellow",
            )
        )
    else:
        state = line(("queued" if seat.model else "waits for a person", "dim"))
    if proposal and proposal.objections:
        fixed = len(proposal.objections) - len(proposal.unfixed)
        mended = f", {fixed} fixed" if len(proposal.versions) > 1 else ""
        state.append(f" · {count(len(proposal.objections), 'objection')}{mended}", "dim")
    stages = len(proposal.versions) + len(proposal.critiques) if proposal else 0
    bar = _bar(1, 1) if checked else _bar(stages, max(stages + 1, 3))
    return [line(f"    {excerpt(seat.name, 28)}"), bar, state, _tokens(calls)]
