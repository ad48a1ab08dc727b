"""`stale`."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import RenderableType

from concilio.api.archive import Archive
from concilio.audit.staleness import Standing, is_unchanged, standing
from concilio.cli.browse import with_archive
from concilio.cli.terminal import Json, emit, line, print_json
from concilio.cli.why_view import indented, marked
from concilio.errors import UsageError
from concilio.journal.summary import Query
from concilio.sources.converter import Converter
from concilio.sources.current import Files
from concilio.sources.git import repository_of
from concilio.text.strings import count, excerpt
from concilio.values import CompactModel
lazy from concilio.cli.exported import is_export, names_a_run, opened

MOST_SOURCES = 20
ELSEWHERE = "If its run is in someone else's store, ask again and set its status to deprecated."


class Report(CompactModel):
    checked: int
    stale: int
    decisions: list[Standing]
    """Those of which there is something to say."""


def stale(
    *targets: Annotated[
        str,
        Parameter(name="RUN|FILE|FOLDER", help="Runs, exports or folders of them; else the store."),
    ],
    json: Json = False,
) -> int:
    """Read each standing decision's sources again, and exit with 1 if any has changed."""

    async def work(archive: Archive) -> Report:
        with Converter() as converter:
            files = Files(converter)
            number, found = await (
                _named(archive, files, targets) if targets else _stored(archive, files)
            )
        told = [it for it in found if it.sources]
        return Report(checked=number, stale=sum(it.stale for it in told), decisions=told)

    report = with_archive(work)
    print_json(report) if json else emit(_view(report))
    return int(bool(report.stale))


async def _stored(archive: Archive, files: Files) -> tuple[int, list[Standing]]:
    """Of the decisions that rest on files, only those are opened whose files have changed."""
    query = Query(status="completed", limit=None)
    superseded = {it.id for it in await archive.runs(query) if it.superseded_by}
    runs = await archive.store.figures(query)
    runs = [it for it in runs if it.get("files") and not (it["id"] in superseded or it["rejudges"])]
    return len(runs), [
        standing(await archive.record(it["id"]), files, archive.settings.keys, None, None)
        for it in runs
        if not is_unchanged(it["files"], files)
    ]


async def _named(
    archive: Archive, files: Files, targets: Sequence[str]
) -> tuple[int, list[Standing]]:
    found, superseded = dict[str, Standing](), set[str]()
    for target in targets:
        for export in [None] if names_a_run(target) else _exports(Path(target).expanduser()):
            record = opened(export)[1] if export else await archive.record(target)
            if record.status == "completed" and not (record.rejudges or _is_withdrawn(export)):
                root = repository_of(export.parent.resolve()) if export else None
                found[record.id] = standing(record, files, archive.settings.keys, export, root)
                superseded.update(record.replaces, [record.id] if record.superseded_by else [])
    kept = [it for run, it in found.items() if run not in superseded]
    return len(kept), kept


def _is_withdrawn(export: Path | None) -> bool:
    """Whether the decision record beside it says that it no longer stands."""
    page = export.with_suffix(".md") if export else None
    if not page or page.is_symlink() or not page.is_file():
        return False
    with page.open("rb") as file:
        front_matter = file.read(2000).partition(b"\n---")[0]
    return bool(re.search(rb"""(?mi)^status: *["']?(deprecated|superseded)""", front_matter))


def _exports(path: Path) -> Sequence[Path | None]:
    if not os.path.isdir(path):
        return [path]
    if not (found := [it for it in sorted(path.rglob("*.json")) if is_export(it)]):
        fix = f"Put one there: concilio export RUN --format adr --output {path}"
        raise UsageError(f"{path} holds no exported decision", fix)
    return found


def _view(report: Report) -> Iterator[RenderableType]:
    for decision in report.decisions:
        yield line((decision.file or decision.run[:8], "bold"), "  ", decision.about)
        for it in decision.sources[:MOST_SOURCES]:
            tone = "red" if it.lost else "dim" if it.state == "not checked" else "yellow"
            yield indented(
                1, line((it.state, tone), f": {it.source}", it.reason and f" ({it.reason})")
            )
            yield from (indented(2, line(f'It cited "{excerpt(q, 300)}"')) for q in it.lost)
            yield from [indented(2, marked(it.changes, full=False))] * bool(it.changes)
        if more := decision.sources[MOST_SOURCES:]:
            yield indented(1, line(f"and {count(len(more), 'more source')}"))
        if any(it.state not in ("not opened", "not checked") for it in decision.sources):
            yield indented(1, line((f"Decide it anew: concilio revisit {decision.run[:8]}", "dim")))
            if decision.file:
                yield indented(1, line((ELSEWHERE, "dim")))
    said = f"{report.stale:,} of {count(report.checked, 'standing decision')} stale"
    yield line((said, "bold red" if report.stale else "bold green"))
