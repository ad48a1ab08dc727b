"""`list` and `show`."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from cyclopts import Parameter, validators
from rich.console import RenderableType
from rich.text import Text

from concilio.api.archive import Archive, within
from concilio.cli.exported import record_at
from concilio.cli.report import present
from concilio.cli.terminal import Json, RunOrFile, badge, emit, line, out, print_json, say
from concilio.cli.why_view import indented
from concilio.journal.phrases import money
from concilio.journal.searched import Match
from concilio.journal.summary import Query, Summary
from concilio.journal.values import RunStatus
from concilio.text.strings import excerpt
from concilio.values import Outcome

NARROWEST_TITLE = 24

Words = Annotated[str, Parameter(help='Words or a "quoted phrase" to find, or the start of an id.')]


def with_archive[T](work: Callable[[Archive], Awaitable[T]]) -> T:
    return within(Archive, work)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Filters:
    status: RunStatus | None = None
    outcome: Annotated[Outcome | None, Parameter(help="Of the last step.")] = None
    ceremony: Annotated[str | None, Parameter(help="The ceremony's name.")] = None
    model: Annotated[str | None, Parameter(help="Part of a model's name.")] = None
    since: Annotated[datetime | None, Parameter(help="A date, such as 2027-01-31.")] = None

    def query(self, words: tuple[str, ...] = (), limit: int | None = None) -> Query:
        return Query(**vars(self), text=" ".join(words), limit=limit)


UNFILTERED = Filters()


def nothing_found(words: tuple[str, ...], filters: Filters) -> None:
    narrowed = words or filters != UNFILTERED
    say("No run matches." if narrowed else 'No run is stored yet. Try: concilio ask "QUESTION"')


def list_runs(
    *words: Words,
    filters: Filters = UNFILTERED,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10**9))] = 20,
    json: Json = False,
) -> int:
    """List stored runs, newest first, or search them, best match first."""
    runs = with_archive(lambda archive: archive.runs(filters.query(words, limit)))
    if json:
        print_json(runs)
    elif not runs:
        nothing_found(words, filters)
    else:
        emit(_table(runs))
        if len(runs) == limit and out.is_terminal:
            say(f"These are the first {limit:,}. Narrow them with words, or raise --limit.")
    return 0


def _table(runs: list[Summary]) -> Iterator[RenderableType]:
    """Each run stays on one line. A narrow terminal gives up columns to keep what it was about."""
    columns = {
        "run": [line((run.id[:8], "bold")) for run in runs],
        "started": [line(f"{run.started.astimezone():%Y-%m-%d %H:%M}") for run in runs],
        "ceremony": [line(excerpt(run.ceremony, 24)) for run in runs],
        "status": [_status(run) for run in runs],
        "outcome": [_outcome(run) for run in runs],
        "seats": [line(run.agreement or "") for run in runs],
        "cost": [line(("unknown", "dim") if r.cost is None else money(r.cost)) for r in runs],
    }

    def room() -> int:
        widths = (max(len(name), *(c.cell_len for c in cells)) for name, cells in columns.items())
        return out.width - sum(width + 2 for width in widths)

    if not any(run.agreement for run in runs):
        del columns["seats"]
    for spare in ("cost", "ceremony", "seats"):
        if room() < NARROWEST_TITLE and spare in columns:
            del columns[spare]
    titles, width = [line(run.title) for run in runs], max(room(), 10)
    for title in titles:
        title.truncate(width, overflow="ellipsis")
    columns["about"] = titles
    widths = [max(len(name), *(c.cell_len for c in cells)) for name, cells in columns.items()]

    def row(cells: Iterable[Text]) -> Text:
        spaced = zip(cells, widths, strict=True)
        whole = line("  ").join(it + " " * (width - it.cell_len) for it, width in spaced)
        whole.rstrip()
        return whole

    yield row(line((name, "dim")) for name in columns)
    for run, *cells in zip(runs, *columns.values(), strict=True):
        yield row(cells)
        yield from (indented(1, _match(it)) for it in run.matches if it.place != "id")


def _match(match: Match) -> Text:
    words = ((it.text, "bold yellow" if it.matched else "") for it in match.fragments)
    return line((f"{match.place}: ", "dim"), *words)


def _status(run: Summary) -> Text:
    later = run.superseded_by
    return line((f"superseded by {later[:8]}", "yellow")) if later else badge(run.status)


def _outcome(run: Summary) -> Text:
    notes = [run.attendance, "noop" if "noop" in run.models.split(", ") else None]
    return line(badge(run.outcome), *((f" ({note})", "yellow") for note in notes if note))


def show(run: RunOrFile = "last", /, *, json: Json = False) -> int:
    """Reopen a run: what it was given, each step's result, and the decision."""
    present(with_archive(lambda archive: record_at(archive, run)), json=json, whole=True)
    return 0
