"""The store, on any SQL database. One thread writes, and commits for many runs at once."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)
from sqlalchemy.exc import IntegrityError

from concilio.errors import ConcilioError, Conflict, NoSuchRun
from concilio.journal.stored import Batch, Stored
from concilio.journal.summary import Query, Summary
from concilio.journal.values import GOING, Calibration
from concilio.ports import Backlog, Claim, DriverStatus, Stale
from concilio.stores import listing, rows
from concilio.stores.backfill import Backfill
from concilio.stores.database import Database, Unavailable
from concilio.stores.listing import RunRow, status_of
from concilio.stores.outbox import SqlOutbox
from concilio.stores.schema import (
    QUEUED,
    calibrations,
    events,
    indexes,
    links,
    runs,
    sign_outs,
    texts,
)
from concilio.stores.searching import id_starts_with
from concilio.stores.threads import Threads
from concilio.stores.word_index import WordIndex

Append = tuple[Claim, Batch, "asyncio.Future[None]"]

PATIENCE = 60.0
"""Seconds for which appends are retried during an outage, since they hold paid-for replies."""
WATCH_EVERY = 0.5
"""Seconds between heartbeats, which renew our leases and detect lost claims."""

_EPOCHS = select(runs.c.number, runs.c.epoch).where(
    runs.c.number.in_(bindparam("numbers", expanding=True))
)
_LOCK_EPOCHS = _EPOCHS.order_by(runs.c.number).with_for_update()
_GOING = runs.c.status.in_(sorted(GOING))
_RELEASE = (
    update(runs)
    .where(runs.c.number == bindparam("n"), runs.c.epoch == bindparam("e"))
    .values(driver=None)
)


class SqlStore:
    def __init__(self, database: Database, patience: float = PATIENCE) -> None:
        self._database = database
        self._threads = threads = Threads(database)
        self._read, self._write = threads.read, threads.write
        self.place, self.connections = database.place, database.connections
        self.outbox = SqlOutbox(threads)
        self._backfill = Backfill(database, threads)
        self._patience = patience
        self._has_claimed = False
        self._appends: list[Append] = []
        self._held: set[Claim] = set()
        self._unreleased: list[Claim] = []
        self._committing: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None

    async def create(self, run: str, batch: Batch) -> Claim:
        return self._hold(Claim(run, await self._insert(run, batch, self._database.driver), 1))

    async def enqueue(self, run: str, batch: Batch) -> None:
        await self._insert(run, batch, QUEUED)

    async def _insert(self, run: str, batch: Batch, driver: str) -> int:
        def work(db: Connection) -> int:
            assert batch.index
            row = rows.summary_row(batch) | {"id": run, "epoch": 1, "driver": driver}
            try:
                number: int = db.execute(insert(runs), row).inserted_primary_key[0]  # type: ignore[index]
            except IntegrityError:
                raise Conflict(f"run {run} already exists") from None
            db.execute(insert(indexes), {"run": number, **rows.index_row(batch.index)})
            for link in batch.index.links:
                db.execute(
                    insert(links), {"run": number, "kind": link.kind, "earlier": link.earlier}
                )
            rows.write(db, self._database.words, [(number, batch)])
            if driver != QUEUED:
                self._database.renew_leases(db, [number])
            return number

        return await self._write(work)

    async def claim(self, run: str) -> tuple[Claim, Stored]:
        def work(db: Connection) -> tuple[int, int, Stored]:
            row = self._row(db, run, lock=True)
            if _is_driven(row):
                fix = f"Follow it with `concilio show {run[:8]}`, or `concilio cancel` it."
                raise Conflict(f"run {run[:8]} is already being driven", fix)
            stored = Stored(run, *rows.read(db, row.number), True)
            history = {"crashes": _crashes(row, len(stored.texts)), "progress": len(stored.texts)}
            self._raise_epoch(db, row, self._database.driver, **history)
            self._database.renew_leases(db, [row.number])
            return row.number, row.epoch + 1, stored

        self._has_claimed = True
        number, epoch, stored = await self._write(work)
        return self._hold(Claim(run, number, epoch)), stored

    async def append(self, claim: Claim, batch: Batch) -> None:
        self._appends.append((claim, batch, done := asyncio.get_running_loop().create_future()))
        self._committing = self._committing or asyncio.create_task(self._commit())
        await done
        if batch.last:
            self._held.discard(claim)

    async def _commit(self) -> None:
        while group := self._appends:
            self._appends = []
            try:
                stale, failure = await self._append_with_retries(group), None
            except Exception as error:
                stale, failure = set(), error
            for claim, _, done in group:
                if done.done():
                    continue
                if failure or claim in stale:
                    done.set_exception(failure or Stale("the run was taken over"))
                else:
                    done.set_result(None)
        self._committing = None

    async def _append_with_retries(self, group: Sequence[Append]) -> set[Claim]:
        began, again, words = time.monotonic(), False, self._database.words
        while True:
            try:
                return await self._write(partial(_append, words=words, group=group, again=again))
            except Unavailable:
                if time.monotonic() - began >= self._patience:
                    raise
            again = True
            await asyncio.sleep(WATCH_EVERY / 2)

    async def release(self, claim: Claim) -> None:
        if claim in self._held:
            self._held.discard(claim)
            self._unreleased.append(claim)
            if not claim.lost.is_set():  # Else the store may be down; `_watch` will release it.
                await self._flush_releases()

    async def _flush_releases(self) -> None:
        # Rows are always locked in this order, to avoid deadlocks between processes.
        claims, self._unreleased = sorted(self._unreleased, key=lambda c: c.number), []
        try:
            await self._write(lambda db: db.execute(_RELEASE, [_claim_key(c) for c in claims]))
        except ConcilioError:
            self._unreleased += claims

    def _hold(self, claim: Claim) -> Claim:
        self._held.add(claim)
        self._watching = self._watching or asyncio.create_task(self._watch())
        return claim

    async def _watch(self) -> None:
        """Renew our leases, and set `Claim.lost` on runs that were cancelled or taken over."""

        def epochs(db: Connection) -> dict[int, int]:
            numbers = [claim.number for claim in held]
            self._database.renew_leases(db, numbers)
            db.commit()
            return dict(db.execute(_EPOCHS, {"numbers": numbers}).all())

        while self._held or self._unreleased:
            await asyncio.sleep(WATCH_EVERY)
            held = list(self._held)
            with suppress(ConcilioError):
                current = await self._read(epochs)
                for claim in held:
                    if current.get(claim.number) != claim.epoch and claim in self._held:
                        claim.lost.set()
            if self._unreleased:
                await self._flush_releases()
        self._watching = None

    async def amend(self, run: str, decide: Callable[[Stored], Batch], *, queue: bool) -> None:
        def work(db: Connection) -> Batch:
            row = self._row(db, run, lock=True)
            batch = decide(Stored(run, *rows.read(db, row.number), row.attended))
            rows.write(db, self._database.words, [(row.number, batch)])
            goes_on = batch.index is not None and batch.index.summary.status == "running"
            self._raise_epoch(db, row, QUEUED if queue and goes_on else None)
            return batch

        if (await self._write(work)).erased:
            await self._threads.purge()

    async def read(self, run: str) -> Stored:
        def work(db: Connection) -> Stored:
            row = self._row(db, run)
            bodies, stored_texts = rows.read(db, row.number)
            # Someone may have claimed it, and added events, since the row was read.
            now = row if row.attended else self._row(db, run)
            attended = now.attended or now.epoch != row.epoch
            return Stored(run, bodies, stored_texts, attended, rows.links_to(db, run))

        return await self._read(work)

    async def count(self, run: str) -> int:
        number = select(runs.c.number).where(runs.c.id == run).scalar_subquery()
        last = select(func.max(events.c.number)).where(events.c.run == number)
        return await self._read(lambda db: db.scalar(last) or 0)

    async def find(self, reference: str) -> str:
        prefix, statement = reference.strip().lower(), select(runs.c.id)
        if prefix == "last":
            statement = statement.order_by(runs.c.number.desc()).limit(1)
        elif re.fullmatch(r"[0-9a-f]{1,32}", prefix):
            statement = statement.where(id_starts_with(prefix)).limit(5)
        else:
            fix = "Give an id, the start of one, or `last`."
            raise NoSuchRun(f"`{reference[:80]}` does not name a run", fix)
        match await self._read(lambda db: list(db.scalars(statement))):
            case [str(run)]:
                return run
            case [] if prefix == "last":
                raise NoSuchRun("no run is stored yet", 'Start one: concilio ask "QUESTION"')
            case []:
                raise NoSuchRun(f"no run starts with {prefix}", "`concilio list` shows them.", "")
            case several:
                fix = f"Give more of its id: {', '.join(run[:12] for run in several)}."
                raise NoSuchRun(f"several runs start with {prefix}", fix)

    async def summaries(self, query: Query) -> list[Summary]:
        work = partial(listing.summaries, database=self._database, query=query)
        if query.words:
            await self._backfill.of_all()
        found = await self._read(work)
        return await self._read(work) if await self._backfill.of([it.id for it in found]) else found

    async def figures(self, query: Query) -> list[Mapping[str, Any]]:
        await self._backfill.of_all()
        return await self._read(partial(listing.figures, database=self._database, query=query))

    async def ceremonies(self) -> list[str]:
        names = select(runs.c.ceremony).distinct()
        return sorted(await self._read(lambda db: db.scalars(names).all()))

    async def unattended(self, most: int | None = None) -> list[str]:
        def work(db: Connection) -> list[str]:
            idle = select(runs.c.id).where(_GOING, ~self._driven(db))
            return list(db.scalars(idle.order_by(runs.c.number).limit(most)))

        return await self._read(work)

    async def driver_status(self, run: str) -> DriverStatus:
        def work(db: Connection) -> DriverStatus:
            row, progress = self._row(db, run), 0
            if row.crashes:
                progress = db.scalar(select(func.count()).where(texts.c.run == row.number)) or 0
            return DriverStatus(status_of(row), _is_driven(row), _crashes(row, progress))

        return await self._read(work)

    async def backlog(self) -> Backlog:
        def work(db: Connection) -> Backlog:
            driven, waiting = self._driven(db), runs.c.status == "waiting"
            kinds = (_GOING & ~driven, _GOING & driven, waiting)
            counts = select(*(func.count().filter(kind) for kind in kinds))
            return Backlog(*map(int, db.execute(counts.where(_GOING | waiting)).one()))

        return await self._read(work)

    def _driven(self, db: Connection) -> ColumnElement[bool]:
        return self._database.attended(db) & (runs.c.driver != QUEUED)

    async def delete(self, run: str) -> None:
        def work(db: Connection) -> None:
            row = self._row(db, run, lock=True)
            if _is_driven(row):
                raise Conflict(f"run {run[:8]} is running", "Cancel it first.")
            rows.erase(db, self._database.words, row.number)

        await self._write(work)
        await self._threads.purge()

    async def calibrated(self, result: Calibration) -> None:
        row = {"judge": rows.storable(result.judge), "result": result.model_dump_json()}
        await self._write(lambda db: db.execute(insert(calibrations), row))

    async def calibrations(self, judges: Sequence[str]) -> list[Calibration]:
        names = [rows.storable(judge) for judge in judges]
        wanted = select(calibrations.c.result).where(calibrations.c.judge.in_(names))
        stored = await self._read(
            lambda db: list(db.scalars(wanted.order_by(calibrations.c.number)))
        )
        results = map(Calibration.model_validate_json, stored)
        return list({(result.judge, result.method): result for result in results}.values())

    async def sign_out(self, session: str, until: float) -> None:
        def work(db: Connection) -> None:
            over = (sign_outs.c.until < time.time()) | (sign_outs.c.session == session)
            db.execute(delete(sign_outs).where(over))
            db.execute(insert(sign_outs), {"session": session, "until": until})

        await self._write(work)

    async def is_signed_out(self, session: str) -> bool:
        found = select(1).where(sign_outs.c.session == session)
        return bool(await self._read(lambda db: db.scalar(found)))

    async def close(self) -> None:
        self._patience = 0
        if self._watching:
            self._watching.cancel()
        if self._committing:
            await self._committing
        # A cancelled `claim()` may have committed without reaching `_held`, so release by driver.
        if self._has_claimed or self._held or self._unreleased:
            ours = update(runs).where(runs.c.driver == self._database.driver)
            with suppress(ConcilioError):  # The leases then expire by themselves.
                await self._write(lambda db: db.execute(ours.values(driver=None)))
        await self._threads.close()

    def _row(self, db: Connection, run: str, *, lock: bool = False) -> RunRow:
        if lock:
            db.execute(select(runs.c.number).where(runs.c.id == run).with_for_update())
        wanted = select(
            *runs.c["number", "epoch", "driver", "status", "crashes", "progress"],
            self._database.attended(db).label("attended"),
        )
        if row := db.execute(wanted.where(runs.c.id == run)).first():
            return row
        raise NoSuchRun(f"run {run} is not in the store")

    def _raise_epoch(self, db: Connection, row: RunRow, driver: str | None, **more: int) -> None:
        change = update(runs).where(runs.c.number == row.number)
        db.execute(change.values({"epoch": row.epoch + 1, "driver": driver, "crashes": 0} | more))


def _is_driven(row: RunRow) -> bool:
    return bool(row.attended and row.driver != QUEUED)


def _crashes(row: RunRow, progress: int) -> int:
    """Consecutive crashes without progress. A replay stores no text, so a new text is progress."""
    before: int = row.crashes if progress == row.progress else 0
    return before + (row.driver is not None and not row.attended)


def _claim_key(claim: Claim) -> dict[str, int]:
    return {"n": claim.number, "e": claim.epoch}


def _append(db: Connection, words: WordIndex, group: Sequence[Append], again: bool) -> set[Claim]:
    """Write the batches whose claims still hold, and return the claims that do not."""
    numbers = [claim.number for claim, _, _ in group]
    epochs = dict(db.execute(_LOCK_EPOCHS, {"numbers": numbers}).all())
    fresh = [(claim, batch) for claim, batch, _ in group if epochs.get(claim.number) == claim.epoch]
    batches = [(claim.number, batch) for claim, batch in fresh]
    if again:  # The previous attempt may have committed although it reported an error.
        batches = [(run, batch) for run, batch in batches if not rows.holds(db, run, batch.first)]
    rows.write(db, words, batches)
    if last := [_claim_key(claim) for claim, batch in fresh if batch.last]:
        db.execute(_RELEASE, last)
    return {claim for claim, _, _ in group} - {claim for claim, _ in fresh}
