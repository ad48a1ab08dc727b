"""Storing, claiming and driving runs, each with the adapters that it needs."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from types import TracebackType
from typing import Any, Unpack

from concilio.api import intake
from concilio.api.archive import Archive
from concilio.api.intake import Options, UserObjects
from concilio.api.prepared import Prepared
from concilio.api.wiring import Wiring
from concilio.ceremony.casting import cast
from concilio.ceremony.checks import find_checks
from concilio.ceremony.council import Council, Setup
from concilio.ceremony.lint import check_names
from concilio.ceremony.model import Ceremony
from concilio.engine import people
from concilio.engine.calls.budget import Budget
from concilio.engine.drive import drive
from concilio.engine.journal_writer import JournalWriter, notify_watchers
from concilio.engine.run import Adapters, Run
from concilio.errors import Conflict, StoreError, UsageError
from concilio.journal import events as e
from concilio.journal.journal import Journal
from concilio.journal.record import Record
from concilio.journal.values import FINISHED, GOING, Person
from concilio.ports import Job, Stale, Store, Watcher
from concilio.rules.versions import rules_of
from concilio.settings import Settings


class Driver(Archive):
    """The part of `Engine` that starts a prepared run, or goes on with a stored one."""

    def __init__(
        self,
        store: str | PathLike[str] | Store | None,
        settings: Settings,
        executors: Mapping[str, Callable[[Job], Any]],
        notify: Callable[[str], None],
        objects: UserObjects,
        watchers: Sequence[Watcher],
        stream: bool,
    ) -> None:
        super().__init__(store, settings=settings)
        self.wiring = Wiring(settings, executors, notify)
        self._objects, self._stream = objects, stream
        self.watchers = [*watchers, *self.wiring.telemetry.watchers]
        self.shared_budget: Budget | None = None
        self._objects_of: dict[str, UserObjects] = {}

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        await self.wiring.close()
        await super().__aexit__(kind, error, trace)

    async def start(self, prepared: Prepared) -> Record:
        """Store a prepared run and drive it."""
        adapters = await self._adapters(prepared.start.cast, prepared.ceremony, prepared.objects)
        signer, journal = await self.load_signer(), prepared.journal()
        claim = await self.store.create(journal.record.id, batch := journal.take_batch(signer))
        notify_watchers(self.watchers, journal, batch, left=False)
        writer = JournalWriter(journal, self.store, claim, signer, self.watchers)
        return await self._drive(writer, adapters, prepared.objects)

    async def submit(self, prepared: Prepared) -> str:
        """Store a prepared run for `take_up`, here or elsewhere. `Conflict` if its id is taken."""
        await self._adapters(prepared.start.cast, prepared.ceremony, prepared.objects)
        signer, journal = await self.load_signer(), prepared.journal()
        await self.store.enqueue(prepared.start.id, batch := journal.take_batch(signer))
        notify_watchers(self.watchers, journal, batch, left=True)
        return prepared.start.id

    async def resume(
        self, run: str, *, by: str | Person | None = None, **options: Unpack[Options]
    ) -> Record:
        """Go on from the journal, on the run's own models and limits unless others are given."""
        return await self._claim(await self.store.find(run), options, self.settings.person(by))

    async def resume_with(self, run: str, setup: Setup) -> Record:
        """Like `resume`, with every model and limit as `setup` has it."""
        return await self._claim(run, setup, self.settings.person())

    async def take_up(self, run: str) -> Record:
        """Drive a run that is queued or was interrupted. One that has stopped is left as it is."""
        return await self._claim(await self.store.find(run), None, None)

    async def requeue(
        self, run: str, *, by: str | Person | None = None, **options: Unpack[Options]
    ) -> Record:
        """Like `resume`, but leave the driving to `take_up`."""

        def reopen(journal: Journal, attended: bool) -> None:
            if attended:
                raise Conflict(f"run {journal.record.id[:8]} is already running")
            objects, who = self._objects.copy(), self.settings.person(by)
            for event in self._resumption(journal.record, options, objects, who):
                journal.add(event)

        return await self.amend(run, reopen, queue=True)

    def _resumption(
        self, record: Record, options: Options | Setup, objects: UserObjects, by: Person | None
    ) -> list[e.Event]:
        councils = None
        setup = (
            options
            if isinstance(options, Setup)
            else intake.setup_of(options, objects, record.setup)
        )
        if _choices(setup) != _choices(record.setup):
            councils = cast(record.definition, setup, self.wiring.addresses())
        self.wiring.check_prices(models_in(councils or record.cast), setup)
        return people.resumption(record, setup, councils, by)

    async def _claim(self, run: str, options: Options | Setup | None, by: Person | None) -> Record:
        objects = self._objects_of.get(run, self._objects).copy()
        signer, trusted = await self.load_signer(), self.trusted_keys
        claim, stored = await self.store.claim(run)
        try:
            journal = Journal.take_up(stored, trusted)
            rules_of(journal.record)
            record, events = journal.record, []
            if options is not None:
                events = self._resumption(record, options, objects, by)
            elif record.status not in GOING:
                await self.store.release(claim)
                return record
            elif len(journal.events) > 1 and not isinstance(
                journal.events[-1], e.RunResumed | e.StepReopened
            ):
                events = people.resumption(record, record.setup, None, None)
            recast = events[0].cast if events and isinstance(events[0], e.RunResumed) else None
            adapters = await self._adapters(recast or record.cast, record.definition, objects)
        except BaseException:
            await self.store.release(claim)
            raise
        writer = JournalWriter(journal, self.store, claim, signer, self.watchers)
        for event in events:
            writer.add(event)
        return await self._drive(writer, adapters, objects)

    async def _adapters(
        self, councils: Mapping[str, Council], ceremony: Ceremony, objects: UserObjects
    ) -> Adapters:
        names = check_names(ceremony)
        checks = find_checks(names, objects.checks)
        if missing := names - set(checks):
            fix = "Install its package, or pass it as Engine(validators={NAME: ...})."
            raise UsageError(f"the check `{min(missing)}` is not here", fix)
        wanted = {name for step in ceremony.steps for name in step.config.executor_names}
        return Adapters(
            executors={name: self.wiring.executor(name) for name in wanted},
            deployments={
                name: await self.wiring.deploy(name, objects.models) for name in models_in(councils)
            },
            checks=checks,
            tools={n: self.wiring.tools(n) for it in ceremony.steps for n in it.config.tool_names},
            keys=self.settings.keys,
            stream=self._stream,
            budget=self.shared_budget,
        )

    async def _drive(
        self, writer: JournalWriter, adapters: Adapters, objects: UserObjects
    ) -> Record:
        record = writer.journal.record
        self._objects_of[record.id] = objects
        try:
            await drive(Run(writer, adapters))
        except Stale:
            record = await self.record(record.id)
        except StoreError as error:
            fix = (
                f"{error.fix} What was stored is safe. Go on with: concilio resume {record.id[:8]}"
            )
            raise StoreError(error.message, fix.strip()) from error
        finally:
            if record.status in FINISHED or objects == self._objects:
                self._objects_of.pop(record.id, None)
        return record


def models_in(councils: Mapping[str, Council]) -> list[str]:
    return list(dict.fromkeys(m for c in councils.values() for m in (*c.models, *c.fallbacks)))


def _choices(setup: Setup) -> tuple[Any, ...]:
    return setup.models, setup.judges, setup.fallbacks
