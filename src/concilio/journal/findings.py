"""Folds into the record what the seats of a `unite` step found, and what became of it."""

from collections.abc import Iterator, Sequence
from typing import get_args

from concilio.ceremony.steps import UniteConfig
from concilio.journal import events as e
from concilio.journal import record as r
from concilio.journal.values import WITHHELD, Remark, Severity

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The worst first."""


def listed(step: r.Step, event: e.Listed) -> None:
    listing = r.Listing(event.key, event.seat, event.passages, event.remarks)
    step.listings = tuple(sorted([*step.listings, listing], key=lambda it: it.key))


def remarks_of(step: r.Step) -> list[tuple[str, Remark]]:
    """Each with its seat's id."""
    return [(it.seat, remark) for it in step.listings for remark in it.remarks]


def united(record: r.Record, step: r.Step, event: e.United) -> None:
    remarks = remarks_of(step)
    found = [_finding(step, [remarks[number] for number in group]) for group in event.groups]
    # Ids must outlast a redaction, so this order rests on no text.
    step.findings = sorted(
        [*found, *_unread(record, step)], key=lambda it: SEVERITIES.index(it.severity)
    )
    for number, finding in enumerate(step.findings, 1):
        finding.id = f"f{number}"
    step.gaps = [it for it in step.gaps if it.key.phase != "find"]  # Smaller parts made them up.


def challenged(step: r.Step, event: e.Challenged) -> None:
    step.findings[int(event.finding[1:]) - 1].challenges.append(r.Challenge(**vars(event)))


def _finding(step: r.Step, raised: Sequence[tuple[str, Remark]]) -> r.UnitedFinding:
    first, *others = sorted((it for _, it in raised), key=lambda it: SEVERITIES.index(it.severity))
    seats = sorted({seat for seat, _ in raised}, key=r.seat_order)
    return r.UnitedFinding(
        **vars(first) | (vars(first.spot) if first.spot else {}),
        also=list(dict.fromkeys(it.text for it in others if it.text != first.text)),
        seats=[step.seat_of(seat).name for seat in seats],
        within=(first.spot.source, first.spot.start) if first.spot else None,
    )


def _unread(record: r.Record, step: r.Step) -> Iterator[r.UnitedFinding]:
    config = record.definition.step(step.id).config
    assert isinstance(config, UniteConfig)
    missed = [
        *((it.id, it.origin or it.id, note) for it in record.sources for note in it.unread),
        *((it.path, it.path, f"all of it ({it.reason})") for it in record.skipped),
    ]
    for name, file, note in missed if config.subject else ():
        if config.examines(name):
            severity: Severity = "blocker" if note.startswith(WITHHELD) else "major"
            yield r.UnitedFinding(
                severity=severity, text=f"Not read: {note}.", file=file, place=file
            )
