"""Two runs side by side: what they were given, who took part, who won, and what it cost."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from concilio.audit.changes import Piece, changes
from concilio.journal import phrases
from concilio.journal.figures import seconds_of
from concilio.journal.record import Record, Step
from concilio.journal.summary import Summary, summary_of
from concilio.text.json_values import comparable
from concilio.text.strings import count
from concilio.values import CompactModel

Topic = Literal["ceremony", "inputs", "sources", "models", "winners", "results", "cost"]
Facts = Mapping[str, str | None]

SHORT = 60
"""Characters. Two values up to this long are easier to read whole than as a change."""


class Row(CompactModel):
    name: str
    first: str | None
    """None where that run has no such thing."""
    second: str | None
    changes: list[Piece] = []
    """From the first to the second, where both are long texts."""


class Section(CompactModel):
    topic: Topic
    rows: list[Row]
    """Only what differs."""
    same: int
    """How many things do not."""


class Difference(CompactModel):
    first: Summary
    second: Summary
    costs: tuple[str, str]
    """What each took, in words, also where both took the same."""
    same_decision: bool | None
    """None unless both completed."""
    same_position: bool | None
    """None unless both chose one. Lines in other words count as different."""
    caveats: list[str]
    sections: list[Section]


def compare(first: Record, second: Record) -> Difference:
    ours, theirs = _facts(first), _facts(second)
    both = first.text is not None and second.text is not None
    a, b = (run.decisive.position if run.decisive else None for run in (first, second))
    return Difference(
        first=summary_of(first),
        second=summary_of(second),
        costs=(_cost(first), _cost(second)),
        same_decision=first.text == second.text if both else None,
        same_position=comparable(a) == comparable(b) if a and b else None,
        caveats=[f"{r.id[:8]}: {note}" for r in (first, second) for note in phrases.caveats(r)],
        sections=[_section(topic, ours[topic], theirs[topic]) for topic in ours],
    )


def _cost(record: Record) -> str:
    return f"{phrases.cost_of(record.usage)}, {count(record.usage.calls, 'call')}"


def _section(topic: Topic, first: Facts, second: Facts) -> Section:
    names, rows = list({**first, **second}), []
    for name in names:
        if (a := first.get(name)) != (b := second.get(name)):
            row = Row(name=name, first=a, second=b)
            if a and b and max(len(a), len(b)) > SHORT and topic not in ("models", "winners"):
                row.changes = changes(a, b)
            rows.append(row)
    return Section(topic=topic, rows=rows, same=len(names) - len(rows))


def _facts(record: Record) -> dict[Topic, Facts]:
    usage, seconds = record.usage, seconds_of(record)
    options = record.setup.model_dump(include={"budget", "max_calls", "step_timeout", "fast"})
    path = [record.definition.initial.id, *(move.target for move in record.transitions)]
    last = {step.id: step for step in record.steps}
    # Two runs may have looped differently, and it is their final results that must meet.
    steps = {
        it.id if it is last[it.id] else f"{it.id} (earlier visit {it.visit})": it
        for it in record.steps
    }
    return {
        "ceremony": dict(_settings("", record.definition.model_dump(mode="json") | options)),
        "inputs": record.inputs,
        "sources": {source.id: source.text for source in record.sources},
        "models": dict(_models(record)),
        "winners": {
            "status": record.status,
            "path": " → ".join(path),
            **{name: _winner(step) for name, step in steps.items()},
        },
        "results": {
            **{f"{name}: position": it.position for name, it in steps.items() if it.position},
            **{name: step.text for name, step in steps.items()},
        },
        "cost": {
            "time": None if seconds is None else phrases.duration(seconds),
            "calls": f"{usage.calls:,}",
            "tokens in": "unknown" if usage.input_tokens is None else f"{usage.input_tokens:,}",
            "tokens out": "unknown" if usage.output_tokens is None else f"{usage.output_tokens:,}",
            "cost": phrases.cost_of(usage),
        },
    }


def _settings(path: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each setting by its path. Parts with an id go by that, so an insertion shifts nothing."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {item.get("id", str(n)): item for n, item in enumerate(value, 1)}
        yield f"{path} in order", ", ".join(map(str, value))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _settings(f"{path}.{key}" if path else key, inner)
    elif value is not None and value != []:
        yield path, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _models(record: Record) -> Iterator[tuple[str, str | None]]:
    """Who sat and judged. A role that is cast alike in every step is told once."""
    roles = {
        step: {
            "seats": ", ".join(dict.fromkeys(seat.model or "a person" for seat in council.seats)),
            "judges": ", ".join(council.judges),
            "orchestrator": council.orchestrator,
            "fallbacks": ", ".join(council.fallbacks),
        }
        for step, council in record.cast.items()
    }
    for role in ("seats", "judges", "orchestrator", "fallbacks"):
        cast = {step: models for step, own in roles.items() if (models := own[role])}
        if len(set(cast.values())) > 1:
            yield role, "; ".join(f"{step}: {models}" for step, models in cast.items())
        elif cast:
            yield role, next(iter(cast.values()))
    served = sorted({call.served_by for call in record.calls if call.served_by})
    yield "served by", ", ".join(served) or None


def _winner(step: Step) -> str:
    outcome: str = step.outcome or "not finished"
    if step.agreement and (held := step.winning_position):
        outcome += f", held by {len(held.seats)} of {step.seats}"
    if step.attendance:
        outcome += f", {step.attendance} seats"
    if step.chosen:
        outcome += f", chosen by {step.chosen.by}"
    return f"{step.winning.author} ({outcome})" if step.winning else outcome
