"""A delegate step: briefs for workers, a check at the door, and a join of what was accepted."""

from itertools import cycle

from concilio.ceremony.council import Seat
from concilio.engine.visit import Visit
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.values import Assignment
from concilio.prompts import delegation
from concilio.prompts.context import shared_text
from concilio.prompts.replies import ReplyText

TRIES = 2


async def delegate(visit: Visit) -> e.StepEnded:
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


async def _plan(visit: Visit, shared: tuple[str, ...]) -> e.Planned | None:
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


async def _work(visit: Visit, brief: Assignment, worker: Seat) -> None:
    reasons: tuple[str, ...] = ()
    for number in range(1, TRIES + visit.step.reopened + 1):
        report = await _report(visit, brief, worker, number, reasons)
        if report is None or not (reasons := report.reasons):
            return


async def _report(
    visit: Visit, brief: Assignment, worker: Seat, number: int, rejected: tuple[str, ...]
) -> e.Reported | None:
    key = visit.key("brief", brief.id, number)

    def read(reply: ReplyText, model: str) -> e.Reported:
        finding, reasons = visit.brief_checks.report(reply.text, brief)
        return e.Reported(
            key=key, brief=brief.id, model=model, reply=reply.text, finding=finding, reasons=reasons
        )

    assert worker.model
    prompt = delegation.work_prompt(brief, visit.sources, rejected)
    return await visit.recall_or_call(
        e.Reported, key, f"worker on {brief.id}", worker.model, prompt, read
    )


async def _join(visit: Visit, shared: tuple[str, ...]) -> e.Joined | None:
    key, model = visit.key("join"), visit.step.council.orchestrator
    accepted = [brief for brief in visit.step.briefs if brief.accepted]
    if visit.config.join == "list" or model is None:
        listed = e.Joined(key=key, finding=delegation.listing(accepted))
        return visit.find(e.Joined, key) or visit.run.add(listed)

    def read(reply: ReplyText, _model: str) -> e.Joined:
        return e.Joined(key=key, finding=visit.brief_checks.join(reply.text, accepted))

    prompt = delegation.join_prompt(visit.config, shared, accepted)
    return await visit.recall_or_call(e.Joined, key, "orchestrator", model, prompt, read)
