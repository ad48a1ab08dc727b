"""The engine as programs use it. Every front door goes through this.

This file prepares runs. `Engine` inherits driving them from `driver.py`, people's answers from
`answers.py`, and reading them from `archive.py`.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Unpack, overload

from pydantic import BaseModel

from concilio import __version__
from concilio.api import adhoc, following, intake
from concilio.api.adhoc import Asking, Deliberating, Seat
from concilio.api.answers import AnswerTaker
from concilio.api.driver import models_in
from concilio.api.intake import ModelLike, Options, Sources, UserObjects
from concilio.api.prepared import Prepared
from concilio.api.screening import Screen
from concilio.api.typed import TypedRecord, as_check, as_typed, contract_of
from concilio.ceremony import loading
from concilio.ceremony.casting import cast
from concilio.ceremony.checks import find_checks
from concilio.ceremony.council import Setup
from concilio.ceremony.estimate import Estimate, Known, estimate
from concilio.ceremony.model import Ceremony
from concilio.errors import NoSuchRun
from concilio.journal import events as e
from concilio.journal.record import Record
from concilio.journal.summary import EARLIER
from concilio.journal.values import Person
from concilio.ports import Check, Job, Price, Store, UserModel, Watcher
from concilio.providers.prices import free
from concilio.rules.versions import CURRENT
from concilio.settings import Settings
lazy from concilio.api import lineage

log = logging.getLogger("concilio")

CeremonyLike = str | PathLike[str] | Mapping[str, Any] | Ceremony
"""A path, a name in the catalogue, a definition, or what `Engine.load` gave."""


class Engine(AnswerTaker):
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
        objects = UserObjects(
            {f"python:{n}": m for n, m in (models or {}).items()},
            {name: as_check(it) for name, it in (validators or {}).items()},
        )
        settings, watchers = Settings.load(config, env), [*watchers, following.Teller()]
        super().__init__(store, settings, executors or {}, notify, objects, watchers, stream)
        self._options = options
        self._followed: set[asyncio.Task[Any]] = set()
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
        if EARLIER not in (inputs or {}) and (now := await self._successor_of(earlier.follows)):
            given[EARLIER] = lineage.briefing(now)
        prepared = await self.prepare_with(setup, objects, ceremony, given, material, by)
        return prepared.with_start(**lineage.revisiting(earlier, prepared.start))

    async def _successor_of(self, run: str | None) -> Record | None:
        """The decision that now stands in its place. None if it stands itself, or was deleted."""
        with suppress(NoSuchRun):
            if run and (later := (await self.record(run)).superseded_by):
                return await self._successor_of(later) or await self.trusted_record(later)
        return None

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
        without: Collection[str] = (),
        **options: Unpack[Options],
    ) -> Prepared:
        """Check a run and choose its councils. Nothing is stored, loaded or called.

        `without` leaves out sources of the run that it follows.
        """
        objects = self._objects.copy()
        return await self.prepare_with(
            self.setup(options, objects), objects, ceremony, inputs, sources, by, follow, without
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
        without: Collection[str] = (),
    ) -> Prepared:
        ceremony, screen = self.load(ceremony, objects), Screen(self.settings.keys)
        if earlier := await self.trusted_record(follow) if follow is not None else None:
            ceremony, inputs = lineage.taking_a_briefing(ceremony), {**(inputs or {})}
            inputs[EARLIER] = lineage.briefing(earlier)
            added = await asyncio.to_thread(intake.read, sources)
            own = [it for it in earlier.sources if it.id in ceremony.sources]  # It has them anew.
            sources = [it for it in lineage.carried(earlier, added, without) if it not in own]
        given = intake.inputs_of(ceremony, inputs or {}, screen)
        if sources:
            read, skipped = await asyncio.to_thread(intake.sources_of, ceremony, sources, screen)
        else:
            read, skipped = intake.sources_of(ceremony, (), screen)
        intake.check_material(ceremony, given, read)
        councils = cast(ceremony, setup, self.wiring.addresses())
        self.wiring.check_prices(models_in(councils), setup)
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
            versions={
                "concilio": __version__,
                **self.wiring.price_list_version(models_in(councils)),
            },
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
