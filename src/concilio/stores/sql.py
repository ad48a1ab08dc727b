"""The store, on any SQL database. One thread writes, and commits for many runs at once."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, bindparam, func, insert, select, update
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from concilio.domain.errors import ConcilioError, Conflict, NoSuchRun
from concilio.domain.summary import Query, Summary
from concilio.domain.values import Calibration
from concilio.ports import Batch, Claim, Stale, Stored
from concilio.stores import rows
from concilio.stores.database import Database
from concilio.stores.schema import QUEUED, calibrations, events, indexes, runs

T = TypeVar("T")
Append = tuple[Claim, Batch, "asyncio.Future[None]"]

WATCH_EVERY = 0.5
"""Seconds between looks at whether our runs are still ours."""

_EPOCHS = select(runs.c.number, runs.c.epoch).where(
    runs.c.number.in_(bindparam("numbers", expanding=True))
)
_LOCK_EPOCHS = _EPOCHS.order_by(runs.c.number).with_for_update()
_LET_GO = (
    update(runs)
    .where(runs.c.number == bindparam("n"), runs.c.epoch == bindparam("e"))
    .values(driver=None)
)


class SqlStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "concilio-store")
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
            row = rows.summary_row(batch.index.summary) | {"epoch": 1, "driver": driver}
            try:
                number: int = db.execute(insert(runs), row).inserted_primary_key[0]  # type: ignore[index]
            except IntegrityError:
                raise Conflict(f"run {run} already exists") from None
            db.execute(insert(indexes), {"run": number, **rows.index_row(batch.index)})
            rows.write(db, [(number, batch)])
            if driver != QUEUED:
                self._database.show_presence(db, [number])
            return number

        return await self._write(work)

    async def claim(self, run: str) -> tuple[Claim, Stored]:
        def work(db: Connection) -> tuple[int, int, Stored]:
            row = self._row(db, run, lock=True)
            if row.attended and row.driver != QUEUED:
                fix = f"Follow it with `concilio show {run[:8]}`, or `concilio cancel` it."
                raise Conflict(f"run {run[:8]} is already being driven", fix)
            self._raise_epoch(db, row, self._database.driver)
            self._database.show_presence(db, [row.number])
            return row.number, row.epoch + 1, Stored(run, *rows.read(db, row.number), True)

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
                stale, failure = await self._write(lambda db: _append(db, group)), None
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

    async def release(self, claim: Claim) -> None:
        if claim in self._held:
            self._held.discard(claim)
            self._unreleased.append(claim)
            if not claim.lost.is_set():  # Else the store may be failing: leave it to the watch.
                await self._let_go()

    async def _let_go(self) -> None:
        claims, self._unreleased = self._unreleased, []
        try:
            await self._write(lambda db: db.execute(_LET_GO, [_which(c) for c in claims]))
        except ConcilioError:
            self._unreleased += claims

    def _hold(self, claim: Claim) -> Claim:
        self._held.add(claim)
        self._watching = self._watching or asyncio.create_task(self._watch())
        return claim

    async def _watch(self) -> None:
        """Tell drivers whose runs were cancelled or taken over, even in the middle of a call."""

        def epochs(db: Connection) -> dict[int, int]:
            numbers = [claim.number for claim in held]
            self._database.show_presence(db, numbers)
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
                await self._let_go()
        self._watching = None

    async def amend(self, run: str, decide: Callable[[Stored], Batch], *, queue: bool) -> None:
        def work(db: Connection) -> Batch:
            row = self._row(db, run, lock=True)
            batch = decide(Stored(run, *rows.read(db, row.number), row.attended))
            rows.write(db, [(row.number, batch)])
            goes_on = batch.index is not None and batch.index.summary.status == "running"
            self._raise_epoch(db, row, QUEUED if queue and goes_on else None)
            return batch

        if (await self._write(work)).erased:
            await self._purge()

    async def read(self, run: str) -> Stored:
        def work(db: Connection) -> Stored:
            row = self._row(db, run)
            return Stored(run, *rows.read(db, row.number), row.attended)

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
            statement = statement.where(runs.c.id.between(prefix, prefix.ljust(32, "f"))).limit(5)
        else:
            fix = "Give an id, the start of one, or `last`."
            raise NoSuchRun(f"`{reference[:80]}` does not name a run", fix)
        match await self._read(lambda db: list(db.scalars(statement))):
            case [str(run)]:
                return run
            case [] if prefix == "last":
                raise NoSuchRun("no run is stored yet", 'Start one: concilio ask "QUESTION"')
            case []:
                raise NoSuchRun(f"no run starts with {prefix}", "`concilio list` shows them.")
            case several:
                fix = f"Give more of its id: {', '.join(run[:12] for run in several)}."
                raise NoSuchRun(f"several runs start with {prefix}", fix)

    async def summaries(self, query: Query) -> list[Summary]:
        def work(db: Connection) -> list[Summary]:
            attended = self._database.attended(db)
            found = db.execute(
                rows.matching(select(runs, attended.label("attended")), query, attended)
            )
            return [
                Summary.model_validate(row._asdict() | {"status": _status(row)}) for row in found
            ]

        return await self._read(work)

    async def figures(self, query: Query) -> list[Mapping[str, Any]]:
        def work(db: Connection) -> list[Mapping[str, Any]]:
            attended = self._database.attended(db)
            wanted = select(
                runs.c.id,
                runs.c.ceremony,
                runs.c.status,
                attended.label("attended"),
                indexes.c.figures,
            ).join(indexes, indexes.c.run == runs.c.number)
            return [
                json.loads(row.figures)
                | {"id": row.id, "ceremony": row.ceremony, "status": _status(row)}
                for row in db.execute(rows.matching(wanted, query, attended))
            ]

        return await self._read(work)

    async def unattended(self) -> list[str]:
        def work(db: Connection) -> list[str]:
            idle = ~self._database.attended(db) | (runs.c.driver == QUEUED)
            going = runs.c.status.in_(["running", "interrupted"])
            return list(db.scalars(select(runs.c.id).where(going, idle).order_by(runs.c.number)))

        return await self._read(work)

    async def delete(self, run: str) -> None:
        def work(db: Connection) -> None:
            row = self._row(db, run, lock=True)
            if row.attended:
                raise Conflict(f"run {run[:8]} is running", "Cancel it first.")
            rows.erase(db, row.number)

        await self._write(work)
        await self._purge()

    async def calibrated(self, result: Calibration) -> None:
        row = {"judge": result.judge, "result": result.model_dump_json()}
        await self._write(lambda db: db.execute(insert(calibrations), row))

    async def calibrations(self, judges: Sequence[str]) -> list[Calibration]:
        wanted = select(calibrations.c.result).where(calibrations.c.judge.in_(judges))
        stored = await self._read(
            lambda db: list(db.scalars(wanted.order_by(calibrations.c.number)))
        )
        results = map(Calibration.model_validate_json, stored)
        return list({(result.judge, result.method): result for result in results}.values())

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        if self._committing:
            await self._committing
        await asyncio.get_running_loop().run_in_executor(self._thread, self._database.close)
        self._thread.shutdown()

    def _row(self, db: Connection, run: str, *, lock: bool = False) -> Row[*tuple[Any, ...]]:
        if lock:
            db.execute(select(runs.c.number).where(runs.c.id == run).with_for_update())
        attended = self._database.attended(db)
        wanted = select(runs.c.number, runs.c.epoch, runs.c.driver, attended.label("attended"))
        if row := db.execute(wanted.where(runs.c.id == run)).first():
            return row
        raise NoSuchRun(f"run {run} is not in the store")

    def _raise_epoch(self, db: Connection, row: Row[*tuple[Any, ...]], driver: str | None) -> None:
        change = update(runs).where(runs.c.number == row.number)
        db.execute(change.values(epoch=row.epoch + 1, driver=driver))

    async def _purge(self) -> None:
        await asyncio.to_thread(self._guarded, self._database.purge)

    async def _read(self, work: Callable[[Connection], T]) -> T:
        def reading() -> T:
            with self._database.reading() as db:
                return work(db)

        return await asyncio.to_thread(self._guarded, reading)

    async def _write(self, work: Callable[[Connection], T]) -> T:
        def writing() -> T:
            with self._database.writing() as db:
                return work(db)

        return await asyncio.get_running_loop().run_in_executor(
            self._thread, self._guarded, writing
        )

    def _guarded(self, work: Callable[[], T]) -> T:
        failures: tuple[type[Exception], ...] = (SQLAlchemyError, OSError, *self._database.errors)
        try:
            return work()
        except failures as error:
            raise self._database.explain(error) from error


def _status(row: Row[*tuple[Any, ...]]) -> str:
    return "interrupted" if row.status == "running" and not row.attended else str(row.status)


def _which(claim: Claim) -> dict[str, int]:
    return {"n": claim.number, "e": claim.epoch}


def _append(db: Connection, group: Sequence[Append]) -> set[Claim]:
    """Write the batches whose claims still hold, and return the claims that do not."""
    numbers = [claim.number for claim, _, _ in group]
    epochs = dict(db.execute(_LOCK_EPOCHS, {"numbers": numbers}).all())
    fresh = [(claim, batch) for claim, batch, _ in group if epochs.get(claim.number) == claim.epoch]
    rows.write(db, [(claim.number, batch) for claim, batch in fresh])
    if last := [_which(claim) for claim, batch in fresh if batch.last]:
        db.execute(_LET_GO, last)
    return {claim for claim, _, _ in group} - {claim for claim, _ in fresh}
