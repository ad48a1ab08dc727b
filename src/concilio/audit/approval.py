"""What a person needs to know, besides the question itself, before they answer it."""

import re
from dataclasses import dataclass
from datetime import datetime

from concilio.audit.changes import Piece, changes
from concilio.ceremony.choice import choice_form
from concilio.ceremony.guards import handled_failures
from concilio.journal.record import Decision, Question, Record, Step
from concilio.journal.values import Person
from concilio.rules.moves import Ask, Halt, Take
from concilio.rules.versions import rules_of
from concilio.text.strings import count


@dataclass(frozen=True)
class SentBack:
    """The rejections that the work at a gate has had, and what has changed since the last."""

    rejections: list[Decision]
    changed: dict[str, list[Piece]]
    """By step."""


@dataclass(frozen=True)
class Rejecting:
    """What saying no would do."""

    label: str
    effect: str


@dataclass(frozen=True)
class PositionAsked:
    """How a person's proposal is to state its position: as one of `options`, or else in a line."""

    options: tuple[str, ...]


def request(record: Record) -> list[tuple[str, str]]:
    """What the run was asked, as names and texts.

    Where several steps work on inputs, their tasks are the ceremony's and no part of it.
    """
    tasks = {f"task of {it.id}": it.config.task for it in record.definition.steps if it.config.task}
    if len(tasks) == 1:
        return [*(("task", it) for it in tasks.values()), *record.inputs.items()]
    return list((record.inputs or tasks).items())


def sent_back(record: Record, question: Question) -> SentBack | None:
    if question.kind != "approval":
        return None
    results = _results(record, question.asked)
    now = {name: text for name, text in results.items() if text in question.shown}
    earlier = [
        (decision, then)
        for it, decision in _open_rejections(record, question)
        for then in [_results(record, it.asked)]
        if now.keys() & then.keys()  # Otherwise it was about other work.
    ]
    if not earlier:
        return None
    then = earlier[-1][1]
    changed = {n: changes(then[n], text) for n, text in now.items() if then.get(n, text) != text}
    return SentBack([decision for decision, _ in earlier], changed)


def _open_rejections(record: Record, before: Question) -> list[tuple[Question, Decision]]:
    """Oldest first. A gate that approves has settled its own earlier rejections."""
    rejections: list[tuple[Question, Decision]] = []
    for it in record.questions:
        if it.kind == "approval" and it.asked <= before.asked and it.decision:
            gate = it.state, it.subject
            if it.decision.approved:
                rejections = [(q, no) for q, no in rejections if (q.state, q.subject) != gate]
            else:
                rejections.append((it, it.decision))
    return rejections


def _results(record: Record, at: datetime) -> dict[str, str]:
    """Each step's latest result at that moment."""
    return {it.id: it.text for it in record.steps if it.text and it.ended and it.ended <= at}


def parts_shown(record: Record, question: Question) -> list[str]:
    """The text that is shown, cut around each result, so that none can lay out what follows it."""
    texts = {it.text for step in record.steps for it in step.proposals}
    texts |= {step.text for step in record.steps if step.text}
    found = sorted((it for it in texts if it and it in question.shown), key=len, reverse=True)
    if not found:
        return [question.shown]
    alone = rf"(?m)^({'|'.join(map(re.escape, found))})$"
    return [part for part in re.split(alone, question.shown) if part.strip()]


def rejecting(record: Record, question: Question) -> Rejecting:
    match question.kind:
        case "seat":
            return Rejecting("Make no proposal", "The step goes on without this seat, if it can.")
        case "execution":
            return Rejecting("It did not act", _if_it_fails(record, question.subject))
        case "approval" if not question.repeats:
            return _at_a_gate(record, question)
        case _ if question.repeats or question.key.startswith("/"):
            return Rejecting("Reject and end the run", "The run ends with no decision.")
        case "tie" | "confirmation":
            effect = _if_it_fails(record, question.key.step)
            return Rejecting("Choose none" if question.kind == "tie" else "Withhold it", effect)
    raise AssertionError(question.kind)


def _if_it_fails(record: Record, step: str) -> str:
    ceremony = record.definition
    ways = [way for _, way in ceremony.ways_out(record.state)]
    handled = any(step in handled_failures(ceremony, way) for way in ways)
    return f"`{step}` fails, and " + ("the ceremony goes on." if handled else "the run stops.")


def _at_a_gate(record: Record, question: Question) -> Rejecting:
    """Asks the run's own rules, on a copy in which the person has said no."""
    no = Decision(by=Person(name=""), at=question.asked, approved=False, text="", choice=None)
    asked = [
        it.model_copy(update={"decision": no}) if it is question else it for it in record.questions
    ]
    trial, ceremony = record.model_copy(update={"questions": asked}), record.definition
    while isinstance(move := rules_of(record).next_move(trial), Take):
        state = ceremony.state(move.transition.to)
        visit = trial.visits.get(state.id, 0) + 1
        if state.terminal:
            return Rejecting("Reject and end the run", f"The run ends in {state.id}.")
        if ceremony.steps_in(state.id):
            if visit == 1:
                return Rejecting("Reject and go on", f"The run goes on to {state.id}.")
            left = state.max_visits - visit
            then = f"and can do so {count(left, 'more time')}" if left else "for the last time"
            return Rejecting("Reject and send back", f"The run goes back to {state.id}, {then}.")
        visits = trial.visits | {state.id: visit}
        trial = trial.model_copy(update={"state": state.id, "visits": visits})
    if isinstance(move, Halt):
        why = move.reason.partition("\n")[0]
        effect = (
            f"The run fails: {why}." if move.status == "failed" else "The run ends as rejected."
        )
        return Rejecting("Reject and end the run", effect)
    then = f"for `{move.guard}`" if isinstance(move, Ask) else "for another answer"
    return Rejecting("Reject and pass it on", f"The run then waits {then}.")


def position_asked(record: Record, question: Question) -> PositionAsked | None:
    """None where the proposal need not state a position apart from its text."""
    if question.kind != "seat" or not rules_of(record).group:
        return None
    config = record.definition.deliberation(step := question.key.step)
    form = choice_form(record.definition, step)
    stated = config.positions and not config.output_contract and (form.options or form.line)
    return PositionAsked(form.options) if stated else None


def blinded(record: Record, reader: Person) -> Record:
    """The record without the drafts of each step that still needs a person's own proposal.

    A draft that is written after reading the others is no independent evidence. Someone who has
    already answered for a step sees all of it.
    """
    answered = {
        it.key.place
        for it in record.questions
        if it.kind == "seat" and it.decision and it.decision.by.name == reader.name
    }
    if not (steps := record.awaiting_a_draft - answered):
        return record

    def bare(step: Step) -> Step:
        drawn_from_drafts = ("proposals", "positions", "pairings", "comparisons", "baselines")
        return step.model_copy(update={name: [] for name in (*drawn_from_drafts, "lookups")})

    def unread(it: Question) -> Question:
        if not (it.kind == "seat" and it.key.place in steps and it.decision):
            return it
        blank = it.decision.model_copy(update={"text": ""})
        return it.model_copy(update={"decision": blank, "shown": ""})

    return record.model_copy(
        update={
            "questions": list(map(unread, record.questions)),
            "steps": [bare(step) if step.key in steps else step for step in record.steps],
            "calls": [call for call in record.calls if call.key.place not in steps],
        }
    )
