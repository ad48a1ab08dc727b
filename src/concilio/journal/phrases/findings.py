"""A review's findings in words."""

from collections import Counter
from collections.abc import Sequence

from concilio.journal.phrases.amounts import LONGEST_REASON, listed
from concilio.journal.record import (
    UnitedFinding,
)
from concilio.text.strings import count, excerpt, one_line


def finding_line(finding: UnitedFinding) -> str:
    place, seats = f" at {finding.place}" * bool(finding.place), listed(finding.seats)
    said = " Also: ".join(map(one_line, [finding.text, *finding.also]))
    return f"{finding.severity}{place}: {said}{f' ({seats})' * bool(seats)}"


def doubts(finding: UnitedFinding) -> list[str]:
    """What each seat said that took it for refuted."""
    return [f"{it.by}: {one_line(it.reason)}" for it in finding.challenges if it.refuted]


def dropped(finding: UnitedFinding) -> str:
    why = f"Refuted by {' And by '.join(doubts(finding))}"
    if finding.status == "unfounded":
        quote = excerpt(finding.quote or "", LONGEST_REASON)
        why = f'Its quotation is not there: "{quote}"' if quote else "It quotes nothing."
    return f"Dropped, {finding_line(finding)}. {why}"


def tally(findings: Sequence[UnitedFinding]) -> str:
    """Such as "3 findings (1 blocker, 2 minor); 1 dropped"."""
    standing = Counter(it.severity for it in findings if it.status == "open")
    kinds = ", ".join(
        count(n, it) if it == "blocker" else f"{n} {it}" for it, n in standing.items()
    )
    said = f"{count(standing.total(), 'finding')} ({kinds})" if standing else "no findings"
    return f"{said}; {gone:,} dropped" if (gone := len(findings) - standing.total()) else said
