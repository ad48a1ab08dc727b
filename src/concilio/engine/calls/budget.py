"""Limits on calls and money that hold however many calls are under way at once."""

import asyncio

from concilio.engine.waiting import Waiting
from concilio.journal.phrases import money
from concilio.journal.record import Call, Record
from concilio.text.strings import count


def charged(call: Call) -> float:
    """A call's cost. If that is unknown, its reservation, or 0 if the server never accepted it."""
    if call.cost is not None:
        return call.cost
    refused = call.failure and (call.failure.status or call.failure.kind == "unreachable")
    return 0.0 if refused and call.reply is None else call.reserved or 0.0


class Budget:
    """Each call reserves its maximum cost before it is sent, and settles its real cost after."""

    def __init__(self, record: Record) -> None:
        self._setup = record.setup
        self._calls = record.usage.calls
        self._spent = sum(map(charged, record.calls))
        self._reserved = 0.0
        self._in_flight = 0
        self._settled = asyncio.Event()

    async def reserve(self, most: float) -> None:
        budget, max_calls = self._setup.budget, self._setup.max_calls
        while budget is not None and self._spent + self._reserved + most > budget:
            if not self._in_flight:
                raise Waiting(
                    f"{money(self._spent)} of the {money(budget)} budget is spent, "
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
        self._spent += charged(call) if call else 0.0
        self._settled.set()
