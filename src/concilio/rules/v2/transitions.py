"""Transitions as in version 1, but a divided council does not act, and nor does a failed review."""

import re
from contextlib import suppress
from typing import Any

from concilio.ceremony.guards import RESULT_FIELDS, REVIEW_FIELDS, fields_read
from concilio.journal.record import Proposal, Record, Step
from concilio.rules.moves import Halt, Move, Settle, Unknown
from concilio.rules.v1 import transitions as v1
from concilio.text.json_values import Unreadable, read_json


def divided(record: Record, step: Step) -> str | None:
    """Why a person must settle this step's result before a guard or an executor may take it."""
    ranking, held = step.ranking, step.winning_position
    if not (ranking and held and _needs_a_majority(record, step)):
        return None
    holding = sum(len(position.seats) for position in step.positions)
    all_took_one = step.grouping == "positions" and holding == step.seats
    if record.definition.deliberation(step.id).veto and not all_took_one:
        return "a seat that could have vetoed it took no position"
    if ranking.is_level:
        return "it is a tie"
    if step.agreement and held.veto is None and len(held.seats) <= step.seats / 2:
        return f"it is held by {len(held.seats)} of {step.seats} seats"
    return None


def _needs_a_majority(record: Record, step: Step) -> bool:
    if step.settled or not (step.winning and step.grouping):
        return False
    return record.definition.deliberation(step.id).on_tie != "pick"


def unfit_to_execute(record: Record, step: Step) -> str | None:
    """A veto wins even if its text is not valid, but no executor gets such a text unasked."""
    invalid = step.winning and not step.winning.valid and not step.settled
    return divided(record, step) or ("it failed validation" if invalid else None)


def next_move(record: Record) -> Move:
    return v1.next_move(record, _holds)


def _output(text: str) -> Any:
    with suppress(Unreadable):
        return read_json(text)
    return {}


def _facts(step: Step | None) -> dict[str, Any]:
    facts: dict[str, Any] = v1.facts(step, _output) | {"agreement": step and step.agreement}
    if step and step.status == "COMPLETED":
        facts["position"] = step.position
        # Nothing is compared where all agree, and so nothing depends on an order or a judge.
        facts["robust"] |= step.agreement == "unanimous" and not (
            step.chosen and step.chosen.override
        )
    return facts


def _holds(
    expression: str, record: Record, approvals: dict[str, str]
) -> bool | Settle | Unknown | Halt:
    withheld: dict[str, tuple[set[str], Settle | Unknown | Halt]] = {}
    for name in v1.names_read(expression, "steps", record.definition.steps):
        step = record.standing(name)
        if step and step.status == "COMPLETED" and (why := _withheld(record, step, expression)):
            withheld[name] = why
    if not withheld:
        return v1.evaluate(expression, record, approvals, _facts) and _for_most_seats(
            expression, record, approvals
        )

    def known(step: Step | None) -> dict[str, Any]:
        hidden = withheld[step.id][0] if step and step.id in withheld else set()
        return {field: value for field, value in _facts(step).items() if field not in hidden}

    if not re.search(r"\b(has|in|size)\b", expression):  # Those would take "hidden" for "absent".
        with suppress(v1.GuardError):
            if not v1.evaluate(expression, record, approvals, known):
                return False  # Whatever the hidden fields hold.
    return next(iter(withheld.values()))[1]


def _for_most_seats(
    expression: str, record: Record, approvals: dict[str, str]
) -> bool | Settle | Halt:
    """An expression that holds for a step's result must also hold for most seats' own proposals.

    Positions are no proof of that: the guard may read a field that is not part of them, or the
    drafts may not have been grouped at all.
    """
    for name in v1.names_read(expression, "steps", record.definition.steps):
        step = record.standing(name)
        if not (step and fields_read(expression, name) & RESULT_FIELDS):
            continue
        if not _needs_a_majority(record, step) or (step.ranking and step.ranking.ground == "veto"):
            continue
        own = (it for it in step.proposals if not it.copy_of)
        seats = sum(_holds_for(it, step, expression, record, approvals) for it in own)
        if seats <= step.seats / 2:
            why = f"`{expression}` holds for the proposals of only {seats} of {step.seats} seats"
            return _for_a_person(record, step, why)
    return True


def _holds_for(
    proposal: Proposal, step: Step, expression: str, record: Record, approvals: dict[str, str]
) -> bool:
    theirs = _facts(step.model_copy(update={"winner": proposal.id, "text": proposal.text}))
    facts = _facts(step) | {field: theirs[field] for field in RESULT_FIELDS}
    with suppress(v1.GuardError):
        return v1.evaluate(
            expression, record, approvals, lambda it: facts if it is step else _facts(it)
        )
    return False


def _for_a_person(record: Record, step: Step, why: str) -> Settle | Halt:
    for question in record.questions:
        asked = (question.kind, question.options_of) == ("tie", step.key)
        if asked and (no := question.decision) and question.asked >= (step.ended or no.at):
            return Halt("rejected", f"{no.by.name} chose none: {no.text}")
    return Settle(step, why)


def _withheld(
    record: Record, step: Step, expression: str
) -> tuple[set[str], Settle | Unknown | Halt] | None:
    """The fields that this expression may not read yet, and what follows from that."""
    read = fields_read(expression, step.id)
    if read & REVIEW_FIELDS and step.winning and step.winning.unreviewed:
        reason = f"the review of `{step.id}` failed, so its open objections are unknown"
        return set(REVIEW_FIELDS | RESULT_FIELDS), Unknown(reason)
    if read & RESULT_FIELDS and (why := divided(record, step)):
        return set(RESULT_FIELDS), _for_a_person(record, step, why)
    if "position" in read and step.position is None and "position" in expression:
        return {"position"}, Unknown(f"the result of `{step.id}` states no position")
    return None
