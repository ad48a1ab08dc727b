"""The door for runs that other people submit: grants, limits and idempotency."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from concilio.api.engine import Engine
from concilio.api.intake import Options, UserObjects
from concilio.api.prepared import Prepared
from concilio.ceremony.casting import cast, provider_of
from concilio.ceremony.estimate import Estimate
from concilio.ceremony.model import Ceremony
from concilio.ceremony.steps import DeliberateConfig
from concilio.errors import ConcilioError, Conflict, Forbidden, UsageError
from concilio.hosting.ceremony_registry import CeremonyRegistry, RegisteredCeremony
from concilio.hosting.dispatch import Dispatcher
from concilio.hosting.policy import GrantedModels, Policy
from concilio.hosting.requests import Choices, DeliberationRequest, Revisiting, RunRequest
from concilio.journal.record import Record
from concilio.journal.values import Person
from concilio.text.strings import count, excerpt, fix_surrogates


class Busy(ConcilioError):
    """The queue is full. The same request may succeed later."""


class NotGranted(Forbidden):
    """The run would use a model or an executor that the operator keeps from callers."""


class ModelNotGranted(NotGranted):
    def __init__(self, model: str, fix: str) -> None:
        super().__init__(f"the model `{excerpt(model, 100)}` was not granted", fix)
        self.model = model


class KeyReused(UsageError):
    """The idempotency key belongs to another request."""


@dataclass(frozen=True)
class Admitted:
    id: str
    replayed: bool
    """The run was started by an earlier request with the same key."""


@dataclass(frozen=True)
class Plan:
    prepared: Prepared
    entry: RegisteredCeremony
    estimate: Estimate


def run_id(caller: str, key: str) -> str:
    """Derive a run's id from its idempotency key, so that racing replicas store it only once."""
    return sha256(json.dumps(["concilio run", caller, key]).encode()).hexdigest()[:32]


