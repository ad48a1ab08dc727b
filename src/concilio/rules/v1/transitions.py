"""Where a run goes once a state's steps are over. Guards read typed fields, never prose."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from concilio.ceremony.guards import compile_guard, handled_failures
from concilio.ceremony.model import State, Transition
from concilio.ceremony.model import Step as Declared
from concilio.journal.record import Record, Step
from concilio.rules.moves import Ask, Halt, Move, Settle, Take, Unknown
from concilio.rules.v1.output import output_of
from concilio.text.strings import excerpt


class GuardError(Exception):
    """An expression gave no answer, which must not pass for "no"."""


Holds = Callable[[str, Record, dict[str, str]], bool | Settle | Unknown | Halt]
"""Evaluates an expression, given each gate's decision."""


def next_move(record: Record, holds: Holds | None = None) -> Move:
    """The first open transition; else the first that only a person holds shut; else a stop.

    Later rules pass their own `holds`, which may withhold its answer. This one never does.
    """
    ceremony = record.definition
    failed = record.failed_steps
    approvals = _approvals(record)
    waits, shut, unknown = [], [], None
    for index, way in ceremony.ways_out(record.state):
        if not {step.id for step in failed} <= handled_failures(ceremony, way):
            continue
        try:
            values = dict(_conditions(record, way, approvals, holds or evaluate))
        except GuardError as error:
            return Halt("failed", f"{way.source} → {way.to}: {error}")
        gates = {name: approvals[name] for name in way.guards if ceremony.guards[name].human}
        if all(values.values()) and "rejected" not in gates.values():
            withheld = [value for value in values.values() if not isinstance(value, bool)]
            # A way that might have been open must not be passed over for a later one, unasked.
            if unknown := next((it for it in withheld if isinstance(it, Unknown)), unknown):
                if withheld or not gates:
                    continue
            elif withheld:
                assert not isinstance(withheld[0], Unknown)
                return withheld[0]
            most = ceremony.state(way.to).max_visits
            room = record.visits.get(way.to, 0) < most
            if "none" not in gates.values():
                return Take(index, way) if room else Halt("failed", _too_many_visits(way, most))
            if room:
                waits.append(Ask(next(name for name in gates if gates[name] == "none"), way))
            else:
                values[f"visits.{way.to} < {most}"] = False
        known = {name: it if isinstance(it, bool) else "unknown" for name, it in values.items()}
        shown = [f"`{name}` is {str(value).lower()}" for name, value in (known | gates).items()]
        shut.append(f"  to {way.to}: {', '.join(shown)}")
    if waits:
        return waits[0]
    if rejection := _rejection(record):
        return Halt("rejected", rejection)
    if failed:
        return Halt("failed", "\n".join(f"step `{step.id}`: {step.reason}" for step in failed))
    if unknown:
        return Halt("failed", unknown.reason)
    return Halt("failed", "\n".join([f"no transition out of {record.state} is open", *shut]))


def _too_many_visits(way: Transition, most: int) -> str:
    return (
        f"{way.source} leads to {way.to} again, which has had its {most} visits\n"
        f"  Raise its `max_visits`, or add `visits.{way.to} < {most}` to the transition's `when` "
        "so that it moves on. Then start a new run: this one keeps the ceremony that it had."
    )


def _rejection(record: Record) -> str | None:
    here = (record.state, record.visits[record.state], "approval")
    for question in record.questions:
        decision = question.decision
        rejected = decision is not None and not decision.approved
        if decision and rejected and (question.state, question.visit, question.kind) == here:
            return f"{decision.by.name} rejected `{question.subject}`: {decision.text}"
    return None


def _approvals(record: Record) -> dict[str, str]:
    """Each gate's latest decision. One that guards this state counts only if made on this visit."""
    ceremony, here = record.definition, (record.state, record.visits[record.state])
    ahead = {name for _, way in ceremony.ways_out(record.state) for name in way.guards}
    approvals = {name: "none" for name, guard in ceremony.guards.items() if guard.human}
    for question in record.questions:
        stale = question.subject in ahead and (question.state, question.visit) != here
        if question.kind == "approval" and question.decision and not stale:
            approvals[question.subject] = "approved" if question.decision.approved else "rejected"
    return approvals


def _conditions(
    record: Record, way: Transition, approvals: dict[str, str], holds: Holds
) -> Iterator[tuple[str, bool | Settle | Unknown | Halt]]:
    ceremony = record.definition

    def status(name: str) -> str:
        return step.status if (step := record.standing(name)) else "PENDING"

    for name in way.guards:
        guard = ceremony.guards[name]
        if wanted := guard.step_status:
            yield f"{name}: {guard.check}", status(wanted[0]) == wanted[1]
        elif guard.check == "all_steps_completed":
            yield name, all(status(step.id) == "COMPLETED" for step in ceremony.steps)
        if guard.when:
            yield f"{name}: {guard.when}", holds(guard.when, record, approvals)
    if way.when:
        yield way.when, holds(way.when, record, approvals)


def names_read(expression: str, root: str, declared: Iterable[Declared | State]) -> list[str]:
    """The entries of a map that an expression can read: those it names, unless it takes all."""
    uses = re.findall(rf"\b{root}\b(?:\.(\w+)\b(?!\s*\()|\['([\w .-]+)'\])?", expression)
    named = {field or key for field, key in uses}
    return [entry.id for entry in declared if "" in named or entry.id in named] if named else []


def evaluate(
    expression: str,
    record: Record,
    approvals: dict[str, str],
    facts_of: Callable[[Step | None], dict[str, Any]] | None = None,
) -> bool:
    steps = names_read(expression, "steps", record.definition.steps)
    states = names_read(expression, "visits", record.definition.states)
    given = {
        "steps": {name: (facts_of or facts)(record.standing(name)) for name in steps},
        "inputs": record.inputs,
        "approvals": approvals,
        "visits": {name: record.visits.get(name, 0) for name in states},
    }
    try:
        value = compile_guard(expression).execute(given)
    except KeyError as error:
        fix = "Test for it with has(), or list it under `required_fields`."
        raise GuardError(f"`{expression}` reads {error}, which is not there\n  {fix}") from None
    except Exception as error:  # The evaluator raises several built-in kinds.
        raise GuardError(f"`{expression}` has no value: {excerpt(str(error), 200)}") from None
    if not isinstance(value, bool):
        raise GuardError(f"`{expression}` gives {excerpt(repr(value), 60)}, not true or false")
    return value


def facts(step: Step | None, output: Callable[[str], Any] = output_of) -> dict[str, Any]:
    if step is None:
        return {"status": "PENDING", "outcome": None}
    facts: dict[str, Any] = {"status": step.status, "outcome": step.outcome}
    if step.status != "COMPLETED":
        return facts
    checked = step.ranking.robustness if step.ranking else None
    overridden = step.chosen is not None and step.chosen.override
    facts["open_objections"] = len(step.open_objections)
    facts["open_blockers"] = step.open_blockers
    facts["robust"] = checked is not None and checked.holds and not overridden
    facts["output"] = output(step.text or "")
    return facts
