"""Splitting the briefs whose sources are too long for a worker."""

from collections.abc import Sequence
from functools import partial

from concilio.ceremony.steps import DelegateConfig
from concilio.ceremony.window import MOST_PARTS
from concilio.engine.visit import Visit
from concilio.journal.values import Assignment
from concilio.text.strings import estimate_tokens
from concilio.threads import in_a_thread


async def split(visit: Visit[DelegateConfig], briefs: Sequence[Assignment]) -> list[Assignment]:
    """The same briefs, with parts in place of each unanswered one that does not fit."""
    reader, workers = visit.reader, [seat.model for seat in visit.step.council.seats]
    answered = {brief.id for brief in visit.step.briefs if brief.reports}
    window, tokens = (
        reader.window(workers, 0),
        {n: estimate_tokens(t) for n, t in visit.sources.items()},
    )

    def too_long(brief: Assignment) -> bool:
        if brief.passages:
            return sum(span.end - span.start for span in brief.passages) > window.part
        if visit.step.reading:  # A server may have refused what seemed to fit.
            return sum(len(visit.sources[name]) for name in brief.sources) > window.part
        return not reader.fits(sum(tokens[name] for name in brief.sources), workers)

    # A plan's questions about the same sources are asked together, so each part is read once.
    groups: dict[object, list[Assignment]] = {}
    for brief in (it for it in briefs if it.id not in answered and too_long(it)):
        apart = visit.config.briefs or brief.passages
        groups.setdefault(brief.id if apart else frozenset(brief.sources), []).append(brief)
    if groups and not visit.step.reading:
        await reader.hold_to(window.context, passages=False)
    replaced: dict[str, list[Assignment]] = {it.id: [] for group in groups.values() for it in group}
    for first, *others in groups.values():
        question, most = (
            "\n".join(it.question for it in (first, *others)),
            MOST_PARTS // len(groups),
        )
        cut = partial(reader.library.parts, set(first.sources), first.passages, window.part)
        replaced[first.id] = [
            Assignment(
                id=f"{first.id}.{number}",
                question=question,
                sources=tuple(dict.fromkeys(span.source for span in spans)),
                shape=first.shape,
                max_words=first.max_words,
                passages=tuple(spans),
            )
            for number, spans in enumerate(await in_a_thread(partial(cut, most or 1, question)), 1)
        ]
    return [part for brief in briefs for part in replaced.get(brief.id, [brief])]
