"""Mistakes in a ceremony's states, transitions and guards: ways that lead nowhere or never open."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import get_args

from concilio.ceremony.guards import (
    APPROVALS,
    STEP_FIELDS,
    compile_guard,
    handled_failures,
    reachable,
    reads,
)
from concilio.ceremony.model import Ceremony, Guard, Status, Transition
from concilio.errors import Location, Problem, suggest
from concilio.values import Agreement, Outcome

CHECKS = ("step_status:STEP:STATUS", "all_steps_completed", "manual_approval")
FAILURES = ("no_quorum", "no_valid_proposal", "failed", "FAILED")
VALUES = {
    "agreement": get_args(Agreement),
    "outcome": get_args(Outcome),
    "status": get_args(Status),
}
TYPES = ("bool", "double", "int", "list", "map", "null_type", "string", "uint")
MAX_EXPRESSION = 1000
MAX_OPERATORS = 100
MAX_NESTING = 12
MAX_LOOPS = 3

_BOUND = re.compile(r"\.(?:all|exists|exists_one|map|filter)\s*\(\s*(\w+)")


def flow_problems(ceremony: Ceremony) -> list[Problem]:
    broken = list(_references(ceremony))
    guards = [p for name, guard in ceremony.guards.items() for p in _guard(ceremony, name, guard)]
    for number, way in enumerate(ceremony.transitions):
        guards += _expression(ceremony, way.when, ("transitions", number, "when"))
    # With a name wrong, every state beyond it would be reported as well.
    return broken + guards + ([] if broken else list(_paths(ceremony.expanded())))


def _unknown(
    name: str, known: Collection[str], at: Location, what: str, key: str
) -> Iterator[Problem]:
    if name not in known:
        yield Problem(at, f"{what} `{name}`, which is not under `{key}`", suggest(name, known))


def _references(ceremony: Ceremony) -> Iterator[Problem]:
    states = {state.id: state for state in ceremony.states}
    initial = [number for number, state in enumerate(ceremony.states) if state.initial]
    if states and len(initial) != 1:
        at: Location = ("states", initial[1], "initial") if initial else ("states",)
        yield Problem(at, f"{len(initial)} states are initial", "Mark exactly one `initial: true`.")
    if states and not any(state.terminal for state in ceremony.states):
        yield Problem(("states",), "no state is terminal", "Mark the last `terminal: true`.")
    for number, step in enumerate(ceremony.steps):
        at = ("steps", number, "state")
        if step.state:
            yield from _unknown(step.state, states, at, "this step is in", "states")
            if step.state in states and states[step.state].terminal:
                message = f"this step would never run, because `{step.state}` is terminal"
                yield Problem(at, message, "Move it to a state before that one.")
        elif states:
            yield Problem(at, f"step `{step.id}` has no `state`", suggest("", states))
    for number, way in enumerate(ceremony.transitions):
        at = ("transitions", number)
        yield from _unknown(way.source, states, (*at, "from"), "this transition leaves", "states")
        yield from _unknown(way.to, states, (*at, "to"), "this transition leads to", "states")
        if way.source in states and states[way.source].terminal:
            message = f"`{way.source}` is terminal, so nothing leaves it"
            yield Problem((*at, "from"), message, "Remove this transition, or `terminal`.")
        for index, name in enumerate(way.guards):
            what = "this transition needs"
            yield from _unknown(name, ceremony.guards, (*at, "guards", index), what, "guards")


def _guard(ceremony: Ceremony, name: str, guard: Guard) -> Iterator[Problem]:
    at: Location = ("guards", name)
    if wanted := guard.step_status:
        steps = [step.id for step in ceremony.steps]
        yield from _unknown(wanted[0], steps, (*at, "check"), "this guard reads", "steps")
        if wanted[1] not in VALUES["status"]:
            message = f"`{wanted[1]}` is not a status"
            yield Problem((*at, "check"), message, suggest(wanted[1], VALUES["status"]))
    elif guard.check and guard.check not in CHECKS[1:]:
        yield Problem(
            (*at, "check"), f"`{guard.check}` is not a check", suggest(guard.check, CHECKS)
        )
    if not (guard.check or guard.when or guard.human):
        yield Problem(at, f"`{name}` checks nothing", "Give it `check`, `when` or `type: human`.")
    if (guard.role or guard.not_requester) and not guard.human:
        yield Problem(at, f"`{name}` says who may approve, but asks nobody", "Add `type: human`.")
    if guard.human and not any(name in way.guards for way in ceremony.transitions):
        message = f"nobody would ever be asked for `{name}`"
        yield Problem(at, message, "Add it to a transition's `guards`.")
    yield from _expression(ceremony, guard.when, (*at, "when"))


def _too_much(expression: str) -> bool:
    """The parser recurses, and loops multiply, so both are bounded before it sees the text."""
    depth = deepest = 0
    for character in expression[: MAX_EXPRESSION + 1]:
        depth = max(0, depth + (character in "([{") - (character in ")]}"))
        deepest = max(deepest, depth)
    return (
        len(expression) > MAX_EXPRESSION
        or deepest > MAX_NESTING
        or len(re.findall(r"[-+*/%?!<>.\[]", expression)) > MAX_OPERATORS
        or len(_BOUND.findall(expression)) > MAX_LOOPS
    )


def _expression(ceremony: Ceremony, expression: str | None, at: Location) -> Iterator[Problem]:
    if expression is None:
        return
    if _too_much(expression):
        limits = f"{MAX_EXPRESSION} characters, {MAX_OPERATORS} operators, {MAX_NESTING} levels"
        yield Problem(
            at, f"this expression passes {limits} or {MAX_LOOPS} loops", "Split it into guards."
        )
        return
    try:
        program = compile_guard(expression)
    except ValueError as error:
        found = re.search(r"<input>:\d+:(\d+): (.*?)(?: expecting|$)", str(error), re.MULTILINE)
        cause = f"at character {found[1]}: {found[2]}" if found else "it cannot be parsed"
        yield Problem(
            at,
            f"this is not a CEL expression ({cause})",
            "For example: steps.ID.outcome == 'clear'",
        )
        return
    names: Mapping[str, Collection[str]] = {
        "steps": [step.id for step in ceremony.steps],
        "inputs": [*ceremony.inputs.required, *ceremony.inputs.optional],
        "approvals": [name for name, guard in ceremony.guards.items() if guard.human],
        "visits": [state.id for state in ceremony.states],
    }
    hyphened = (
        (root, name)
        for root, known in names.items()
        for name in known
        if "-" in name and f"{root}.{name}" in expression
    )
    for root, name in hyphened:
        yield Problem(at, f"CEL takes the `-` in `{name}` for a minus", f"Write {root}['{name}'].")
        return
    free = {name for name in program.variables() if not name.startswith(("@", "_"))}
    for name in sorted(free - {*names, *TYPES, *_BOUND.findall(expression)}):
        fix = f"Write steps.{name}." if name in names["steps"] else suggest(name, names)
        yield Problem(at, f"a guard cannot read `{name}`", fix)
    if not free and not _constant(program):
        yield Problem(at, "this can never hold", "Make it read a step's result.")
    for root, name, field, _, value in reads(expression):
        values = (
            APPROVALS if root == "approvals" else VALUES.get(field) if root == "steps" else None
        )
        if name not in names[root]:
            yield Problem(at, f"there is no `{name}` among the {root}", suggest(name, names[root]))
        elif root == "steps" and field and field not in STEP_FIELDS:
            yield Problem(at, f"a step has no field `{field}`", suggest(field, STEP_FIELDS))
        elif value and values and value not in values:
            yield Problem(at, f"`{field or name}` is never '{value}'", suggest(value, values))


def _constant(program: object) -> bool:
    try:
        return program.execute() is True  # type: ignore[attr-defined]
    except Exception:  # The evaluator raises several built-in kinds.
        return False


def _paths(ceremony: Ceremony) -> Iterator[Problem]:
    back: dict[str, list[str]] = defaultdict(list)
    for way in ceremony.transitions:
        back[way.to].append(way.source)
    reached = reachable([ceremony.initial.id], ceremony.onward())
    can_end = reachable((state.id for state in ceremony.states if state.terminal), back)
    for number, state in enumerate(ceremony.states):
        if state.id not in reached:
            message = f"no run can reach `{state.id}`"
            yield Problem(("states", number), message, "Add a transition to it, or remove it.")
        elif state.id not in can_end:
            message = f"`{state.id}` is a dead end: no terminal state can be reached from it"
            yield Problem(("states", number), message, "Add a transition, or mark it `terminal`.")

    state_of = {step.id: step.state for step in ceremony.steps}

    @cache
    def ran_before(state: str) -> set[str]:
        states = reachable([state], back)
        return {step for step, its_state in state_of.items() if its_state in states}

    always_open: dict[str, Transition] = {}
    gated: dict[str, Location] = {}
    for number, way in enumerate(ceremony.transitions):
        at: Location = ("transitions", number)
        for message, fix in _never(ceremony, way, ran_before(way.source), state_of):
            yield Problem(at, f"this transition can never open: {message}", fix)
        if handled_failures(ceremony, way):
            continue
        if first := always_open.get(way.source):
            message = (
                f"this transition is never taken, because the one to `{first.to}` is always open"
            )
            yield Problem(at, message, "Put this one first, or give that one a condition.")
        elif _always_open(ceremony, way, state_of):
            always_open[way.source] = way
            if gate := gated.get(way.source):
                message = (
                    f"nobody would be asked: the transition to `{way.to}` is open without them"
                )
                yield Problem(
                    gate, message, "Give that one a `when`, such as approvals.NAME == 'rejected'."
                )
        elif any(ceremony.guards[name].human for name in way.guards):
            gated.setdefault(way.source, at)


def _always_open(ceremony: Ceremony, way: Transition, state_of: Mapping[str, str | None]) -> bool:
    def trivial(guard: Guard) -> bool:
        step, status = guard.step_status or ("", "")
        own_step_done = state_of.get(step) == way.source and status == "COMPLETED"
        return own_step_done and not (guard.when or guard.human)

    return not way.when and all(trivial(ceremony.guards[name]) for name in way.guards)


def _never(
    ceremony: Ceremony, way: Transition, ran: Collection[str], state_of: Mapping[str, str | None]
) -> Iterator[tuple[str, str]]:
    guards = [ceremony.guards[name] for name in way.guards]
    wanted = [guard.step_status for guard in guards if guard.step_status]
    failures = handled_failures(ceremony, way)
    if any(guard.check == "all_steps_completed" for guard in guards):
        wanted += [(step, "COMPLETED") for step in state_of]
    for expression in filter(None, [way.when, *(guard.when for guard in guards)]):
        for root, name, field, operator, value in reads(expression):
            if root != "steps" or name not in state_of:
                continue
            if name not in ran:
                yield (
                    f"`{name}` cannot have run by then",
                    "Read a step in this state or an earlier one.",
                )
            needed = not re.search(
                r"\|\||!\s*\(|\?", expression
            )  # Else it may hold without this part.
            ours = needed and state_of[name] == way.source and field in VALUES
            if ours and operator == "==" and value in FAILURES and name not in failures:
                fix = f"Add a guard with `check: step_status:{name}:FAILED`."
                yield f"once `{name}` fails, only a transition that says so is tried", fix
    asked: dict[str, str] = {}
    for step, status in wanted:
        if step not in state_of or status not in VALUES["status"]:
            continue
        if asked.setdefault(step, status) != status:
            yield f"`{step}` cannot be both {asked[step]} and {status}", "Use two transitions."
        elif status in ("COMPLETED", "FAILED") and step not in ran:
            yield (
                f"`{step}` cannot have run by then",
                "Guard on a step in this state or an earlier one.",
            )
        elif status not in ("COMPLETED", "FAILED") and not (
            status == "PENDING" and (state_of[step] != way.source or failures)
        ):
            yield f"`{step}` is never {status} when guards are read", "Use COMPLETED or FAILED."
