"""The engine as programs use it. Every front door goes through this."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Unpack, overload

from pydantic import BaseModel

from concilio import __version__
from concilio.api import adhoc, following, intake
from concilio.api.adhoc import Asking, Deliberating, Seat
from concilio.api.archive import Archive
from concilio.api.intake import AnswerOptions, ModelLike, Options, Sources, UserObjects
from concilio.api.screening import Screen
from concilio.api.typed import TypedRecord, as_check, as_typed, contract_of
from concilio.api.wiring import Wiring
from concilio.ceremony import loading
from concilio.ceremony.casting import cast
from concilio.ceremony.checks import find_checks
from concilio.ceremony.council import Council, Setup
from concilio.ceremony.estimate import Estimate, Known, estimate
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
from concilio.journal.summary import EARLIER
from concilio.journal.values import FINISHED, GOING, Person, QuestionKind
from concilio.ports import Check, Job, Price, Stale, Store, UserModel, Watcher
from concilio.providers.prices import free
from concilio.rules.versions import CURRENT, rules_of
from concilio.settings import Settings
lazy from concilio.api import lineage

log = logging.getLogger("concilio")

CeremonyLike = str | PathLike[str] | Mapping[str, Any] | Ceremony
"""A path, a name in the catalogue, a definition, or what `Engine.load` gave."""
APPROVABLE: tuple[QuestionKind, ...] = ("approval", "tie", "execution", "confirmation")
SEAT: tuple[QuestionKind, ...] = ("seat",)


@dataclass(frozen=True)
class Prepared:
    """A run that passed every check and has yet to be stored."""

    start: e.RunStarted
    ceremony: Ceremony
    objects: UserObjects
    given: Sequence[e.Event] = ()
    """Facts that it starts with, such as proposals that are only to be judged."""

    def journal(self) -> Journal:
        """A new journal that starts now, so that loading a model is not counted as run time."""
        now = {"at": e.now()}
        journal = Journal.begin(self.start.model_copy(update=now))
        for event in self.given:
            journal.add(event.model_copy(update=now))
        return journal

    def with_start(self, **fields: Any) -> Prepared:
        """With another `id`, a `traceparent` and so on."""
        return replace(self, start=self.start.model_copy(update=fields))


class Engine(Archive):
    """Runs ceremonies. Use it as `async with`, on one event loop, for any number of runs."""

    def __init__(
        self,
        *,
        store: str | PathLike[str] | Store | None = None,
        config: str | PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        models: Mapping[str, UserModel] | None = None,
        validators: Mapping[str, Check | type[BaseModel]] | None = None,
        executors: Mapping[str, Callable[[Job], Any]] | None = None,
        watchers: Sequence[Watcher] = (),
        stream: bool = False,
        notify: Callable[[str], None] = log.info,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(store, settings=Settings.load(config, env))
        self.wiring = Wiring(self.settings, executors or {}, notify)
        self.watchers = [*watchers, following.Teller(), *self.wiring.telemetry.watchers]
        self._objects = UserObjects(
            {f"python:{n}": m for n, m in (models or {}).items()},
            {name: as_check(it) for name, it in (validators or {}).items()},
        )
        self._objects_of: dict[str, UserObjects] = {}
        self._options, self._stream = options, stream
        self._followed: set[asyncio.Task[Any]] = set()
        self.shared_budget: Budget | None = None
        intake.setup_of(options, self._objects, Setup())

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        for task in self._followed:
            task.cancel()
        await asyncio.gather(*self._followed, return_exceptions=True)
        await self.wiring.close()
        await super().__aexit__(kind, error, trace)

    def load(self, ceremony: CeremonyLike, objects: UserObjects | None = None) -> Ceremony:
        """The checked ceremony. Raises `BadCeremony`, which lists every mistake."""
        if isinstance(ceremony, Ceremony):
            return ceremony

        def checks(names: Any) -> Mapping[str, Check]:
            return find_checks(names, (objects or self._objects).checks)

        if isinstance(ceremony, Mapping):
            return loading.define(ceremony, checks)
        return loading.load(Path(ceremony), checks)

    async def run(
        self,
        ceremony: CeremonyLike,
        inputs: Mapping[str, Any] | None = None,
        sources: Sources = (),
        *,
        by: str | Person | None = None,
        **options: Unpack[Options],
    ) -> Record:
        """Run to the end, or until it must wait. A run that fails is returned, not raised."""
        return await self.start(await self.prepare(ceremony, inputs, sources, by=by, **options))

    def follow[R: Record](self, run: Coroutine[Any, Any, R]) -> following.Following[R]:
        """Start a call such as `engine.ask(...)`. Loop over it for updates; await its record."""
        followed = following.Following(run)
        self._followed.add(followed.task)
        followed.task.add_done_callback(self._followed.discard)
        return followed

    @overload
    async def ask(self, question: str, *, output: None = None, **how: Unpack[Asking]) -> Record: ...
    @overload
    async def ask[T: BaseModel](
        self, question: str, *, output: type[T], **how: Unpack[Asking]
    ) -> TypedRecord[T]: ...
    async def ask(
        self,
        question: str,
        *,
        output: type[BaseModel] | None = None,
        seats: int | None = None,
        rounds: int = 1,
        inputs: Mapping[str, Any] | None = None,
        sources: Sources = (),
        follow: str | None = None,
        **how: Any,
    ) -> Record:
        """Put one question to a council. With `options`, every seat takes one of them.

        With `output`, a pydantic class, the decision is such an object, in `record.output`.
        With `follow`, a run, the seats get its question, decision, dissent and sources.
        """
        terms = {name: how.pop(name) for name in adhoc.TERMS if name in how}
        by, objects = how.pop("by", None), self._objects.copy()
        setup = self.setup(how, objects)  # type: ignore[arg-type]
        size, names = setup.council_size, list(inputs or {})
        definition = adhoc.question(question, seats, rounds, size, names, **terms)
        definition["steps"][0]["config"] |= contract_of(output, objects, {})
        prepared = await self.prepare_with(setup, objects, definition, inputs, sources, by, follow)
        return as_typed(await self.start(prepared), output)

    async def revisit(
        self,
        run: str,
        inputs: Mapping[str, Any] | None = None,
        sources: Sources = (),
        *,
        without: Collection[str] = (),
        by: str | Person | None = None,
        **options: Unpack[Options],
    ) -> Record:
        """Decide anew, on its files as they are today. Once this completes it supersedes `run`.

        `inputs` and `sources` replace those of the same name, and `without` leaves sources out.
        """
        earlier = await self.trusted_record(run)
        return await self.start(
            await self.prepare_revisit(earlier, inputs, sources, without, by=by, **options)
        )

    async def prepare_revisit(
        self,
        earlier: Record,
        inputs: Mapping[str, Any] | None = None,
        sources: Sources = (),
        without: Collection[str] = (),
        *,
        may_read: Callable[[Path], bool] = lambda _: True,
        by: str | Person | None = None,
        **options: Unpack[Options],
    ) -> Prepared:
        """Its own models and limits hold, as on resuming, unless `options` has others."""
        lineage.check_revisit(earlier, (await self.store.read(earlier.id)).later)
        objects = self._objects.copy()
        setup = intake.setup_of(options, objects, earlier.setup)
        setup = setup.model_copy(update={"ceiling": setup.ceiling or self.settings.ceiling})
        material = await asyncio.to_thread(
            lambda: lineage.carried(earlier, intake.read(sources), without, may_read)
        )
        ceremony, given = lineage.ceremony_of(earlier), earlier.inputs | dict(inputs or {})
        prepared = await self.prepare_with(setup, objects, ceremony, given, material, by)
        return prepared.with_start(**lineage.revisiting(earlier, prepared.start))

    @overload
    async def deliberate(
        self, task: str, *, output: None = None, **how: Unpack[Deliberating]
    ) -> Record: ...
    @overload
    async def deliberate[T: BaseModel](
        self, task: str, *, output: type[T], **how: Unpack[Deliberating]
    ) -> TypedRecord[T]: ...
    async def deliberate(
        self,
        task: str,
        *,
        output: type[BaseModel] | None = None,
        council: Sequence[Seat | ModelLike] = (),
        constraints: Sequence[str] = (),
        validators: Sequence[Check | str | Mapping[str, Any]] = (),
        rounds: int = 1,
        sources: Sources = (),
        config: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Record:
        """One deliberation. `config` takes any other key of a step's `config`."""
        objects = self._objects.copy()
        setup = self.setup(options, objects)
        step = {"constraints": constraints, "rounds": rounds, **(config or {})}
        definition = adhoc.deliberation(task, council, validators, step, setup, objects)
        settings = definition["steps"][0]["config"]
        settings |= contract_of(output, objects, settings)
        return as_typed(await self._run_as_cast(definition, sources, setup, objects), output)

    async def delegate(
        self,
        task: str,
        sources: Sources,
        *,
        briefs: Sequence[Mapping[str, Any]] = (),
        workers: Sequence[ModelLike] = (),
        config: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Record:
        """One delegate step. The first model plans, unless `briefs` are given, and joins."""
        objects = self._objects.copy()
        setup = self.setup(options, objects)
        step = {"briefs": briefs, **(config or {})}
        definition = adhoc.delegation(task, workers, step, setup, objects)
        return await self._run_as_cast(definition, sources, setup, objects)

    async def _run_as_cast(
        self, definition: CeremonyLike, sources: Sources, setup: Setup, objects: UserObjects
    ) -> Record:
        """The definition already names each seat's model, so the setup must not replace them."""
        setup = setup.model_copy(update={"models": ()})
        return await self.start(await self.prepare_with(setup, objects, definition, {}, sources))

    def setup(self, options: Options, objects: UserObjects) -> Setup:
        """A new run's options, over the engine's."""
        usual = self.settings.usual_models
        base = Setup(
            default_model=next(iter(usual), None),
            usual_council=usual if usual[1:] else (),
            usual_judges=self.settings.usual_judges,
            ceiling=self.settings.ceiling,
        )
        return intake.setup_of(options, objects, intake.setup_of(self._options, objects, base))

    async def prepare(
        self,
        ceremony: CeremonyLike,
        inputs: Mapping[str, Any] | None = None,
        sources: Sources = (),
        *,
        by: str | Person | None = None,
        follow: str | None = None,
        **options: Unpack[Options],
    ) -> Prepared:
        """Check a run and choose its councils. Nothing is stored, loaded or called."""
        objects = self._objects.copy()
        return await self.prepare_with(
            self.setup(options, objects), objects, ceremony, inputs, sources, by, follow
        )

    async def prepare_with(
        self,
        setup: Setup,
        objects: UserObjects,
        ceremony: CeremonyLike,
        inputs: Mapping[str, Any] | None = None,
        sources: Sources = (),
        by: str | Person | None = None,
        follow: str | None = None,
    ) -> Prepared:
        ceremony, screen = self.load(ceremony, objects), Screen(self.settings.keys)
        if earlier := await self.trusted_record(follow) if follow is not None else None:
            ceremony, inputs = lineage.taking_a_briefing(ceremony), {**(inputs or {})}
            inputs[EARLIER] = lineage.briefing(earlier)
            sources = lineage.carried(earlier, await asyncio.to_thread(intake.read, sources))
        given = intake.inputs_of(ceremony, inputs or {}, screen)
        if sources:
            read, skipped = await asyncio.to_thread(intake.sources_of, ceremony, sources, screen)
        else:
            read, skipped = intake.sources_of(ceremony, (), screen)
        intake.check_material(ceremony, given, read)
        councils = cast(ceremony, setup, self.wiring.addresses())
        self.wiring.check_prices(_models(councils), setup)
        judging = {(judge, c.method) for c in councils.values() for judge in c.judges}
        examined = await self.store.calibrations(list({judge for judge, _ in judging}))
        definition = ceremony.model_dump_json(exclude={"sources"}, exclude_none=True)
        definition = screen(definition, "the task")
        start = e.RunStarted(
            id=secrets.token_hex(16),
            definition=definition,
            inputs=given,
            sources=read,
            skipped=skipped,
            masked=tuple(screen.masked),
            setup=setup,
            cast=councils,
            calibrations=tuple(c for c in examined if (c.judge, c.method) in judging),
            rules=CURRENT,
            versions={"concilio": __version__, **self.wiring.price_list_version(_models(councils))},
            requested_by=self.settings.person(by),
            follows=earlier.id if earlier else None,
        )
        return Prepared(start, ceremony, objects)

    def estimate(self, prepared: Prepared, *, priced_only: bool = False) -> Estimate:
        """The calls, tokens and price that a run will take.

        With `priced_only`, a model with no known price counts as free, as it does for the ceiling.
        """
        start = prepared.start
        inputs, sources = (
            {i.name: i.text for i in start.inputs},
            {s.id: s.text for s in start.sources},
        )

        def price(model: str) -> Price | None:
            return self.wiring.price(model) or (free if priced_only else None)

        known = Known(price, self.wiring.may_think, self.wiring.context)
        return estimate(prepared.ceremony, start.cast, inputs, sources, known)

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

    async def approve(
        self, run: str, reason: str, *, choose: str | None = None, **how: Unpack[AnswerOptions]
    ) -> Record:
        """Open a gate, settle a tie or confirm an execution, and carry the run on.

        `choose` names another proposal than the judge's, by its id or its author.
        """
        return await self._decide(run, APPROVABLE, True, reason, choose, **how)

    async def reject(self, run: str, reason: str, **how: Unpack[AnswerOptions]) -> Record:
        """Refuse what the run waits for. For a person's seat, that is to make no proposal."""
        return await self._decide(run, APPROVABLE + SEAT, False, reason, None, **how)

    async def answer(self, run: str, text: str, **how: Unpack[AnswerOptions]) -> Record:
        """Give the proposal of a person's seat, and carry the run on."""
        return await self._decide(run, SEAT, True, text, None, **how)

    async def _decide(
        self,
        run: str,
        kinds: Collection[QuestionKind],
        approved: bool,
        text: str,
        choice: str | None,
        *,
        by: str | Person | None = None,
        subject: str | None = None,
        shown: str | None = None,
        queue: bool = False,
    ) -> Record:
        who, screen = self.settings.person(by), Screen(self.settings.keys)
        text = screen(text, "the answer")

        def decide(journal: Journal, _attended: bool) -> None:
            question = people.question_meant(journal.record, kinds, subject, shown)
            answer = people.answered(journal.record, question, who, approved, text, choice)
            journal.add(answer.model_copy(update={"masked": bool(screen.masked) or None}))
            if journal.record.status == "waiting":  # Other answers are due, so seal it again.
                journal.seal(self.signer)

        record = await self.amend(run, decide, queue=queue)
        if record.status == "running" and not queue:
            with suppress(Conflict):  # A server on the same store was quicker.
                return await self.take_up(record.id)
        return record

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
        self.wiring.check_prices(_models(councils or record.cast), setup)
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
                name: await self.wiring.deploy(name, objects.models) for name in _models(councils)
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


def _models(councils: Mapping[str, Council]) -> list[str]:
    return list(dict.fromkeys(m for c in councils.values() for m in (*c.models, *c.fallbacks)))


def _choices(setup: Setup) -> tuple[Any, ...]:
    return setup.models, setup.judges, setup.fallbacks
