"""`list` and `show`."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, TypeVar

from cyclopts import Parameter, validators

from concilio.archive import Archive
from concilio.cli.report import present
from concilio.cli.terminal import Json, Run, badge, emit, grid, line, out, print_json, say
from concilio.domain.phrases import money
from concilio.domain.summary import Query
from concilio.domain.text import excerpt
from concilio.domain.values import Outcome, RunStatus

T = TypeVar("T")
Words = Annotated[str, Parameter(help="Words to find in the tasks, inputs and results.")]


def with_archive(work: Callable[[Archive], Awaitable[T]]) -> T:
    results = []

    async def main() -> None:
        async with Archive() as archive:
            results.append(await work(archive))

    asyncio.run(main())
    return results[0]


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
    """List stored runs, newest first."""
    runs = with_archive(lambda archive: archive.runs(filters.query(words, limit)))
    if json:
        print_json(runs)
    elif not runs:
        nothing_found(words, filters)
    else:
        table = grid("run", "started", "ceremony", "status", "outcome", "cost", "about")
        room = max(16, out.width - 72 - max(len(run.ceremony[:24]) for run in runs))
        for run in runs:
            notes = [run.attendance, "noop" if "noop" in run.models.split(", ") else None]
            table.add_row(
                line((run.id[:8], "bold")),
                line(f"{run.started.astimezone():%Y-%m-%d %H:%M}"),
                line(excerpt(run.ceremony, 24)),
                badge(run.status),
                line(badge(run.outcome), *((f" ({note})", "yellow") for note in notes if note)),
                line(("unknown", "dim") if run.cost is None else money(run.cost)),
                line(excerpt(run.title, room)),
            )
        emit([table])
    return 0


def show(run: Run = "last", /, *, json: Json = False) -> int:
    """Reopen a run: what it was given, each step's result, and the decision."""
    present(with_archive(lambda archive: archive.record(run)), json=json, whole=True)
    return 0
