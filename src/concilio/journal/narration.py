"""A run's events in a line each, for whoever follows it."""

from concilio.journal import events as e
from concilio.journal import phrases
from concilio.journal.phrases import step_name
from concilio.journal.record import Record, Step, seat_order
from concilio.text.strings import count, excerpt

MOST_POSITIONS = 8


def told(record: Record, event: e.Event) -> str | None:
    """None for an event that is not worth a line."""
    if isinstance(event, e.RunStarted | e.RunResumed):
        began = "started" if isinstance(event, e.RunStarted) else "resumed"
        return f"{record.ceremony}: run {record.id} {began}"
    if isinstance(event, e.CallEnded) and event.failure and event.failure.kind != "abandoned":
        return f"{event.key.lstrip('/')}: {event.failure.kind}: {event.failure.cause}"
    if not isinstance(event, e.Keyed) or isinstance(event, e.CallStarted | e.CallEnded):
        return None
    step = next((step for step in reversed(record.steps) if step.key == event.key.place), None)
    said = step and _in_step(step, event)
    return f"{step_name(step)}: {said}" if step and said else None


def _in_step(step: Step, event: e.Keyed) -> str | None:
    match event:
        case e.StepStarted():
            return "started"
        case e.StepReopened():
            return "trying again"
        case e.Proposed(proposal=name):
            did = {"draft": "drafted", "revise": "revised", "repair": "repaired"}
            return f"{step.proposal(name).author} {did[event.key.phase]}"
        case e.Objected(proposal=name):
            critic = step.council.seats[seat_order(event.critic) - 1].name
            raised = count(len(event.objections), "objection")
            return f"{critic} raised {raised} to {step.proposal(name).author}"
        case e.Grouped(grouping="positions", groups=groups):
            held = (f"{excerpt(it.text, 60)} ({len(it.seats)})" for it in groups[:MOST_POSITIONS])
            return f"{count(len(groups), 'position')}: {'; '.join(held)}"
        case e.Confirmed(proposal=name):
            return f"{event.by} checked the revision by {step.proposal(name).author}"
        case e.Restored(proposal=name):
            return f"the revision by {step.proposal(name).author} was undone"
        case e.Validated(proposal=name) if not event.passed:
            author = step.proposal(name).author
            return f"{author} failed {event.validator}: {excerpt(event.reason, 200)}"
        case e.Reported(brief=name, reasons=reasons):
            return f"{name} rejected: {'; '.join(reasons)}" if reasons else f"{name} accepted"
        case e.Listed(seat=seat, remarks=remarks):
            return f"{step.seat_of(seat).name} listed {count(len(remarks), 'finding')}"
        case e.Challenged():
            return f"{event.by} {'refuted' if event.refuted else 'upheld'} {event.finding}"
        case e.Excerpted(context=context) if step.kind != "unite":
            return f"the sources do not fit {context:,} tokens, so they are read in passages"
        case e.LookedUp():
            return phrases.looked_up(next(it for it in step.lookups if it.key == event.key))
        case e.GaveUp(failure=failure) if failure.kind == "context":
            return f"the prompt of {event.who} is too long for {event.model}"
        case e.GaveUp():
            return f"gave up on {event.who} ({event.model})"
        case e.StepEnded():
            return f"{event.outcome}: {phrases.firmness(step)} · {phrases.spending(step.usage)}"
    return None
