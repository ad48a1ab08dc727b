"""One run for each case, under one budget. A case's run has the same id every time."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from concilio.api.allowance import Allowance
from concilio.api.engine import Engine
from concilio.api.intake import Sources
from concilio.api.prepared import Prepared
from concilio.assess.cases import Case, Cases
from concilio.assess.results import Result
from concilio.ceremony.council import Setup
from concilio.ceremony.model import Ceremony
from concilio.engine.calls.budget import Budget
from concilio.errors import UsageError
from concilio.journal.record import Record
from concilio.journal.values import FINISHED
from concilio.rules.versions import is_stuck

FAILURES_IN_A_ROW = 10
"""Calls given up in that many runs mean that the fault is not in the cases."""
_SAME_CASE: dict[str, Any] = {"definition": True, "inputs": True, "sources": True}
_SAME_RUN: dict[str, Any] = _SAME_CASE | {"cast": True, "setup": {"fast"}}


@dataclass
class Batch:
    engine: Engine
    ceremony: Ceremony
    cases: Cases
    sources: Sources
    label: str = ""
    """Runs under another label are not reused."""
    results: list[Result] = field(default_factory=list)
    """One for each case, as it stands."""
    stopped: str | None = None
    """Why no more runs were started."""
    _used: Allowance = field(default_factory=Allowance)
    _pending: list[tuple[int, str]] = field(default_factory=list)
    _failures: int = 0

    async def _prepared(self, case: Case) -> Prepared:
        try:
            return await self.engine.prepare(self.ceremony, case.inputs, self.sources)
        except UsageError as error:
            missing = any(name not in case.inputs for name in self.ceremony.inputs.required)
            fix = "Fill that cell, or delete the row." if missing else error.fix
            raise UsageError(f"{self.cases.file}, {case.row.place}: {error.message}", fix) from None

    async def plan(self, *, estimate: Callable[[Prepared], None] | None = None) -> None:
        """Check every case, and find what earlier commands did. Nothing is stored or called."""
        signer, seen = await self.engine.load_signer(), Counter[str]()
        # Going on with another model must not hand a case to an executor a second time.
        same = _SAME_CASE if any(it.config.acts for it in self.ceremony.steps) else _SAME_RUN
        for number, case in enumerate(self.cases.cases):
            prepared = await self._prepared(case)
            what = sha256(prepared.start.model_dump_json(include=same).encode()).hexdigest()
            seen[what] += 1
            # Signed, so that the id gives away nothing of the inputs once they are redacted.
            signed = signer.sign(
                json.dumps(["concilio batch", self.label, what, seen[what]]).encode()
            )
            run, record = sha256(signed.encode()).hexdigest()[:32], None
            if await self.engine.store.count(run):
                self._used.take(record := await self.engine.trusted_record(run))
            self.results.append(Result.of(record, case.expected) if record else Result())
            if record is None or _can_go_on(record):
                self._pending.append((number, run))
                if estimate:
                    estimate(prepared)

    @property
    def settled(self) -> int:
        """How many cases need no more from this command."""
        return len(self.results) - len(self._pending)

    async def run(self, limits: Setup, at_once: int, done: Callable[[Result], None]) -> None:
        """What earlier commands spent on these cases counts against the limits."""
        self.engine.shared_budget = Budget(limits, self._used.calls, self._used.spent)
        # Rows that failed before come last, so that they cannot hold the others up.
        pending = iter(sorted(self._pending, key=lambda it: self.results[it[0]].status == "failed"))

        async def work() -> None:
            for number, run in pending:
                if self.stopped:
                    return
                done(await self._run(number, run, limits))

        workers = [asyncio.create_task(work()) for _ in range(at_once)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)

    async def _run(self, number: int, run: str, limits: Setup) -> Result:
        case, failed_before = self.cases.cases[number], self.results[number].status == "failed"
        if self.results[number].run_id:
            record = await self.engine.resume_with(run, limits)
        else:
            prepared = await self._prepared(case)
            record = await self.engine.start(prepared.with_start(id=run, setup=limits))
        self.results[number] = Result.of(record, case.expected)
        no_reply = record.status == "failed" and (
            not record.steps or any(s.gaps for s in record.steps)
        )
        self._failures = self._failures + 1 if no_reply and not failed_before else 0
        if record.status == "waiting" and not record.waiting_for:
            self.stopped = record.reason
        elif self._failures >= FAILURES_IN_A_ROW:
            self.stopped = f"{FAILURES_IN_A_ROW} runs in a row failed. The last: {record.reason}"
        return self.results[number]


def _can_go_on(record: Record) -> bool:
    stuck = record.status == "failed" and is_stuck(record)
    return not (record.status in FINISHED or record.waiting_for or stuck)
