"""What a follow-up and a revisit take from an earlier run."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from concilio.ceremony.model import Ceremony
from concilio.errors import Conflict, UsageError
from concilio.journal import phrases
from concilio.journal.events import RunStarted
from concilio.journal.record import Record
from concilio.journal.summary import EARLIER
from concilio.journal.values import Revisit, SkippedFile, Source
from concilio.sources.files import read_sources
from concilio.text.quotes import find_quote, folded

type Material = list[Source | SkippedFile]
MOST_NAMED = 10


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


def check_revisit(earlier: Record) -> None:
    run = earlier.id[:8]
    if later := earlier.superseded_by:
        raise Conflict(f"run {run} is superseded by {later[:8]}", "Revisit that one.")
    if earlier.rejudges or any(step.seats_then for step in earlier.steps):
        raise Conflict(f"run {run} only judged other runs' proposals", "Revisit the first.")
    if earlier.status not in ("completed", "rejected"):
        raise Conflict(f"run {run} is {earlier.status}, with no decision to revisit", "Resume it.")


def carried(
    earlier: Record,
    given: Sequence[Source | SkippedFile],
    without: Collection[str] = (),
    may_read: Callable[[Path], bool] = lambda _: False,
) -> Material:
    """Its sources, and then those that are given, which replace any of the same id.

    Those from a file or a folder that `may_read` allows are read again. The rest are as stored.
    """
    names = {name for it in earlier.sources for name in (it.id, it.folder)}
    if unknown := set(without) - names:
        raise UsageError(f"run {earlier.id[:8]} has no source `{min(unknown)}`")
    own = (it for it in given if isinstance(it, Source))
    dropped = {*without, *(it.folder or it.id for it in own)}
    kept: Material = []
    read = set[str]()
    for source in earlier.sources:
        name = source.folder or source.id
        path = source.path and Path(source.path).joinpath(*[".."] * source.depth)
        place = Path(os.path.normpath(path)) if path else None
        if name in dropped or name in read:
            continue
        if not (place and may_read(place)):
            kept.append(source)
        elif not os.path.lexists(place):
            fix = f"Give its new place with --source {name}=PATH, or go on --without {name}."
            raise UsageError(f"the source `{name}` is no longer at {place}", fix, "Give it anew.")
        else:
            read.add(name)
            kept += [it for part in read_sources(place, name) for it in part]
    return [*(it for it in kept if isinstance(it, SkippedFile) or it.id not in dropped), *given]


def revisit_of(earlier: Record, start: RunStarted) -> Revisit:
    changes = list(_changes(earlier, start))
    changes[MOST_NAMED:] = [f"{len(changes) - MOST_NAMED:,} more"] * (len(changes) > MOST_NAMED)
    return Revisit(
        position=step.position if (step := earlier.result) else None, changes=tuple(changes)
    )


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
