"""What people did to a run, and the commands by which they answer it."""

import shlex
from datetime import datetime
from typing import Any, NamedTuple

from concilio.journal.phrases.amounts import listed, money
from concilio.journal.record import (
    Question,
    Record,
)
from concilio.text.strings import count


class Act(NamedTuple):
    """Something that a person did to a run, other than answer it."""

    at: datetime
    by: str
    what: str


def acts(record: Record) -> list[Act]:
    """Who resumed, adopted or cancelled the run, or left a seat empty, oldest first."""
    found = [Act(it.at, it.by.name, "adopted the run") for it in record.adoptions]
    found += declined(record)
    for it in record.resumptions:
        changes = listed([_setting(name, value) for name, value in it.changed.items()])
        if it.by or changes:
            what = f"resumed the run{f', with {changes}' if changes else ''}"
            found.append(Act(it.at, it.by.name if it.by else "Someone", what))
    for stop in (stop for stop in record.stops if stop.status == "cancelled"):
        what = f"cancelled the run{f': {stop.reason}' if stop.reason else ''}"
        found.append(Act(stop.at, stop.by.name if stop.by else "Someone", what))
    return sorted(found)


def declined(record: Record, place: str | None = None) -> list[Act]:
    """The seats for which a person made no proposal: in one visit to a step, or in all."""
    return [
        Act(no.at, no.by.name, f"made no proposal for the seat {record.seat_asked(it)}: {no.text}")
        for it in record.questions
        if it.kind == "seat" and (no := it.decision) and not no.approved
        if place in (None, it.key.place)
    ]


def _setting(name: str, value: Any) -> str:
    match name:
        case "budget":
            return f"a budget of {money(value)}"
        case "max_calls":
            return f"a limit of {count(value, 'call')}"
        case "step_timeout":
            return f"a limit of {value:g} s on each step" if value else "no limit on a step's time"
        case "fast":
            return f"the {'fast' if value else 'full'} protocol"
    return f"{name} {', '.join(value) if isinstance(value, list) else value}"


def commands_for(record: Record, question: Question) -> list[tuple[str, str]]:
    """The commands that answer a question, each with a label."""
    which = f" --for {shlex.quote(question.subject)}" if len(record.waiting_for) > 1 else ""
    role = guard.role if (guard := record.guard_of(question)) else None
    run = f"{record.id[:8]}{which}{f' --role {shlex.quote(role)}' if role else ''}"
    if question.kind == "seat":
        return [("Answer", f"concilio answer {run} --text TEXT")]
    choose = f" --choose {'|'.join(question.options)}" if question.kind == "tie" else ""
    return [
        ("Approve", f"concilio approve {run}{choose} --reason TEXT"),
        ("Reject", f"concilio reject {run} --reason TEXT"),
    ]
