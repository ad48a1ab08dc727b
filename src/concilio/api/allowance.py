"""One budget and one limit on calls, for several runs that follow each other."""

from dataclasses import dataclass

from concilio.ceremony.council import Setup
from concilio.engine.calls.budget import spent_by
from concilio.journal.record import Record


@dataclass
class Allowance:
    spent: float = 0.0
    calls: int = 0

    def take(self, record: Record) -> None:
        self.spent += spent_by(record)
        self.calls += record.usage.calls

    def left(self, whole: Setup) -> Setup:
        """The next run's setup, given the one that holds the limits for all."""
        used = {"budget": self.spent, "ceiling": self.spent, "max_calls": self.calls}
        limits = {name: getattr(whole, name) for name in used}
        return whole.model_copy(
            update={n: max(limit - used[n], 0) for n, limit in limits.items() if limit is not None}
        )
