"""Which of the waiting runs are for whom."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum

from concilio.api.archive import Archive
from concilio.errors import NoSuchRun, Untrusted
from concilio.journal.record import Question, Record
from concilio.journal.summary import Query, Summary
from concilio.server.callers import Caller, Callers
from concilio.server.tokens import Right


class Whose(IntEnum):
    """How nearly a waiting run concerns one person, nearest first."""

    YOURS = 0
    ANYONES = 1
    OTHERS = 2


@dataclass(frozen=True)
class Wanted:
    """Who may give one answer that a run waits for."""

    right: Right
    requester: str | None
    role: str | None = None
    not_requester: bool = False
    seat: str | None = None

    def whose(self, caller: Caller, people: set[str]) -> Whose:
        """`people` holds the names and roles of all who have a token, case-folded."""
        me = caller.person
        if not me.authenticated:
            return Whose.ANYONES
        barred = self.not_requester and self.requester == me.name
        if barred or not caller.may(self.right) or (self.role and self.role not in me.roles):
            return Whose.OTHERS
        if self.seat and (seat := self.seat.casefold()) in people:
            return Whose.YOURS if seat in map(str.casefold, (me.name, *me.roles)) else Whose.OTHERS
        return Whose.YOURS if self.role or self.requester == me.name else Whose.ANYONES


def wanted(record: Record, question: Question | None) -> Wanted:
    """With no question the run waits for a higher limit."""
    requester = record.requested_by.name if record.requested_by else None
    if question is None:
        return Wanted("run", requester)
    if guard := record.guard_of(question):
        return Wanted("approve", requester, guard.role, guard.not_requester)
    return Wanted("approve", requester, seat=record.seat_asked(question))


class Inbox:
    """Every page counts the waiting runs, so each is read once for each time that it stops."""

    def __init__(self, archive: Archive, callers: Callers) -> None:
        self._archive, self._callers = archive, callers
        self._known: dict[tuple[str, datetime | None], list[Wanted]] = {}
        self._reading = asyncio.Lock()

    async def of(self, caller: Caller) -> list[tuple[Whose, Summary]]:
        """The waiting runs: the caller's own first, and otherwise the newest first."""
        async with self._reading:
            waiting = await self._archive.runs(Query(status="waiting", limit=None))
            wants = {(run.id, run.ended): await self._wanted_by(run) for run in waiting}
            # Where several answers are due, one may come without the run stopping anew.
            self._known = {stop: due for stop, due in wants.items() if len(due) < 2}
        people = self._callers.people()
        nearest = [
            min((it.whose(caller, people) for it in wants[run.id, run.ended]), default=Whose.OTHERS)
            for run in waiting
        ]
        return sorted(zip(nearest, waiting, strict=True), key=lambda item: item[0])

    async def count(self, caller: Caller) -> int:
        """How many runs the caller can move on."""
        return sum(whose != Whose.OTHERS for whose, _ in await self.of(caller))

    async def _wanted_by(self, run: Summary) -> list[Wanted]:
        if (known := self._known.get((run.id, run.ended))) is not None:
            return known
        if not (record := await self.record(run.id)):
            return []
        return [wanted(record, it) for it in record.waiting_for] or [wanted(record, None)]

    async def record(self, run: str) -> Record | None:
        """None for a run that is damaged, or has just been deleted."""
        with suppress(Untrusted, NoSuchRun):
            return await self._archive.record(run)
        return None
