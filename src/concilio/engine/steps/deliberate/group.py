"""Grouping the drafts into positions, with the judge's help where only lines can tell."""

from concilio.ceremony.guards import REVIEW_FIELDS, guards_read
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.prompts.replies import ReplyText, says_yes
from concilio.text.json_values import read_object

UNREVIEWED = "not reviewed: the fast protocol stops at unanimous drafts"


async def group(visit: Deliberation) -> list[tuple[str, ...]]:
    """The ids of each position's drafts."""
    step, rule = visit.step, visit.run.rules.group
    assert rule
    can_ask = any(map(visit.debates, step.council.judges[:1]))
    while step.grouping is None:
        if isinstance(found := rule(step, can_ask), list):
            await gather_all(_pair(visit, *pair) for pair in found)
        else:
            visit.run.add(e.Grouped(key=visit.key("group"), **found._asdict()))
    return [held.drafts for held in step.groups]


async def _pair(visit: Deliberation, first: str, second: str) -> None:
    key = visit.key("group", first, second)
    lines = [visit.step.proposal(name).position or "" for name in (first, second)]

    def read(reply: ReplyText, _model: str) -> bool:
        return says_yes(read_object(reply.text), "agree")

    judge, prompt = visit.step.council.judges[0], visit.prompts.same(*lines)
    same = await visit.call(key, "judge", judge, prompt, read)
    visit.run.add(e.Paired(key=key, first=first, second=second, same=same))


def may_stop_unreviewed(visit: Deliberation) -> bool:
    record = visit.run.record
    fast = visit.grouped and record.setup.fast
    return fast and not guards_read(record.definition, visit.step.id) & REVIEW_FIELDS


def stops_unreviewed(visit: Deliberation) -> bool:
    """Whether the fast protocol ends the step at its drafts. If so, each is marked."""
    step = visit.step
    if not visit.grouped:
        return False
    if visit.find(e.Skipped, visit.key("fast", step.proposals[0].id)):
        return True
    agreed = step.agreement == "unanimous" and not any(p.critiques for p in step.proposals)
    if stops := agreed and may_stop_unreviewed(visit):
        for name in (proposal.id for proposal in step.proposals):
            visit.run.add(e.Skipped(key=visit.key("fast", name), proposal=name, reason=UNREVIEWED))
    return stops
