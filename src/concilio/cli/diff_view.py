"""The difference between two runs as the terminal shows it."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from concilio.audit.difference import Difference
from concilio.cli.report import heading
from concilio.cli.terminal import badge, grid, line
from concilio.cli.why_view import GIST, indented, marked
from concilio.journal.phrases import listed
from concilio.text.strings import excerpt


def difference_parts(difference: Difference) -> Iterator[RenderableType]:
    runs = (difference.first, difference.second)
    for run, cost in zip(runs, difference.costs, strict=True):
        started = f"  {run.started.astimezone():%Y-%m-%d %H:%M}  {run.ceremony}  "
        yield line((run.id[:8], "bold"), started, badge(run.status), f"  {cost}")
    yield from (line((caveat, "yellow")) for caveat in difference.caveats)
    if difference.same_position and not difference.same_decision:
        yield line("The same position, in other words.")
    elif difference.same_decision is not None:
        yield line("The same decision." if difference.same_decision else "The decisions differ.")
    if same := [str(s.topic) for s in difference.sections if s.same and not s.rows]:
        yield line((f"No difference in {listed(same, 'or')}.", "dim"))
    for section in (section for section in difference.sections if section.rows):
        yield from ["", heading(section.topic.capitalize())]
        table = grid("", *(run.id[:8] for run in runs))
        for row in section.rows:
            if not row.changes:
                table.add_row(line((row.name, "bold")), _cell(row.first), _cell(row.second))
        yield from [table] if table.row_count else []
        for row in section.rows:
            if row.changes:
                yield from [line((row.name, "bold")), indented(1, marked(row.changes, full=False))]


def _cell(value: str | None) -> Text:
    return line(("none", "dim") if value is None else excerpt(value, GIST))
