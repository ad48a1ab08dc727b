"""Transitions as in version 1, but a divided council does not act, and nor does a failed review."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from concilio.ceremony.guards import RESULT_FIELDS, REVIEW_FIELDS, fields_read
from concilio.journal.record import NO_CRITIC, Proposal, Record, Step
from concilio.rules.moves import Ask, Halt, Move, Settle, Take, Unknown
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
    if step.grouping == "alone" and step.seats > 1 and any(it.position for it in step.proposals):
        return "the seats' positions could not be compared"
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
    """A move that rests on a step's result must be the one that most seats' proposals give.

    Positions are no proof of that: a guard may read a field that is not part of them, or the
    drafts may not have been grouped at all.
    """
    move = v1.next_move(record, _holds)
    if not isinstance(move, Take | Ask):
        return move
    for step in _results_read(record):
        if _needs_a_majority(record, step) and not (step.ranking and step.ranking.ground == "veto"):
            own = _facts(step)
            moves = (_move_on(it, step, own, record) for it in step.proposals if not it.copy_of)
            if (seats := sum(it == move for it in moves)) <= step.seats / 2:
                target = move.transition.to
                why = f"the proposals of only {seats} of {step.seats} seats lead to {target}"
                return _for_a_person(record, step, why)
    return move


def _results_read(record: Record) -> list[Step]:
    """The steps whose result a way out of this state reads."""
    ceremony = record.definition
    ways = [way for _, way in ceremony.ways_out(record.state)]
    guards = (ceremony.guards[name] for way in ways for name in way.guards)
    names = dict.fromkeys(
        name
        for when in filter(None, [*(way.when for way in ways), *(it.when for it in guards)])
        for name in v1.names_read(when, "steps", ceremony.steps)
        if fields_read(when, name) & RESULT_FIELDS
    )
    return list(filter(None, map(record.standing, names)))


def _move_on(proposal: Proposal, step: Step, own: dict[str, Any], record: Record) -> Move:
    """Where the run would go if this proposal were the result. `own` is the step's facts."""
    theirs = _facts(step.model_copy(update={"winner": proposal.id, "text": proposal.text}))
    facts = own | {field: theirs[field] for field in RESULT_FIELDS}
    return v1.next_move(
        record, partial(_holds, facts=lambda it: facts if it is step else _facts(it))
    )


def _output(text: str) -> Any:
    with suppress(Unreadable):
        return read_json(text)
    return {}


def _facts(step: Step | None) -> dict[str, Any]:
    facts: dict[str, Any] = v1.facts(step, _output) | {"agreement": step and step.agreement}
    if step and step.status == "COMPLETED":
        stance = step.winning.stance if step.winning else None
        facts["position"] = (stance and stance.choice) or step.position
        facts["open_objections"] += len(step.open_findings)
        # Nothing is compared where all agree, and so nothing depends on an order or a judge.
        facts["robust"] |= step.agreement == "unanimous" and not (
            step.chosen and step.chosen.override
        )
    return facts


def _holds(
    expression: str,
    record: Record,
    approvals: dict[str, str],
    facts: Callable[[Step | None], dict[str, Any]] = _facts,
) -> bool | Settle | Unknown | Halt:
    withheld: dict[str, tuple[set[str], Settle | Unknown | Halt]] = {}
    for name in v1.names_read(expression, "steps", record.definition.steps):
        step = record.standing(name)
        if step and step.status == "COMPLETED" and (why := _withheld(record, step, expression)):
            withheld[name] = why
    if not withheld:
        return v1.evaluate(expression, record, approvals, facts)

    def known(step: Step | None) -> dict[str, Any]:
        hidden = withheld[step.id][0] if step and step.id in withheld else set()
        return {field: value for field, value in facts(step).items() if field not in hidden}

    if not re.search(r"\b(has|in|size)\b", expression):  # Those would take "hidden" for "absent".
        with suppress(v1.GuardError):
            if not v1.evaluate(expression, record, approvals, known):
                return False  # Whatever the hidden fields hold.
    return next(iter(withheld.values()))[1]


def _for_a_person(record: Record, step: Step, why: str) -> Settle | Halt:
    for question in record.questions:
        asked = (question.kind, question.options_of) == ("tie", step.key)
        if asked and (no := question.decision) and question.asked >= (step.ended or no.at):
            return Halt("rejected", f"{no.by.name} chose none: {no.text}")
    return Settle(step, why)


def _review_gap(step: Step) -> str | None:
    """Why the winner's want of open objections proves nothing, where resuming would not help."""
    winner, held = step.winning, step.winning_position
    assert winner
    if any(NO_CRITIC in it for it in winner.skipped) and not step.reviewed:
        return "no other seat could review it"
    if step.grouping != "positions" or not held or step.open_blockers:
        return None
    # A case answers these. A draft that stands in for a lost or a worse case does not.
    raised = (it for name in held.drafts for it in step.proposal(name).unfixed if it.from_a_critic)
    if {it.id for it in raised if it.severity == "blocker"} - {it.id for it in winner.objections}:
        return "a blocker against another draft of its position was never answered"
    return None


def _withheld(
    record: Record, step: Step, expression: str
) -> tuple[set[str], Settle | Unknown | Halt] | None:
    """The fields that this expression may not read yet, and what follows from that."""
    read = fields_read(expression, step.id)
    if read & REVIEW_FIELDS and step.winning and step.winning.unreviewed:
        reason = f"the review of `{step.id}` failed, so its open objections are unknown"
        return set(REVIEW_FIELDS | RESULT_FIELDS), Unknown(reason)
    if read & REVIEW_FIELDS and _needs_a_majority(record, step) and (why := _review_gap(step)):
        return set(REVIEW_FIELDS), _for_a_person(record, step, why)
    if read & RESULT_FIELDS and (why := divided(record, step)):
        return set(RESULT_FIELDS), _for_a_person(record, step, why)
    if "position" in read and step.position is None and "position" in expression:
        return {"position"}, Unknown(f"the result of `{step.id}` states no position")
    return None
