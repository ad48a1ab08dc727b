"""How far a running step has come, counted in results and not in attempts."""

from collections import Counter
from dataclasses import dataclass

from concilio.journal.record import Call, Record, Step
from concilio.journal.values import Phase

STAGES: dict[Phase, tuple[str, str]] = {
    "draft": ("Propose", "drafted"),
    "brief": ("Briefs", "answered"),
    "compare": ("Judge", "judged"),
}
"""A phase's heading, and what it has done, where that is not its name and "done"."""


@dataclass(frozen=True)
class Stage:
    phase: Phase
    heading: str
    done: int
    due: int
    verb: str


@dataclass(frozen=True)
class Trouble:
    """Calls to one model whose latest attempts failed for one reason."""

    model: str
    cause: str
    remedy: str
    calls: int


def stages(record: Record, step: Step) -> list[Stage]:
    asked: dict[Phase, dict[str, bool]] = {}
    for call in record.calls:
        if call.key.place == step.key:
            asked.setdefault(call.phase, {})[call.key] = bool(call.ended and not call.failure)
    counts = {phase: (sum(calls.values()), len(calls)) for phase, calls in asked.items()}
    if "draft" in counts:
        counts["draft"] = sum(not it.copy_of for it in step.proposals), step.seats
    if "brief" in counts:
        counts["brief"] = sum(bool(it.reports) for it in step.briefs), len(step.briefs)
    return [
        Stage(phase, heading, done, due, verb)
        for phase, (done, due) in counts.items()
        for heading, verb in [STAGES.get(phase, (phase.capitalize(), "done"))]
    ]


def troubles(record: Record) -> list[Trouble]:
    """What is failing now: a call that has since been answered, or whose step ended, is not."""
    over = {step.key for step in record.steps if step.ended}
    latest: dict[str, Call] = {call.key: call for call in record.calls if call.ended}
    causes = Counter(
        (call.model, call.failure.cause, call.failure.remedy)
        for call in latest.values()
        if call.failure and call.key.place not in over
    )
    return [Trouble(*cause, calls) for cause, calls in causes.most_common(3)]
