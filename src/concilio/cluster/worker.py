"""A worker: takes runs from the queue, drives each to its next stop, and hands back the rest."""

import asyncio
import logging
from contextlib import suppress

from concilio.api.engine import Engine
from concilio.cluster.jetstream import Bus, Delivery, run_in
from concilio.cluster.periodic import PeriodicTask, PeriodicTasks
from concilio.cluster.relay import Relay
from concilio.cluster.settings import ClusterSettings
from concilio.errors import ConcilioError, Conflict, NoSuchRun, StoreError, Untrusted
from concilio.journal.journal import Journal
from concilio.journal.values import GOING
from concilio.text.secrets import masked_in_error
from concilio.text.strings import excerpt, fix_surrogates

log = logging.getLogger("concilio.worker")

POISON_CRASHES = 2
"""After this many crashes a run may be a poison message, so a worker drives one at a time."""
MOST_CRASHES = 4
MOST_TRIES = 4
"""Deliveries before a run that raises is failed. Another worker may have the right settings."""
PUBLISH_EVERY = 0.5


class Worker:
    def __init__(self, engine: Engine, bus: Bus, cluster: ClusterSettings) -> None:
        self._engine, self._cluster = engine, cluster
        self._inbox = bus.work(cluster.nats_ack_wait)
        self._relay = Relay(engine, bus, cluster.nats_ack_wait)
        self._held: dict[asyncio.Task[None], Delivery] = {}
        self._poison: str | None = None
        self._refused: dict[str, int] = {}
        """Untrusted runs, with their number of events. Each is read again only once it changes."""
        self._stopping = asyncio.Event()
        self._room = asyncio.Event()
        self._to_hand_back: list[Delivery] = []

    def stop(self) -> None:
        """Each run is recorded as interrupted. Its calls in flight are dropped."""
        if not self._stopping.is_set():
            self._stopping.set()
            self._room.set()
            for task in self._held:
                task.cancel()

    async def work(self) -> None:
        """Until `stop`."""
        taking = PeriodicTask("taking runs", self._take)
        async with PeriodicTasks(
            PeriodicTask("reporting progress", self._report, self._cluster.beat),
            PeriodicTask("sweeping", self._relay.sweep, self._cluster.beat),
            PeriodicTask("publishing events", self._relay.publish, PUBLISH_EVERY),
        ):
            while not self._stopping.is_set():
                await taking.once()
            await asyncio.gather(*self._held, return_exceptions=True)
        # Requeue only after our last pull has expired, or NATS would redeliver these to us.
        for delivery in self._to_hand_back:
            await delivery.again()
        log.info("worker stopped", extra={"handed_back": len(self._to_hand_back)})

    async def _take(self) -> None:
        if len(self._held) >= self._cluster.worker_runs:
            self._room.clear()
            await self._room.wait()
        elif delivery := await self._inbox.next():
            if self._stopping.is_set():
                self._to_hand_back.append(delivery)
                return
            self._held[task := asyncio.create_task(self._attend(delivery))] = delivery
            task.add_done_callback(self._let_go)

    def _let_go(self, task: asyncio.Task[None]) -> None:
        delivery = self._held.pop(task)
        self._room.set()
        if task.cancelled():
            self._to_hand_back.append(delivery)

    async def _report(self) -> None:
        for delivery in list(self._held.values()):
            await delivery.in_progress()

    async def _attend(self, delivery: Delivery) -> None:
        run, pause = run_in(delivery), self._cluster.beat
        try:
            settled = await self._drive(run)
        except NoSuchRun:
            fix = "Unless it was deleted, this worker has another CONCILIO_STORE than the servers."
            log.warning("a queued run is not in the store. %s", fix, extra={"run_id": run})
            settled = True
        except Conflict:
            settled = False
        except Untrusted as error:  # It stays queued: another worker may trust its key.
            log.error("a run is refused: %s", error, extra={"run_id": run})
            settled = False
        except Exception as error:
            unforeseen = not isinstance(error, ConcilioError)
            log.warning("%s", error, extra={"run_id": run}, exc_info=unforeseen)
            settled, pause = False, pause * min(delivery.times, 3)
            if delivery.times >= MOST_TRIES and not isinstance(error, StoreError):
                cause = f"{type(error).__name__}: {error}" if unforeseen else str(error)
                settled = await self._fail(run, f"no worker could drive it: {excerpt(cause, 500)}")
        if settled:
            await delivery.done()
        else:
            self._relay.put_back(run)
            await delivery.again(pause)

    async def _drive(self, run: str) -> bool:
        """Whether the run has ended or waits, and so needs no worker."""
        driver_status = await self._engine.store.driver_status(run)
        if driver_status.status not in GOING:
            return True
        if driver_status.driven:  # Its message stays in the queue, in case that driver dies.
            return False
        events = await self._engine.store.count(run)
        if self._refused.get(run) == events:
            return False
        if driver_status.crashes >= MOST_CRASHES:
            reason = (
                f"its worker died {driver_status.crashes} times in a row without getting further"
            )
            return await self._fail(run, f"{reason}. Look in the workers' logs, then resume it.")
        if driver_status.crashes >= POISON_CRASHES and not await self._admit_possible_poison(run):
            return False
        log.info("taking a run up", extra={"run_id": run, "crashes": driver_status.crashes or None})
        try:
            return (await self._engine.take_up(run)).status not in GOING
        except Untrusted:
            self._refused[run] = events
            raise
        finally:
            if self._poison == run:
                self._poison = None

    async def _admit_possible_poison(self, run: str) -> bool:
        """Allow one suspected poison run at a time: a crash counts against every run held."""
        other = self._poison
        cleared = other is None or not (await self._engine.store.driver_status(other)).crashes
        if cleared and self._poison in (other, None):
            self._poison = run
        return self._poison == run

    async def _fail(self, run: str, reason: str) -> bool:
        reason = fix_surrogates(masked_in_error(reason, self._engine.settings.keys))

        def fail(journal: Journal, attended: bool) -> None:
            if attended or journal.record.status not in GOING:
                raise Conflict("someone else has taken the run up or ended it")
            journal.stop(self._engine.signer, "failed", reason)

        with suppress(ConcilioError):
            await self._engine.amend(run, fail)
            log.error("run given up", extra={"run_id": run, "reason": reason})
            return True
        return False
