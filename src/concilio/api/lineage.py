"""What a follow-up and a revisit take from an earlier run."""

import filecmp
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from concilio.ceremony.model import Ceremony
from concilio.ceremony.steps import is_under
from concilio.errors import Conflict, UsageError
from concilio.journal import phrases
from concilio.journal.events import RunStarted
from concilio.journal.record import Record
from concilio.journal.summary import EARLIER, Link
from concilio.journal.values import FINISHED, REDACTED, Revisit, SkippedFile, Source
from concilio.sources.files import read_sources
from concilio.sources.git import repository_of
from concilio.text.quotes import find_quote, folded
from concilio.text.strings import first_few

type Material = list[Source | SkippedFile]
MOST_NAMED = 10
LEFT_OUT = "left out on request"


def briefing(earlier: Record) -> str:
    """What a follow-up's seats are told of it."""
    if not (step := earlier.decisive):
        raise Conflict(f"run {earlier.id[:8]} is {earlier.status}, with no decision to follow up")
    parts = [
        f"On {earlier.started:%Y-%m-%d} a council was asked: {step.task}",
        *(f"It was given {name}: {text}" for name, text in earlier.inputs.items()),
        f"Its position: {step.position}" if step.position else "",
        f"Its decision ({step.outcome}: {phrases.firmness(step)}):\n{step.text}",
        *phrases.dissent(step),
        *(f"Objection still open ({it.severity}): {it.text}" for it in step.open_objections),
        "That decision has since been superseded." if earlier.superseded_by else "",
    ]
    return "\n\n".join(filter(None, parts))


def taking_a_briefing(ceremony: Ceremony) -> Ceremony:
    inputs = ceremony.inputs.model_copy(update={"optional": (*ceremony.inputs.optional, EARLIER)})
    return ceremony.model_copy(update={"inputs": inputs})


def ceremony_of(earlier: Record) -> Ceremony:
    """Release 0.1 stored `on_tie: pick` by default. Now that lets a divided council act."""
    ceremony = earlier.definition
    steps = tuple(
        step.model_copy(update={"config": step.config.model_copy(update={"on_tie": None})})
        if earlier.rules == 1 and getattr(step.config, "on_tie", None) == "pick"
        else step
        for step in ceremony.steps
    )
    return ceremony.model_copy(update={"steps": steps}).expanded()


def check_revisit(earlier: Record, links: Sequence[Link]) -> None:
    run = earlier.id[:8]
    for it in (it for it in links if it.kind == "supersedes" and it.status not in FINISHED):
        fix = f"Finish that one, or end it with: concilio cancel {it.later[:8]}"
        raise Conflict(f"run {it.later[:8]} already revisits {run}, and is {it.status}", fix)
    if later := earlier.superseded_by:
        raise Conflict(f"run {run} is superseded by {later[:8]}", "Revisit that one.")
    if earlier.rejudges or any(step.seats_then for step in earlier.steps):
        raise Conflict(f"run {run} only judged other runs' proposals", "Revisit the first.")
    if earlier.status not in ("completed", "rejected"):
        fix = "Start a new run." if earlier.status == "cancelled" else "Resume it."
        raise Conflict(f"run {run} is {earlier.status}, with no decision to revisit", fix)


