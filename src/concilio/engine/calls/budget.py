"""Limits on calls and money that hold however many calls are under way at once."""

import asyncio

from concilio.ceremony.council import Setup
from concilio.engine.waiting import Waiting
from concilio.journal.phrases import money
from concilio.journal.record import Call, Record
from concilio.text.strings import count


def spent_by(record: Record) -> float:
    """What counts against its budget. A model with no known price counts as nothing."""
    return sum(call.charged or 0.0 for call in record.calls)


class Budget:
    """Each call reserves its maximum cost before it is sent, and settles its real cost after."""

    def __init__(self, setup: Setup, calls: int, spent: float) -> None:
        self._setup, self._calls, self._spent = setup, calls, spent
        self._reserved = 0.0
        self._in_flight = 0
        self._settled = asyncio.Event()

    @property
    def free(self) -> float | None:
        """What is neither spent nor reserved."""
        limit = self._setup.spending_limit
        return None if limit is None else limit - self._spent - self._reserved

    async def reserve(self, most: float) -> None:
        budget, max_calls = self._setup.spending_limit, self._setup.max_calls
        name = "ceiling" if self._setup.budget is None else "budget"
        while most and budget is not None and self._spent + self._reserved + most > budget:
            if not self._in_flight:
                raise Waiting(
                    f"{money(self._spent)} of the {money(budget)} {name} is spent, "
                    f"and the next call may cost {money(most)}"
                )
            self._settled.clear()
            await self._settled.wait()
        if max_calls is not None and self._calls >= max_calls:
            raise Waiting(f"the limit of {count(max_calls, 'call')} is reached")
        self._calls += 1
        self._in_flight += 1
        self._reserved += most

    def settle(self, most: float, call: Call | None) -> None:
        """Replace a reservation with the real cost. `call` is None if it was never sent."""
        self._in_flight -= 1
        self._reserved = self._reserved - most if self._in_flight else 0.0
        self._calls -= call is None
        self._spent += (call and call.charged) or 0.0
        self._settled.set()
