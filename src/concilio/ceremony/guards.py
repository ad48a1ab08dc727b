"""What guards may read, and the facts about transitions that the lint and the rules share."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

lazy import cel

from concilio.ceremony.model import Ceremony, Transition

STEP_FIELDS = (
    "status",
    "outcome",
    "agreement",
    "position",
    "open_blockers",
    "open_objections",
    "robust",
    "output",
)
REVIEW_FIELDS = frozenset({"open_blockers", "open_objections"})
RESULT_FIELDS = frozenset({"output", "position"})
APPROVALS = ("none", "approved", "rejected")

_NAME = r"""(?:\.(\w+)|\[['"]([^'"]*)['"]\])"""
_READS = re.compile(
    r"""'[^']*'|"[^"]*"|(?<![\w.])(steps|inputs|approvals|visits)"""
    + rf"""{_NAME}(?!\w*\(){_NAME}?(?:\s*(==|!=)\s*['"](\w*)['"])?"""
)
_OUTPUT = re.compile(
    rf"""\bsteps{_NAME}(?:\.output|\[['"]output['"]\])((?:\.\w+\b(?!\s*\()|\[['"][^'"]*['"]\])+)"""
)


@lru_cache(maxsize=1024)
def compile_guard(expression: str) -> Any:
    """Raises ValueError if it is not CEL."""
    return cel.compile(expression)


def handled_failures(ceremony: Ceremony, way: Transition) -> set[str]:
    """After a step fails, only a transition that names that failure can open."""
    statuses = filter(None, (ceremony.guards[name].step_status for name in way.guards))
    return {step for step, status in statuses if status == "FAILED"}


def reachable(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    reached, ahead = set(), list(starts)
    while ahead:
        if (state := ahead.pop()) not in reached:
            reached.add(state)
            ahead += edges.get(state, ())
    return reached


def reads(expression: str) -> Iterator[tuple[str, str, str, str, str]]:
    """Each `root.name.field` outside a string, with any comparison to a literal after it."""
    for root, name, quoted_name, field, quoted_field, operator, value in _READS.findall(expression):
        if root:
            yield root, name or quoted_name, field or quoted_field, operator, value


def fields_read(expression: str, step: str) -> set[str]:
    """The fields of a step that an expression may read: all, if it takes the step whole."""
    named = [(name, field) for root, name, field, _, _ in reads(expression) if root == "steps"]
    unquoted = re.sub(r"""'[^']*'|"[^"]*\"""", "", expression)
    if len(re.findall(r"(?<![\w.])steps\b", unquoted)) > len(named):
        return set(STEP_FIELDS)
    fields = {field for name, field in named if name == step}
    return fields if fields <= set(STEP_FIELDS) else set(STEP_FIELDS)


def expressions(ceremony: Ceremony) -> list[str]:
    ways, guards = ceremony.transitions, ceremony.guards.values()
    return list(filter(None, [*(way.when for way in ways), *(guard.when for guard in guards)]))


def guards_read(ceremony: Ceremony, step: str) -> set[str]:
    """The fields of a step that any of the ceremony's guards may read."""
    return {field for it in expressions(ceremony) for field in fields_read(it, step)}


def output_paths(expression: str, step: str) -> Iterator[str]:
    """The dotted path of each field of a step's `output` that an expression names."""
    for name, quoted, path in _OUTPUT.findall(expression):
        if step in (name, quoted):
            yield ".".join(plain or quoted for plain, quoted in re.findall(_NAME, path))
