"""The transactional outbox: each run's row records the last of its events that was published."""

import time

from sqlalchemy import Connection, select, update

from concilio.ports import UnpublishedEvents
from concilio.stores.schema import UNPUBLISHED, runs
from concilio.stores.threads import Threads


class SqlOutbox:
    """Leases events to a publisher by the local clock. Skew can only delay or repeat a message."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    async def take(self, most: int, seconds: float) -> list[UnpublishedEvents]:
        def work(db: Connection) -> list[UnpublishedEvents]:
            now = time.time()
            free = select(runs.c.number).where(UNPUBLISHED, runs.c.publishing_until < now)
            oldest = free.order_by(runs.c.number).limit(most).with_for_update(skip_locked=True)
            taken = db.execute(
                update(runs)
                .where(runs.c.number.in_(oldest))
                .values(publishing_until=now + seconds)
                .returning(runs.c.number, runs.c.id, runs.c.published, runs.c.summarised)
            )
            return [UnpublishedEvents(*stretch) for _, *stretch in sorted(map(tuple, taken))]

        return await self._threads.read(work)

    async def published(self, stretch: UnpublishedEvents) -> None:
        behind = update(runs).where(runs.c.id == stretch.run, runs.c.published < stretch.through)
        change = behind.values(published=stretch.through, publishing_until=0)
        await self._threads.read(lambda db: db.execute(change))
