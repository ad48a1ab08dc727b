"""A delegation, from the plan to the join."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256
from itertools import count, cycle

from concilio.ceremony.council import Seat
from concilio.ceremony.steps import Brief as DeclaredBrief
from concilio.ceremony.steps import DelegateConfig
from concilio.engine.steps.delegate.split import split
from concilio.engine.visit import Visit
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.record import Brief
from concilio.journal.values import Assignment
from concilio.prompts import delegation, evidence
from concilio.prompts.brief_checks import BriefChecks
from concilio.prompts.context import shared_text
from concilio.prompts.replies import ReplyText
from concilio.text.json_values import comparable
from concilio.text.strings import estimate_tokens, excerpt

TRIES = 2
OPENING = 300
"""Characters of each source that the orchestrator is shown."""


class Delegation(Visit[DelegateConfig]):
    @cached_property
    def brief_checks(self) -> BriefChecks:
        return BriefChecks(self.sources, self.run.evidence)

    @cached_property
    def shared(self) -> tuple[str, ...]:
        return shared_text(self.run.record, self.step)

    def room_for(self, tokens: int) -> int | None:
        """Characters that the orchestrator can be given, or None if that many tokens fit."""
        lead = [self.step.council.orchestrator]
        if self.reader.fits(tokens + self.reader.taken, lead):
            return None
        return self.reader.window(lead).part


async def delegate(visit: Delegation) -> e.StepEnded:
    step = visit.step
    if (plan := await _plan(visit)) is None:
        return visit.failed("failed", "the orchestrator gave no valid plan")
    await _work_through(visit, plan)
    if not any(brief.accepted for brief in step.briefs):
        reasons = (f"{b.id}: {'; '.join(b.reasons)}" for b in step.briefs if b.reports)
        return visit.failed("failed", "no worker's answer was accepted", *reasons)
    if (joined := await _join(visit)) is None:
        return visit.failed("failed", "the orchestrator gave no valid join")
    return visit.ended("done", delegation.result(joined.finding, step.briefs))


async def _plan(visit: Delegation) -> e.Planned | None:
    key, config, sources = visit.key("plan"), visit.config, visit.sources
    if known := visit.find(e.Planned, key):
        return known
    if config.briefs:
        return visit.run.add(
            e.Planned(key=key, briefs=tuple(map(delegation.assign, config.briefs)))
        )

    def read(reply: ReplyText, _model: str) -> e.Planned:
        return e.Planned(key=key, briefs=visit.brief_checks.plan(reply.text, config.max_briefs))

    model, narrowings = visit.step.council.orchestrator, visit.reader.narrowings
    assert model
    names = sum(2 * len(name) + 50 for name in sources)  # Each is in the list and in the schema.
    room = visit.room_for((names + OPENING * len(sources)) // 3)
    if (opening := OPENING if room is None else min((room - names) // len(sources), OPENING)) > 0:
        prompt = delegation.plan_prompt(config, visit.shared, sources, opening)
        plan = await visit.recall_or_call(e.Planned, key, "orchestrator", model, prompt, read)
        if plan or visit.reader.narrowings == narrowings:
            return plan
    # There are too many sources even to list, so the task itself is asked of each part of them.
    inputs = (text for name, text in visit.run.record.inputs.items() if config.sees_input(name))
    question = "\n".join([config.prompt or "", *(excerpt(text, 2000) for text in inputs)])
    whole = DeclaredBrief(id="b1", question=question, sources=tuple(sources))
    return visit.run.add(e.Planned(key=key, briefs=(delegation.assign(whole),)))


async def _work_through(visit: Delegation, plan: e.Planned) -> None:
    """Briefs that do not fit are split in a new plan: at once, or after a server refuses them."""
    numbers = count(2)
    key = visit.key("plan", next(numbers))
    while True:
        if not (later := visit.find(e.Planned, key)):
            briefs, narrowings = tuple(await split(visit, plan.briefs)), visit.reader.narrowings
            if briefs == plan.briefs:
                workers = cycle(visit.step.council.seats)
                await gather_all(_work(visit, *job) for job in zip(briefs, workers, strict=False))
                if visit.reader.narrowings == narrowings:
                    return
                continue
            later = visit.run.add(e.Planned(key=key, briefs=briefs))
        plan, key = later, visit.key("plan", next(numbers))


async def _work(visit: Delegation, brief: Assignment, worker: Seat) -> None:
    reasons: tuple[str, ...] = ()
    for number in range(1, TRIES + visit.step.reopened + 1):
        report = await _report(visit, brief, worker, number, reasons)
        if report is None or not (reasons := report.reasons):
            return


async def _report(
    visit: Delegation, brief: Assignment, worker: Seat, number: int, rejected: tuple[str, ...]
) -> e.Reported | None:
    key, config = visit.key("brief", brief.id, number), visit.config

    def read(reply: ReplyText, model: str) -> e.Reported:
        finding, reasons = visit.brief_checks.report(reply.text, brief)
        return e.Reported(
            key=key, brief=brief.id, model=model, reply=reply.text, finding=finding, reasons=reasons
        )

    assert worker.model
    sources = filter(None, map(visit.run.evidence.source, brief.sources))
    shown = (
        map(visit.reader.shown, brief.passages) if brief.passages else map(evidence.whole, sources)
    )
    prompt = delegation.work_prompt(
        brief, list(shown), config.constraints, rejected, bool(config.tools)
    )
    return await visit.recall_or_call(
        e.Reported, key, f"worker on {brief.id}", worker.model, prompt, read
    )


async def _join(visit: Delegation) -> e.Joined | None:
    """Findings that are too long for one call are joined in batches, and then those joins."""
    key, accepted = visit.key("join"), [brief for brief in visit.step.briefs if brief.accepted]
    if known := visit.find(e.Joined, key):
        return known
    findings = [it for it in accepted if not _found_nothing(it)] or accepted[:1]
    if visit.config.join == "list" or visit.step.council.orchestrator is None:
        listed = delegation.listing(findings)
        return visit.run.add(
            e.Joined(key=key, finding=listed, citations=visit.citations_in(listed.answer))
        )
    while len(batches := _batches(visit, findings)) > 1:
        names = list(map(_name_of, batches))
        joins = await gather_all(
            _joined(visit, Key.of(key, name), it) for name, it in zip(names, batches, strict=True)
        )
        if None in joins:
            return None
        findings = [
            Brief(
                id=name,
                question="",
                sources=[],
                answer=it.finding.answer,
                cited=[*it.finding.sources],
            )
            for name, it in zip(names, filter(None, joins), strict=True)
        ]
    return await _joined(visit, key, findings)


def _name_of(batch: Sequence[Brief]) -> str:
    """By what it holds. A resumed step may have other batches, which no earlier join covers."""
    return sha256(" ".join(it.id for it in batch).encode()).hexdigest()[:12]


def _found_nothing(brief: Brief) -> bool:
    return bool(brief.passages) and comparable(brief.answer or "") == delegation.NOTHING


def _batches(visit: Delegation, findings: Sequence[Brief]) -> list[list[Brief]]:
    """Each has at least two findings, so that every level is shorter than the last."""
    texts = [delegation.finding_of(it).text for it in findings]
    if (room := visit.room_for(sum(estimate_tokens(text) + 15 for text in texts))) is None:
        return [list(findings)]
    batches, size = [list[Brief]()], 0
    for finding, text in zip(findings, texts, strict=True):
        if (size := size + len(text) + 60) > room and len(batches[-1]) > 1:
            batches, size = [*batches, []], len(text)
        batches[-1].append(finding)
    return batches


async def _joined(visit: Delegation, key: Key, findings: Sequence[Brief]) -> e.Joined | None:
    def read(reply: ReplyText, _model: str) -> e.Joined:
        finding = visit.brief_checks.join(reply.text, findings)
        return e.Joined(key=key, finding=finding, citations=visit.citations_in(finding.answer))

    model = visit.step.council.orchestrator
    assert model
    prompt = delegation.join_prompt(visit.config, visit.shared, findings)
    return await visit.recall_or_call(e.Joined, key, "orchestrator", model, prompt, read)
