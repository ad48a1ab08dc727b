"""A run's calls on a time axis, and what they cost."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush

from concilio.journal.record import Call, Record, Usage
from concilio.journal.usage import add_call

LONGEST_PAUSE = 2.0
"""Seconds. A longer time with no call in flight, such as a wait for a person, is left out."""


@dataclass(frozen=True)
class Bar:
    number: int
    """An index into the record's calls."""
    call: Call
    start: float
    seconds: float
    lane: int


@dataclass
class Track:
    """One step's calls. Those that overlap lie in different lanes."""

    name: str
    bars: list[Bar] = field(default_factory=list)
    lanes: int = 0


@dataclass(frozen=True)
class Timeline:
    tracks: list[Track]
    seconds: float
    left_out: float
    phases: list[str]


def timeline(record: Record, names: dict[str, str]) -> Timeline:
    """`names` has each step's name by its key."""
    tracks: dict[str, Track] = {}
    busy: dict[str, list[tuple[float, int]]] = defaultdict(list)
    times = [call.ended or call.started for call in record.calls]
    latest, left_out, axis_end = max(times, default=record.started), 0.0, 0.0
    for number, call in sorted(enumerate(record.calls), key=lambda each: each[1].started):
        start = (call.started - record.started).total_seconds() - left_out
        if start - axis_end > LONGEST_PAUSE:
            left_out, start = left_out + start - axis_end, axis_end
        end = call.ended or (latest if record.status == "running" else call.started)
        seconds = max(0.0, (end - call.started).total_seconds())
        axis_end = max(axis_end, start + seconds)
        name = names.get(call.key.place, "model checks")
        track, ends = tracks.setdefault(name, Track(name)), busy[name]
        if ends and ends[0][0] <= start:
            lane = heappop(ends)[1]
        else:
            lane, track.lanes = track.lanes, track.lanes + 1
        heappush(ends, (start + seconds, lane))
        track.bars.append(Bar(number, call, start, seconds, lane))
    phases = list(dict.fromkeys(call.phase for call in record.calls))
    return Timeline(list(tracks.values()), axis_end, left_out, list(map(str, phases)))


def usage_by(record: Record, name_of: Callable[[Call], str]) -> dict[str, Usage]:
    usages: dict[str, Usage] = defaultdict(Usage)
    for call in record.calls:
        usage = usages[name_of(call)]
        usage.calls += 1
        if call.ended or record.status != "running":
            add_call(usage, call, record.rules)
    return dict(usages)
