"""The ceremony's path as a diagram: a row for each state, and lanes for loops and short cuts."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from concilio.ceremony.diagram import condition
from concilio.journal.record import Record

MOST_LANES = 6
"""A transition that would need a further lane is not drawn, but is still listed in its row."""


@dataclass(frozen=True)
class Way:
    target: str
    condition: str
    taken: int


@dataclass(frozen=True)
class LaneSegment:
    """The part of a transition's line that lies in one row. Lane 0 joins neighbouring states."""

    lane: int
    taken: bool
    from_above: bool
    to_below: bool
    leaves: bool
    arrives: bool


@dataclass
class StateRow:
    state: str
    visits: int
    current: bool
    steps: list[int]
    """Indexes into the record's steps."""
    pending: list[str]
    """Steps of this state that never started."""
    ways: list[Way] = field(default_factory=list)
    lines: list[LaneSegment] = field(default_factory=list)


def route(record: Record) -> list[StateRow]:
    """The states in the order in which the run reached them, then the others."""
    ceremony, started = record.definition, {step.id for step in record.steps}
    names = list(dict.fromkeys([*record.visits, *(state.id for state in ceremony.states)]))
    rows = {name: row for row, name in enumerate(names)}
    states = [
        StateRow(name, record.visits.get(name, 0), name == record.state, [], []) for name in names
    ]
    for index, step in enumerate(record.steps):
        states[rows[step.state]].steps.append(index)
    for declared in ceremony.steps:
        if declared.state and declared.id not in started:
            states[rows[declared.state]].pending.append(declared.id)
    taken = Counter(move.index for move in record.transitions)
    spans = Counter[tuple[int, int]]()
    for index, way in enumerate(ceremony.transitions):
        states[rows[way.source]].ways.append(Way(way.to, condition(ceremony, way), taken[index]))
        spans[rows[way.source], rows[way.to]] += taken[index]
    for source, target in sorted(spans, key=lambda span: (not spans[span], abs(span[0] - span[1]))):
        _draw(states, source, target, bool(spans[source, target]))
    return states


def _draw(states: list[StateRow], source: int, target: int, taken: bool) -> None:
    top, bottom = sorted((source, target))
    crossed = states[top : bottom + 1]
    used = {line.lane for state_row in crossed for line in state_row.lines}
    lane = 0 if target == source + 1 else next(n for n in count(1) if n not in used)
    if lane <= MOST_LANES:
        for row, state_row in enumerate(crossed, top):
            line = LaneSegment(lane, taken, row > top, row < bottom, row == source, row == target)
            state_row.lines.append(line)