def carried(
    earlier: Record,
    given: Sequence[Source | SkippedFile],
    without: Collection[str] = (),
    may_read: Callable[[Path], bool] = lambda _: False,
) -> Material:
    """Its sources, and then those that are given, which replace any of the same id.

    Those from a file or a folder that `may_read` allows are read again. The rest are as stored,
    and what was skipped beside them is still named.
    """
    names = {name for it in earlier.sources for name in (it.id, it.folder)}
    if unknown := set(without) - names:
        raise UsageError(f"run {earlier.id[:8]} has no source `{min(unknown)}`")
    given = [_in_place_of(it, earlier) if isinstance(it, Source) else it for it in given]
    new = {it.folder or it.id for it in given if isinstance(it, Source)}
    left_out = {*without, *(it.path for it in earlier.skipped if it.reason == LEFT_OUT)} - new
    kept: Material = [SkippedFile(path=name, reason=LEFT_OUT) for name in sorted(left_out)]
    dropped, read = left_out | new, set[str]()
    for source in (it for it in earlier.sources if dropped.isdisjoint({it.id, it.folder})):
        name, place = source.folder or source.id, _place_of(source)
        fix = f"Say which to read, with --source {name}=PATH, or go on --without {name}."
        if not (place and may_read(place)):
            kept.append(source)
        elif source.sha256 == REDACTED:
            said = f"the source `{source.id}` was redacted, and reading it again would undo that"
            raise UsageError(said, fix, "Give it anew.")
        elif not os.path.lexists(place):
            raise UsageError(f"the source `{name}` is no longer at {place}", fix, "Give it anew.")
        elif twin := _other_copy(source):
            raise UsageError(f"`{source.id}` was read from {source.path}, and {twin} differs", fix)
        elif name not in read:
            read.add(name)
            sources, skipped = read_sources(place, name)
            kept += [it for it in sources if it.id in names or not _is_a_decision(it)] + [*skipped]
    kept += [it for it in earlier.skipped if not is_under(it.path, dropped | read)]
    return [*(it for it in kept if isinstance(it, SkippedFile) or it.id not in dropped), *given]


def namesake(filename: str | None, sources: Sequence[Source]) -> Source | None:
    """An upload has only a file's name, by which it replaces the one source that had it."""
    same = [it for it in sources if it.origin and Path(it.origin).name == filename]
    return same[0] if len(same) == 1 else None


def _in_place_of(given: Source, earlier: Record) -> Source:
    old = None if given.path else namesake(given.origin, earlier.sources)
    return given.model_copy(update={"id": old.id}) if old else given


def _place_of(source: Source) -> Path | None:
    """Its file, or the folder that it was read with."""
    return [path := Path(source.path), *path.parents][source.depth] if source.path else None


def _other_copy(source: Source) -> Path | None:
    """The same file in the clone that the user is now in, if that is not as the first is."""
    if not (source.path and source.in_repository and (root := repository_of(Path.cwd()))):
        return None
    with suppress(OSError):
        return None if filecmp.cmp(twin := root / source.in_repository, source.path) else twin
    return None


def _is_a_decision(source: Source) -> bool:
    """One that was filed in a source's folder since would show the seats the old answer."""
    return bool(
        re.search(r'(?m)^- Run `[0-9a-f]{32}`: |\A\{\s*"format": "concilio-export', source.text)
    )


def revisiting(earlier: Record, start: RunStarted) -> dict[str, Any]:
    """The fields of its start. An echo only tries the flow, and supersedes no real decision."""
    if "noop" not in earlier.models and any("noop" in it.models for it in start.cast.values()):
        return {"revisit": Revisit()}
    changes, before = first_few(list(_changes(earlier, start)), MOST_NAMED), earlier.replaces
    position = step.position if (step := earlier.result) else None
    revisit = Revisit(position=position, changes=tuple(changes), before=tuple(before))
    return {"supersedes": earlier.id, "revisit": revisit, "follows": earlier.follows}


def _changes(earlier: Record, start: RunStarted) -> Iterator[str]:
    old, new = ({it.id: it.text for it in run.sources} for run in (earlier, start))
    cited = [it for it in (earlier.result.citations if earlier.result else ()) if it.found]
    for it in cited:
        if it.source in old and not find_quote(folded(new.get(it.source, "")), it.quote or ""):
            yield f'`{it.source}` no longer says "{it.quote}"'
    inputs = {it.name: it.text for it in start.inputs}
    for noun, before, now in (("input", earlier.inputs, inputs), ("source", old, new)):
        for name in (it for it in before | now if before.get(it) != now.get(it)):
            how = "is new" if name not in before else "changed" if name in now else "is left out"
            yield f"the {noun} `{name}` {how}"
    was, are = (
        phrases.listed(sorted({it for council in run.cast.values() for it in council.models}))
        for run in (earlier, start)
    )
    if was != are:
        yield f"the models were {was}, and are {are}"
    if earlier.rules != start.rules:
        yield f"it was decided by an earlier protocol, that of {earlier.versions['concilio']}"
