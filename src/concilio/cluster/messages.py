"""What the bus is told of a run. It is read from the journal, so it is the same at every try."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from concilio.journal import events as e
from concilio.journal.record import Record, Step
from concilio.journal.recorder import Recorder, moment
from concilio.text.strings import excerpt

STOPS = {
    "waiting": "ceremony.waiting",
    "completed": "ceremony.completed",
    # Whoever waits for a run's end must hear of every end. `status` tells these apart.
    **dict.fromkeys(("failed", "rejected", "cancelled"), "ceremony.failed"),
}
KINDS = ("ceremony.started", *dict.fromkeys(STOPS.values()), "deliberation.completed")
LONGEST_NAME = 200
Fields = dict[str, Any]


@dataclass(frozen=True)
class Message:
    kind: str
    body: Fields


def messages(events: Sequence[e.Event], after: int = 0) -> Iterator[Message]:
    """The bus messages for a run's events, in order, skipping the first `after` events."""
    start = events[0]
    assert isinstance(start, e.RunStarted)
    recorder = Recorder(start)
    for number, event in enumerate(events, 1):
        if number > 1:
            recorder.apply(event)
        if number > after and (news := _news(recorder, event)):
            kind, fields = news
            envelope = {
                "event_id": f"{start.id}:{number}",
                "emitted_at": moment(event.at),
                "source": "concilio",
                "run_id": start.id,
                "correlation_id": (start.correlation_id or start.id)[:LONGEST_NAME],
                "causation_id": start.causation_id and start.causation_id[:LONGEST_NAME],
                "ceremony": excerpt(recorder.record.ceremony, LONGEST_NAME),
            }
            yield Message(kind, envelope | fields)


def _news(recorder: Recorder, event: e.Event) -> tuple[str, Fields] | None:
    match event:
        case e.RunStarted():
            return "ceremony.started", {}
        case e.RunStopped(status=status) if status in STOPS:
            return STOPS[status], _stopped(recorder.record)
        case e.StepEnded(key=key) if recorder.steps[key].kind == "deliberate":
            return "deliberation.completed", _deliberated(recorder.steps[key])
    return None


def _stopped(record: Record) -> Fields:
    """No reason is given: it may quote a model or a person, and a message cannot be redacted."""
    fields: Fields = {
        "status": record.status,
        "state": record.state,
        "calls": record.usage.calls,
        "cost": record.usage.cost,
        "duration_ms": _milliseconds(record.started, record.ended),
    }
    if record.status == "waiting":
        fields["waiting_for"] = [{"kind": q.kind, "subject": q.subject} for q in record.waiting_for]
    if record.status == "completed":
        fields["outcome"] = record.result.outcome if record.result else None
    return fields


def _deliberated(step: Step) -> Fields:
    return {
        "step": step.id,
        "visit": step.visit,
        "specialty": excerpt(step.specialty, LONGEST_NAME),
        "outcome": step.outcome,
        "winner_proposal_id": step.winner,
        "winner_score": step.winning.score if step.winning else None,
        "num_candidates": len(step.proposals),
        "duration_ms": _milliseconds(step.started, step.ended),
    }


def _milliseconds(started: datetime, ended: datetime | None) -> int:
    return max(0, round(((ended or started) - started).total_seconds() * 1000))
