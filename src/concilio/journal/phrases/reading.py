"""What was read, looked up and cited, and what was not read."""

from collections.abc import Iterable

from concilio.journal.phrases.amounts import LONGEST_REASON, listed
from concilio.journal.record import (
    Lookup,
    Step,
    fault_in,
)
from concilio.journal.values import Citation, Source
from concilio.text.strings import excerpt, first_few

MOST_PLACES = 5


def unread(sources: Iterable[Source]) -> list[str]:
    """What the files hold that no seat can see."""
    said = [
        f"Not read in {it.origin or it.id}: {'; '.join(it.unread)}." for it in sources if it.unread
    ]
    more = f"Parts of {len(said) - MOST_PLACES:,} more files were not read; see the record."
    return said[:MOST_PLACES] + [more] * (len(said) > MOST_PLACES)


def partly_read(step: Step) -> str | None:
    if not (reading := step.reading) or reading.share is None or reading.share > 0.995:
        return None
    if step.listings:  # Its subject is read whole, and the rest is only there to be searched.
        return None
    nothing = f", and nothing of {listed(first_few(reading.unread, 3))}" if reading.unread else ""
    share = f"{reading.share:.0%}" if reading.share >= 0.01 else "under 1%"
    return f"The sources did not fit: `{step.id}` read {share} of them{nothing}."


def cited(citation: Citation) -> str:
    if not citation.found:
        return f"Not found: {fault_in(citation)}"
    return f'{citation.place}: "{excerpt(citation.quote or "", LONGEST_REASON)}"'


def looked_up(lookup: Lookup) -> str:
    verb = {"search": "searched for", "read": "read", "tool": "called"}[lookup.kind]
    places = [", ".join(filter(None, (it.source, it.place))) for it in lookup.passages]
    got = excerpt(lookup.result or "", LONGEST_REASON) if lookup.failed else lookup.id
    got = got or "; ".join(places) or "nothing new"
    return f"{lookup.by} {verb} {excerpt(lookup.request, 200)}: {got}"
