"""Folds into the record what a step read of its sources, looked up and cited."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable

from concilio.journal import events as e
from concilio.journal import record as r
from concilio.journal.values import Span


def excerpted(step: r.Step, event: e.Excerpted) -> None:
    earlier = step.reading.passages if step.reading else []
    step.reading = r.Reading(
        context=event.context,
        passages=list(dict.fromkeys([*earlier, *event.passages])),
        opening=event.passages,
        number=step.reading.number + 1 if step.reading else 1,
    )


def look_up_started(step: r.Step, event: e.LookUpStarted) -> None:
    insort(step.lookups, r.Lookup(**vars(event)), key=lambda it: it.key)


def looked_up(step: r.Step, event: e.LookedUp) -> None:
    lookup = next(it for it in step.lookups if it.key == event.key)
    lookup.passages, lookup.result, lookup.failed = list(event.passages), event.result, event.failed


def sum_up(record: r.Record, step: r.Step) -> None:
    """How much of its sources reached any seat, and which did not at all."""
    if not (reading := step.reading):
        return
    sees = record.definition.step(step.id).config.sees_source
    sizes = {source.id: len(source.text) for source in record.sources if sees(source.id)}
    answered = [brief for brief in step.briefs if brief.reports]
    spans = reading.passages + [span for lookup in step.lookups for span in lookup.passages]
    spans += [span for brief in answered for span in brief.passages or ()]
    spans += [span for listing in step.listings for span in listing.passages]
    read = _covered(spans) | {n: sizes[n] for b in answered if not b.passages for n in b.sources}
    reading.share = round(min(sum(read.values()) / (sum(sizes.values()) or 1), 1), 4)
    reading.unread = [name for name in sizes if name not in read]


def _covered(spans: Iterable[Span]) -> dict[str, int]:
    read, reached = defaultdict[str, int](int), defaultdict[str, int](int)
    for span in sorted(spans, key=lambda it: it.start):
        read[span.source] += max(span.end - max(span.start, reached[span.source]), 0)
        reached[span.source] = max(span.end, reached[span.source])
    return read
