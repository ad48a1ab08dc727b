"""`why`, `diff` and `stats`."""

from typing import Annotated

from cyclopts import Parameter, validators

from concilio.api.archive import Archive
from concilio.cli.browse import UNFILTERED, Filters, Words, nothing_found, with_archive
from concilio.cli.exported import record_at
from concilio.cli.terminal import Json, RunOrFile, emit, print_json
from concilio.journal.record import Record
lazy from concilio.audit.difference import compare
lazy from concilio.audit.explanation import explain
lazy from concilio.audit.statistics import statistics
lazy from concilio.cli.diff_view import difference_parts
lazy from concilio.cli.stats_view import statistics_parts
lazy from concilio.cli.why_view import explanation_parts


def why(
    run: RunOrFile = "last",
    step: Annotated[str | None, Parameter(help="A step's id; STEP/2 for its second visit.")] = None,
    /,
    *,
    full: Annotated[
        bool, Parameter(help="Show every text whole, and what each loser's revision changed.")
    ] = False,
    json: Json = False,
) -> int:
    """Explain a run or a step, from the record alone: who objected, what changed, who won."""
    explanation = explain(with_archive(lambda archive: record_at(archive, run)), step)
    if json:
        print_json(explanation)
    else:
        emit(explanation_parts(explanation, full=full, one_step=step is not None))
    return 0


def diff(first: RunOrFile, second: RunOrFile = "last", /, *, json: Json = False) -> int:
    """Compare two runs: ceremony, inputs, sources, models, winners, results and cost."""

    async def both(archive: Archive) -> tuple[Record, Record]:
        return await record_at(archive, first), await record_at(archive, second)

    difference = compare(*with_archive(both))
    if json:
        print_json(difference)
    else:
        emit(difference_parts(difference))
    return 0


def stats(
    *words: Words,
    filters: Filters = UNFILTERED,
    poor: Annotated[
        int,
        Parameter(help="How many poor deliberations to name.", validator=validators.Number(gte=0)),
    ] = 10,
    json: Json = False,
) -> int:
    """Find the poor deliberations among many runs, and say what to try."""
    figures = with_archive(lambda archive: archive.store.figures(filters.query(words)))
    if json:
        print_json(statistics(figures, poor))
    elif figures:
        emit(statistics_parts(statistics(figures, poor)))
    else:
        nothing_found(words, filters)
    return 0
