"""A delegate step: briefs for workers, a check at the door, and a join of what was accepted."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import cycle
from typing import Any

from concilio.ceremony.casting import ModelPicker
from concilio.ceremony.checks import Checks
from concilio.ceremony.council import Council, Seat
from concilio.ceremony.estimate import INSTRUCTION_TOKENS, Calls, Sizes
from concilio.ceremony.lint import twice
from concilio.ceremony.model import Ceremony, Step
from concilio.ceremony.steps import DelegateConfig, Participant
from concilio.engine.visit import Visit
from concilio.engine.waiting import gather_all
from concilio.errors import Problem, UsageError, suggest
from concilio.journal import events as e
from concilio.journal import record
from concilio.journal.values import Assignment
from concilio.prompts import delegation
from concilio.prompts.brief_checks import BriefChecks
from concilio.prompts.context import shared_text
from concilio.prompts.replies import ReplyText
from concilio.text.strings import count

TRIES = 2


class Delegate(DelegateConfig):
    """Workers answer briefs from the sources, and the answers that pass their checks are joined."""

    needs_sources = True

    def lint(self, step: Step, ceremony: Ceremony, checks: Checks) -> Iterator[Problem]:
        yield from twice((brief.id for brief in self.briefs), ("briefs",), "brief")
        for number, who in enumerate(self.participants):
            if who.human:
                at = ("participants", number, "human")
                yield Problem(at, "a worker cannot be a person", "Remove `human`.")

    def check_material(
        self, step: str, inputs: Mapping[str, str], sources: Mapping[str, str]
    ) -> None:
        if not sources:
            message = f"step `{step}` delegates, and there are no sources"
            raise UsageError(message, "Add --source PATH.", "Add one under `sources`.")
        for brief in self.briefs:
            for name in (name for name in brief.sources if name not in sources):
                raise UsageError(
                    f"brief `{brief.id}` of `{step}` needs the source `{name}`",
                    f"{suggest(name, sources)} Or add --source {name}=PATH.",
                    f"{suggest(name, sources)} Or add it under `sources`.",
                )

    def cast(self, models: ModelPicker) -> Council:
        workers = self.participants or [Participant()] * (len(models.setup.models) or 1)
        seats = tuple(
            Seat(
                id=f"p{n}", name=who.name or f"worker {n}", persona="", model=models.next(who.model)
            )
            for n, who in enumerate(workers, 1)
        )
        lead = models.first() if not self.briefs or self.join == "write" else None
        return Council(seats=seats, orchestrator=lead, fallbacks=models.fallbacks(self.fallback))

    def estimate(self, council: Council, sizes: Sizes) -> Iterator[Calls]:
        read, sources, answer, most = sizes
        briefs = [sum(sources[name] for name in brief.sources) for brief in self.briefs]
        if not briefs:
            yield Calls(council.orchestrator, 1, read + 100 * len(sources), answer / 2)
            briefs = [sum(sources.values())] * self.max_briefs if most else [min(sources.values())]
        for size, worker in zip(briefs, cycle(council.seats)):
            yield Calls(worker.model, 1, INSTRUCTION_TOKENS + size, answer / 3)
        if self.join == "write":
            yield Calls(council.orchestrator, 1, read + len(briefs) * answer / 3, answer)

    async def run(self, visit: Visit[Any]) -> e.StepEnded:
        return await _delegate(Delegation(visit.run, visit.step, self, visit.clock))

    @staticmethod
    def explain(step: record.Step) -> str | None:
        accepted = sum(brief.accepted for brief in step.briefs)
        said = f"{accepted:,} of {count(len(step.briefs), 'brief')} accepted"
        return said if step.briefs and step.ended else None


class Delegation(Visit[DelegateConfig]):
    @cached_property
    def brief_checks(self) -> BriefChecks:
        return BriefChecks(self.sources)


async def _delegate(visit: Delegation) -> e.StepEnded:
    step = visit.step
    shared = shared_text(visit.run.record, step, sources=False)
    plan = await _plan(visit, shared)
    if plan is None:
        return visit.failed("failed", "the orchestrator gave no valid plan")
    await gather_all(_work(visit, *job) for job in zip(plan.briefs, cycle(step.council.seats)))
    if not any(brief.accepted for brief in step.briefs):
        reasons = (f"{b.id}: {'; '.join(b.reasons)}" for b in step.briefs if b.reports)
        return visit.failed("failed", "no worker's answer was accepted", *reasons)
    joined = await _join(visit, shared)
    if joined is None:
        return visit.failed("failed", "the orchestrator gave no valid join")
    return visit.ended("done", delegation.result(joined.finding, step.briefs))


async def _plan(visit: Delegation, shared: tuple[str, ...]) -> e.Planned | None:
    key, config = visit.key("plan"), visit.config
    if config.briefs:
        written = e.Planned(key=key, briefs=tuple(map(delegation.assign, config.briefs)))
        return visit.find(e.Planned, key) or visit.run.add(written)

    def read(reply: ReplyText, _model: str) -> e.Planned:
        return e.Planned(key=key, briefs=visit.brief_checks.plan(reply.text, config.max_briefs))

    model = visit.step.council.orchestrator
    assert model
    prompt = delegation.plan_prompt(config, shared, visit.sources)
    return await visit.recall_or_call(e.Planned, key, "orchestrator", model, prompt, read)


async def _work(visit: Delegation, brief: Assignment, worker: Seat) -> None:
    reasons: tuple[str, ...] = ()
    for number in range(1, TRIES + visit.step.reopened + 1):
        report = await _report(visit, brief, worker, number, reasons)
        if report is None or not (reasons := report.reasons):
            return


async def _report(
    visit: Delegation, brief: Assignment, worker: Seat, number: int, rejected: tuple[str, ...]
) -> e.Reported | None:
    key = visit.key("brief", brief.id, number)

    def read(reply: ReplyText, model: str) -> e.Reported:
        finding, reasons = visit.brief_checks.report(reply.text, brief)
        return e.Reported(
            key=key, brief=brief.id, model=model, reply=reply.text, finding=finding, reasons=reasons
        )

    assert worker.model
    prompt = delegation.work_prompt(brief, visit.sources, visit.config.constraints, rejected)
    return await visit.recall_or_call(
        e.Reported, key, f"worker on {brief.id}", worker.model, prompt, read
    )


async def _join(visit: Delegation, shared: tuple[str, ...]) -> e.Joined | None:
    key, model = visit.key("join"), visit.step.council.orchestrator
    accepted = [brief for brief in visit.step.briefs if brief.accepted]
    if visit.config.join == "list" or model is None:
        listed = e.Joined(key=key, finding=delegation.listing(accepted))
        return visit.find(e.Joined, key) or visit.run.add(listed)

    def read(reply: ReplyText, _model: str) -> e.Joined:
        return e.Joined(key=key, finding=visit.brief_checks.join(reply.text, accepted))

    prompt = delegation.join_prompt(visit.config, shared, accepted)
    return await visit.recall_or_call(e.Joined, key, "orchestrator", model, prompt, read)
