"""Whether the sources beneath a decision are still as they were. No model is called."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from concilio.audit.changes import Piece, abridged, changes
from concilio.errors import UsageError
from concilio.journal.citations import Evidence
from concilio.journal.record import Record
from concilio.journal.summary import title_of
from concilio.journal.values import REDACTED, Source
from concilio.sources.current import Files, Place
from concilio.text.quotes import find_quote, folded
from concilio.text.secrets import without_credentials
from concilio.values import CompactModel

State = Literal["cited words gone", "gone", "changed", "added", "not opened", "not checked"]


class Drift(CompactModel):
    source: str
    state: State
    """All but `not checked` make the decision stale. That is for what never can be checked."""
    reason: str | None = None
    lost: list[str] = []
    """Words that the decision cited, and that are no longer there."""
    changes: list[Piece] = []


class Standing(CompactModel):
    run: str
    about: str
    file: str | None = None
    """The export, where it is one."""
    stale: bool
    sources: list[Drift]
    """Those that are not known to be as they were."""


def own_place(path: str, in_repository: str | None) -> Place:
    """For a run of one's own, whose paths may be followed anywhere."""
    file = Path(path)
    return Place(file, file.parents[in_repository.count("/")] if in_repository else None)


def place_in_clone(source: Source, root: Path | None, home: Path | None) -> Place | None:
    """For an export, which anyone may have written: only inside the repository that holds it.

    `home` is where that repository was when the run was made.
    """
    if not source.in_repository:
        return None
    if not root:
        raise UsageError("the export is in no git repository, so its paths start nowhere")
    inside = Path(source.in_repository)
    if home and source.path:
        if not Path(source.path).is_relative_to(home):
            return None
        inside = Path(source.path).relative_to(home)
    if inside.is_absolute() or ".." in inside.parts or source.depth > len(inside.parts):
        raise UsageError("its path leads out of the repository")
    return Place(root / inside, root)


def _home(record: Record, root: Path | None) -> Path | None:
    """Of the repositories that its sources came from: this one, or else the likest to it."""
    likeness = Counter[Path]()
    for it in record.sources:
        if root and it.path and it.in_repository:
            top = Path(it.path.removesuffix(it.in_repository))
            likeness[top] += os.path.lexists(root / it.in_repository)
    return max(
        likeness, key=lambda top: (top == root, likeness[top], -len(top.parts)), default=None
    )


def is_unchanged(indexed: Sequence[Sequence[Any]], files: Files) -> bool:
    """Whether every byte is as a store's index has it, and no folder has another file."""
    places = [(own_place(path, inside), digest, depth) for path, inside, digest, depth in indexed]
    known = {place.path for place, _, _ in places}
    folders = {(place.path.parents[depth - 1], place.top) for place, _, depth in places if depth}
    with suppress(UsageError):
        same = all(files.digest(place) == digest for place, digest, _ in places)
        return same and all(files.under(*folder) <= known for folder in folders)
    return False


def standing(
    record: Record, files: Files, keys: Sequence[str], export: Path | None, root: Path | None
) -> Standing:
    """`root` is the repository that holds the export."""
    drifts, folders, cited = (
        list[Drift](),
        dict[tuple[str, Path, Path | None], None](),
        _cited(record),
    )
    home = _home(record, root)
    for source in record.sources:
        name = source.in_repository or source.path or source.id
        try:
            place = place_in_clone(source, root, home) if export else _own(record, source)
            if place is None or source.sha256 == REDACTED:
                drifts.append(Drift(source=name, state="not checked", reason=_why_not(source)))
                continue
            if source.folder and source.depth:
                folders[source.folder, place.path.parents[source.depth - 1], place.top] = None
            drifts += _drift(source, name, place, cited.get(source.id, []), files, keys)
        except UsageError as error:
            drifts.append(Drift(source=name, state="not opened", reason=error.message))
    known = {it.id for it in record.sources} | {it.path for it in record.skipped}
    for name, folder, top in folders:
        now = (
            f"{name}/{it.relative_to(folder).as_posix()}" for it in sorted(files.under(folder, top))
        )
        drifts += [Drift(source=it, state="added") for it in now if it not in known]
    return Standing(
        run=record.id,
        about=title_of(record),
        file=str(export) if export else None,
        stale=any(it.state != "not checked" for it in drifts),
        sources=drifts,
    )


def _own(record: Record, source: Source) -> Place | None:
    if source.path and record.attribution != "trusted":
        raise UsageError("no key that is trusted here wrote its path")
    return own_place(source.path, source.in_repository) if source.path else None


def _why_not(source: Source) -> str:
    if source.sha256 == REDACTED:
        return "it was redacted"
    return "it lay outside the repository of this export" if source.path else "no file is recorded"


def _drift(
    source: Source, name: str, place: Place, cited: list[str], files: Files, keys: Sequence[str]
) -> Iterator[Drift]:
    if (digest := files.digest(place)) is None:
        yield Drift(source=name, state="gone", lost=cited)
    elif digest != source.sha256:
        text = without_credentials(files.text(place, source.unit == "line"), keys)
        if text != source.text:
            now = folded(text)
            lost = [quote for quote in cited if not find_quote(now, quote)]
            pieces = abridged(changes(source.text, text))
            yield Drift(
                source=name,
                state="cited words gone" if lost else "changed",
                lost=lost,
                changes=pieces,
            )


def _cited(record: Record) -> dict[str, list[str]]:
    """By source: the words that any step which still stands rests on."""
    evidence, found = Evidence(record), dict[str, dict[str, None]]()
    for step in record.standing_steps:
        quotes = [(it.source, it.quote) for it in step.citations if it.found]
        quotes += [(quote.source, quote.text) for it in step.briefs for quote in it.quotes]
        quotes += [(it.within[0], it.quote) for it in step.open_findings if it.within]
        for name, quote in quotes:
            if quote and (source := evidence.source(name)):
                found.setdefault(source.id, {})[quote] = None
    return {name: list(quotes) for name, quotes in found.items()}
