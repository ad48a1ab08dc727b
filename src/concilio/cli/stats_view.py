"""Statistics as the terminal shows them. What to try comes last, where the eye ends up."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from concilio.audit.findings import share
from concilio.audit.tallies import Statistics
from concilio.cli.report import heading
from concilio.cli.terminal import badge, grid, line
from concilio.cli.why_view import indented
from concilio.journal.phrases import duration, money
from concilio.text.strings import count

MOST_ROWS = 20
NOTED = {
    "noop": "ran on `noop`, and add no deliberations",
    "rejudges": "judged another run again, and add no deliberations",
    "fast": "used the fast protocol",
    "fell_back": "fell back on another model",
}
FLAGS = {
    "fragile": "rest on one order or one judge",
    "short": "went ahead short of seats",
    "skipped": "skipped a critique or a revision",
    "blocker": "left a blocker open",
}


def statistics_parts(stats: Statistics) -> Iterator[RenderableType]:
    yield from _totals(stats)
    yield from _table(
        ["step", "held", "tied", "failed", "critique changed", "median time", "mean cost"],
        [
            [
                f"{s.ceremony}/{s.step}",
                *(f"{n:,}" for n in (s.deliberations, s.tied, s.failed)),
                share(s.changed, s.reviewed),
                duration(s.median_seconds),
                "unknown" if s.mean_cost is None else money(s.mean_cost),
            ]
            for s in stats.steps
        ],
    )
    yield from _table(
        ["judge", "tied", "pairs won by position", "pairs won by the longer", "calibrated"],
        [
            [
                j.judge,
                share(j.tied, j.deliberations),
                share(j.by_position, j.pairs),
                share(j.longer, j.unequal),
                "yes" if j.calibrated else "no",
            ]
            for j in stats.judges
        ],
    )
    yield from _table(
        ["seat", "ceremony", "model", "won", "an even share"],
        [
            [
                s.name,
                s.ceremony,
                s.model or "a person",
                share(s.wins, s.contests),
                f"{s.even_share:,.1f}",
            ]
            for s in stats.seats
        ],
    )
    yield from _table(
        ["model", "failed calls", "as"],
        [
            [m.model, share(m.failed, m.calls), _counts(m.failures).plain]
            for m in stats.models
            if m.failed
        ],
    )
    if stats.poor:
        yield from ["", heading(f"Poor deliberations: {len(stats.poor)} of {stats.poor_in_all:,}")]
    for number, poor in enumerate(stats.poor, 1):
        yield line((poor.run[:8], "bold"), f"  {poor.question}")
        yield indented(1, line(f"{poor.step}: {'; '.join(poor.faults)}"))
        if number == len(stats.poor) or stats.poor[number].advice != poor.advice:
            yield indented(1, line((poor.advice, "dim")))
    if 0 < len(stats.poor) < stats.poor_in_all:
        yield line((f"--poor {stats.poor_in_all} names them all.", "dim"))
    yield from ["", heading("Across these runs")] if stats.findings else []
    for finding in stats.findings:
        yield line(("! ", "yellow") if finding.doubt else ("✓ ", "green"), finding.text)
        yield from [indented(1, line((finding.advice, "dim")))] if finding.advice else []


def _totals(stats: Statistics) -> Iterator[RenderableType]:
    yield line((count(stats.runs, "run"), "bold"), ": ", _counts(stats.statuses))
    for name, number in stats.caveats.items():
        yield indented(1, line((f"{number:,} {NOTED[name]}", "dim")))
    if stats.deliberations:
        yield line(
            (count(stats.deliberations, "deliberation"), "bold"), ": ", _counts(stats.outcomes)
        )
    if stats.agreements:
        yield indented(1, line("The seats: ", _counts(stats.agreements)))
    for name in (name for name in stats.flags if name in FLAGS):
        yield indented(1, line((f"{stats.flags[name]:,} {FLAGS[name]}", "dim")))
    if answers := stats.reviews.answers:
        yield line((count(sum(answers.values()), "objection"), "bold"), ": ", _counts(answers))
        spent = f"critique and revision took {share(stats.reviews.calls, stats.calls)} calls"
        yield indented(1, line((spent, "dim")))
    if stats.median_seconds is not None and stats.slow_seconds is not None:
        median, slow = duration(stats.median_seconds), duration(stats.slow_seconds)
        yield line(("Time", "bold"), f": a median of {median}, and nine in ten within {slow}")
    unknown = f", and unknown for {count(stats.unpriced, 'run')}" if stats.unpriced else ""
    yield line(
        ("Cost", "bold"), ": unknown" if stats.cost is None else f": {money(stats.cost)}{unknown}"
    )


def _counts(counts: Mapping[str, int]) -> Text:
    return line(", ").join(line(f"{number:,} ", badge(name)) for name, number in counts.items())


def _table(headings: list[str], rows: Sequence[list[str]]) -> Iterator[RenderableType]:
    table = grid(*headings)
    for row in rows[:MOST_ROWS]:
        table.add_row(*map(line, row))
    yield from [Group("", table)] if rows else []
    if len(rows) > MOST_ROWS:
        yield line((f"and {len(rows) - MOST_ROWS:,} more; --json has them all", "dim"))
