"""Limits on calls and money that hold however many calls are under way at once."""

import asyncio

from concilio.engine.waiting import Waiting
from concilio.journal.phrases import money
from concilio.journal.record import Call, Record
from concilio.text.strings import count


def charged(call: Call) -> float:
    """What a call cost, or the most that it can have cost if nobody said."""
    if call.cost is not None:
        return call.cost
    turned_away = call.failure and (call.failure.status or call.failure.kind == "unreachable")
    return 0.0 if turned_away and call.reply is None else call.reserved or 0.0


class Budget:
    """A call first reserves the most that it can cost, and gives back what it did not."""

    def __init__(self, record: Record) -> None:
        self._setup = record.setup
        self._calls = record.usage.calls
        self._spent = sum(map(charged, record.calls))
        self._held = 0.0
        self._under_way = 0
        self._settled = asyncio.Event()

    async def reserve(self, most: float) -> None:
        budget, max_calls = self._setup.budget, self._setup.max_calls
        while budget is not None and self._spent + self._held + most > budget:
            if not self._under_way:
                raise Waiting(
                    f"{money(self._spent)} of the {money(budget)} budget is spent, "
                    f"and the next call may cost {money(most)}"
                )
            self._settled.clear()
            await self._settled.wait()
        if max_calls is not None and self._calls >= max_calls:
            raise Waiting(f"the limit of {count(max_calls, 'call')} is reached")
        self._calls += 1
        self._under_way += 1
        self._held += most

    def settle(self, most: float, call: Call | None) -> None:
        """`call` is None if it was never sent."""
        self._under_way -= 1
        self._held = self._held - most if self._under_way else 0.0
        self._calls -= call is None
        self._spent += charged(call) if call else 0.0
        self._settled.set()
