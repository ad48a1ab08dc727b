"""What came of each case of a batch, and how often that was the expected answer."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self

from concilio.journal.confidence import wilson
from concilio.journal.record import Record, Step
from concilio.journal.values import Stance
from concilio.text.json_values import comparable
from concilio.values import CompactModel

COLUMNS = ("status", "position", "agreement", "outcome", "open_blockers", "cost", "run_id")
_NUMBER = re.compile(r"(?<![\w.])-?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)")
_SCALED = re.compile(r"\d ?(?:k|bn|hundred|thousand|[mb]illion)\b", re.IGNORECASE)


@dataclass(slots=True)
class Result:
    status: str = "not started"
    position: str | None = None
    agreement: str | None = None
    outcome: str | None = None
    open_blockers: int | None = None
    cost: float | None = None
    run_id: str | None = None
    decision: str | None = None
    reason: str | None = None
    correct: bool | None = None
    first_drafts: dict[str, bool] = field(default_factory=dict)
    """Whether each seat's was right, by the seat's name and model."""

    @classmethod
    def of(cls, record: Record, expected: str | None) -> Self:
        cost = record.usage.cost and round(record.usage.cost, 6)
        result = cls(record.status, cost=cost, run_id=record.id, reason=record.reason)
        if not (step := record.decisive):
            return result
        result.position, result.agreement, result.outcome = (
            step.position,
            step.agreement,
            step.outcome,
        )
        unknown = step.winning and step.winning.unreviewed
        result.open_blockers = None if unknown else step.open_blockers
        result.decision = step.text
        if expected is not None:
            said = _said(step.winning.stance if step.winning else None, step.text or "")
            result.correct = any(is_expected(it, expected) for it in (step.position, said) if it)
            result.first_drafts = _first_drafts(step, expected)
        return result

    def cells(self, scored: bool) -> dict[str, Any]:
        names = [*COLUMNS, *["correct"] * scored, "decision", "reason"]
        return {name: getattr(self, name) for name in names}


def _said(stance: Stance | None, text: str) -> str:
    return (stance.choice or stance.text) if stance and not stance.no_choice else text


def _first_drafts(step: Step, expected: str) -> dict[str, bool]:
    """A seat that gave none was not right."""
    drafts = {it.id: _said(it.origins[0].stance, it.versions[0]) for it in step.proposals}
    return {
        f"{seat.name} ({seat.model or 'a person'})": is_expected(drafts.get(seat.id, ""), expected)
        for seat in step.council.seats
        if step.proposals
    }


def is_expected(said: str, expected: str) -> bool:
    """The same words; or, where a number is expected, that number and no other."""
    if comparable(said) == comparable(expected):
        return True
    said, expected = (re.sub("[$€£%]", "", it).replace("−", "-") for it in (said, expected))
    if not _NUMBER.fullmatch(expected.strip()) or _SCALED.search(said):
        return False
    numbers = {Decimal(it.replace(",", "")) for it in _NUMBER.findall(said)}
    return numbers == {Decimal(expected.replace(",", ""))}


class Accuracy(CompactModel):
    of: str
    right: int
    cases: int
    interval: tuple[float, float]


def accuracies(results: Sequence[Result]) -> list[Accuracy]:
    """Over the completed cases with an expected answer: the council, each seat, each outcome."""
    scored, marks = [it for it in results if it.correct is not None], defaultdict(list)
    for result in scored:
        marks["the council"].append(bool(result.correct))
        for seat, right in result.first_drafts.items():
            marks[f"first draft of {seat}"].append(right)
    for result in sorted(scored, key=lambda it: it.outcome or ""):
        marks[f"the council when {result.outcome}"].append(bool(result.correct))
    return [
        Accuracy(of=of, right=sum(it), cases=len(it), interval=wilson(sum(it) / len(it), len(it)))
        for of, it in marks.items()
    ]