class Admission:
    def __init__(self, engine: Engine, dispatcher: Dispatcher, policy: Policy | None = None):
        self.engine, self.dispatcher = engine, dispatcher
        self.policy = policy or Policy.load(engine.settings.environment)
        self.registry = CeremonyRegistry(self.policy)
        self._entering = 0

    async def check(self) -> None:
        """Find the operator's own mistakes at the start, before a caller meets them."""
        await self.engine.load_signer()
        self.registry.check()
        for model in [
            *self.usual_models,
            *self.engine.settings.usual_judges,
            *self.policy.replace_judges,
        ]:
            self.engine.wiring.price(model)  # It raises for a name that cannot be a model's.

    @property
    def usual_models(self) -> list[str]:
        """Those that a run gets if its caller names none."""
        return list(self.policy.replace_models or self.engine.settings.usual_models)

    @property
    def usual_judges(self) -> list[str]:
        from_the_file = () if self.policy.replace_models else self.engine.settings.usual_judges
        return list(self.policy.replace_judges or from_the_file)

    @property
    def granted(self) -> GrantedModels:
        return GrantedModels.under(self.policy, self.engine.settings)

    def choices_that_repeat(self, record: Record) -> Choices:
        """What a request must say to get that run's models and limits from this server."""
        setup = record.setup
        same = Choices(
            model=list(setup.models),
            judge=list(setup.judges),
            fallback=list(setup.fallbacks),
            max_calls=None if setup.max_calls == self.policy.max_calls else setup.max_calls or None,
            budget=setup.budget,
            step_timeout=setup.step_timeout or None,
        )
        with suppress(UsageError):  # There may be no usual model here.
            here = self.engine.setup(self._options(same), UserObjects())
            if cast(record.definition, here, self.engine.wiring.addresses()) == record.cast:
                return same
        councils = record.cast.values()
        seats = max(([it.model for it in c.seats if it.model] for c in councils), key=len)
        models = same.models or (seats if len(set(seats)) > 1 else seats[:1])
        judges = max((council.judges for council in councils), key=len)
        return same.model_copy(update={"model": models, "judge": list(judges)})

    async def submit(
        self,
        request: RunRequest | Revisiting,
        by: Person,
        *,
        key: str | None = None,
        traceparent: str | None = None,
        correlation_id: str | None = None,
        causation_id: str | None = None,
    ) -> Admitted:
        """Check a run, store it as queued and tell the dispatcher. No model is called."""
        run = run_id(by.name, key) if key else None
        if run and await self.engine.store.count(run):
            return await self._replay(run, request, by)
        links = {
            "traceparent": traceparent,
            "correlation_id": correlation_id,
            "causation_id": causation_id,
        }
        async with self._place_in_the_queue():
            prepared = (await self.plan(request, by)).prepared
            prepared = prepared.with_start(
                id=run or prepared.start.id, **{k: fix_surrogates(v) for k, v in links.items() if v}
            )
            with suppress(Conflict):
                await self.dispatcher.queued(await self.engine.submit(prepared))
                return Admitted(prepared.start.id, replayed=False)
        return await self._replay(prepared.start.id, request, by)

    async def plan(self, request: RunRequest | Revisiting, by: Person) -> Plan:
        """Every check but that of the queue. Nothing is stored or loaded."""
        if isinstance(request, Revisiting):
            return await self._plan_revisit(request, by)
        self._check_choices(request)
        entry = await asyncio.to_thread(self.registry.resolve, request.ceremony)
        if entry.origin == "submitted" and self.registry.imitates(entry.ceremony):
            raise NotGranted(
                f"`{entry.name}` is the name of one of the operator's ceremonies",
                "Give that name as `ceremony` to run it, or give yours another `name`.",
            )
        self._check_calls(_drafts(entry.ceremony))  # Before thousands of seats are cast.
        read = request.read_sources
        sources = await asyncio.to_thread(read) if request.sources else read()
        prepared = await self.engine.prepare(
            entry.ceremony,
            request.inputs,
            sources,
            by=by,
            follow=request.follow,
            without=request.left_out,
            **self._options(request),
        )
        return await self._granted(prepared, entry)

    def _options(self, choices: Choices) -> Options:
        """The caller's choices for a new run, over the operator's."""
        return choices.run_options() | {
            "model": choices.models or self.policy.replace_models,
            "judge": choices.judges or self.policy.replace_judges,
            "max_calls": choices.max_calls or self.policy.max_calls,
        }

    async def _plan_revisit(self, request: Revisiting, by: Person) -> Plan:
        """It has the operator's rights only while the operator has that very ceremony."""
        self._check_choices(changes := request.changes)
        earlier, most = await self.engine.trusted_record(request.run), self.policy.max_calls
        sources = [*request.read, *await asyncio.to_thread(changes.read_sources)]
        calls = changes.max_calls or min(earlier.setup.max_calls or most, most)
        options = changes.run_options() | {"max_calls": calls}
        prepared = await self.engine.prepare_revisit(
            earlier,
            changes.inputs,
            sources,
            changes.without,
            may_read=request.may_read,
            by=by,
            **options,
        )
        return await self._granted(
            prepared, await asyncio.to_thread(self.registry.recognise, prepared.ceremony)
        )

    async def _granted(self, prepared: Prepared, entry: RegisteredCeremony) -> Plan:
        if entry.origin != "operator":
            self._check_grants(prepared)
        estimate = await asyncio.to_thread(self.engine.estimate, prepared)
        self._check_calls(int(estimate.total.calls.low))
        return Plan(prepared, entry, estimate)

    async def resume(self, run: str, choices: Choices, by: Person) -> None:
        """Queue a run that failed, was interrupted or reached a limit."""
        self._check_choices(choices)
        record = await self.engine.record(run)
        if record.waiting_for and record.attribution != "unattributed":
            fix = "Approve, reject or answer it."  # This caller may have no right to read it.
            raise Conflict(f"run {record.id[:8]} waits for a person", fix)
        limit = choices.max_calls or record.setup.max_calls or self.policy.max_calls
        if record.status == "waiting" and record.usage.calls >= limit:
            raise UsageError(
                f"the run has made {count(record.usage.calls, 'call')}, which is its limit",
                f"Give a higher max_calls. This server allows {self.policy.max_calls:,}.",
            )
        async with self._place_in_the_queue():
            await self.engine.requeue(
                record.id, by=by, **choices.run_options() | {"max_calls": limit}
            )
            await self.dispatcher.queued(record.id)

    def deliberation(
        self, request: DeliberationRequest, inputs: Mapping[str, str] | None = None, **terms: Any
    ) -> RunRequest:
        """It has three seats, or one for each model if there are more."""
        return request.as_run(len(request.models or self.usual_models), inputs or {}, **terms)

    async def carry_on(self, record: Record) -> None:
        """Dispatch a run again after a person's decision was stored with `queue=True`."""
        if record.status == "running":
            await self.dispatcher.queued(record.id)

    @asynccontextmanager
    async def _place_in_the_queue(self) -> AsyncIterator[None]:
        """Reserve a queue slot while a request is checked, so that a burst cannot overfill it."""
        ahead = self._entering
        self._entering += 1
        try:
            most = self.policy.max_queued
            if ahead >= most or ahead + (await self.engine.store.backlog()).queued >= most:
                raise Busy(f"the queue is full, with {count(most, 'run')}", "Try again shortly.")
            yield
        finally:
            self._entering -= 1

    async def _replay(self, run: str, request: RunRequest | Revisiting, by: Person) -> Admitted:
        revisits = request.run if isinstance(request, Revisiting) else None
        if revisits and (await self.engine.record(run)).supersedes == revisits:
            return Admitted(run, replayed=True)  # Once it has superseded, it cannot be planned.
        plan = await self.plan(request, by)
        first, again = await self.engine.record(run), plan.prepared.journal().record
        # The operator may have edited a named ceremony between a request and its retry.
        same = plan.entry.origin != "submitted" or first.definition == again.definition
        if not (first.redactions or (same and _asked(first) == _asked(again))):
            fix = "Use a new key for a new request."
            raise KeyReused(f"this key started run {run[:8]}, which was another request", fix)
        return Admitted(run, replayed=True)

    def _check_calls(self, least: int) -> None:
        if least > (most := self.policy.max_calls):
            raise UsageError(
                f"this run needs at least {count(least, 'call')}, and the limit is {most:,}",
                "Use fewer seats, rounds or steps. The operator sets CONCILIO_MAX_CALLS.",
            )

    def _check_choices(self, choices: Choices) -> None:
        self._check_models([*choices.models, *choices.judges, *choices.fallbacks])
        if (choices.max_calls or 0) > self.policy.max_calls:
            raise UsageError(f"max_calls cannot be above {self.policy.max_calls:,} on this server")

    def _check_grants(self, prepared: Prepared) -> None:
        for council in prepared.start.cast.values():
            self._check_models([*council.models, *council.fallbacks])
        for step in prepared.ceremony.steps:
            for name in step.config.executor_names.difference(self.policy.allowed_executors):
                raise NotGranted(
                    f"step `{step.id}` uses the executor `{name}`, which was not granted",
                    "The operator can add it to CONCILIO_ALLOWED_EXECUTORS, or put the ceremony "
                    "in the server's own folder.",
                )
            for name in step.config.tool_names:
                if {name, name.partition(".")[0]}.isdisjoint(self.policy.allowed_tools):
                    raise NotGranted(
                        f"step `{step.id}` uses the tool `{name}`, which was not granted",
                        "The operator can add it to CONCILIO_ALLOWED_TOOLS.",
                    )

    def _check_models(self, models: Iterable[str]) -> None:
        for model in models:
            if not self.policy.grants(model, self.engine.settings):
                usable = ", ".join([*self.granted.names, *self.granted.patterns])
                raise ModelNotGranted(model, f"Use one of: {usable}. {self._how_to_grant(model)}")

    def _how_to_grant(self, model: str) -> str:
        """A provider that lacks its key or address needs that, and not a place on a list."""
        provider = provider_of(model)
        if provider in self.engine.settings.endpoint_names and not self.policy.allowed_models:
            lacks, fix = self.engine.wiring.endpoints.lacks(provider) or ("", "")
            if lacks in ("a key", "an address"):  # The others would tell of the server's paths.
                return f"This server lacks {lacks} for `{provider}:`. For the operator: {fix}"
        return "The operator sets CONCILIO_ALLOWED_MODELS."


def _drafts(ceremony: Ceremony) -> int:
    councils = [s.config for s in ceremony.steps if isinstance(s.config, DeliberateConfig)]
    return sum(c.seats - sum(seat.human for seat in c.participants) for c in councils)


def _asked(record: Record) -> object:
    return record.ceremony, record.inputs, [(s.id, s.sha256) for s in record.sources]
