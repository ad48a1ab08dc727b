"""Finding each position's case: the valid text that is judged for it."""

from collections.abc import Awaitable, Sequence

from concilio.engine.steps.deliberate.judge import Judging
from concilio.engine.steps.deliberate.leaving import fork
from concilio.engine.steps.deliberate.validate import validate
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.record import Position, Proposal


async def find_cases(
    visit: Deliberation, judging: Judging, holders: Sequence[str]
) -> list[Proposal]:
    """The valid cases of the positions that one group of drafts has become."""
    step = visit.step
    if not visit.grouped:
        proposal = step.proposal(holders[0])
        return [proposal] if await validate(visit, judging, proposal) else []

    def theirs() -> list[Position]:
        origins = {p.id for p in step.proposals if (p.copy_of or p.id) in holders}
        return [held for held in step.positions if origins.intersection(held.drafts)]

    done: list[Position] = []
    # A repair may leave its position, and so make another.
    while new := [held for held in theirs() if held not in done]:
        done += new
        await gather_all(_find_case(visit, judging, held) for held in new)
    if step.grouping == "merged":
        return []  # The rules say who meets whom, once it is known whether the merge stands.
    cases = [step.proposal(held.proposal) for held in theirs() if held.proposal]
    return [case for case in cases if case.valid]


async def _find_case(visit: Deliberation, judging: Judging, held: Position) -> None:
    step, merged = visit.step, visit.step.grouping == "merged"

    def check(*, mend: Sequence[str | None]) -> Awaitable[list[bool]]:
        drafts = [step.proposal(name) for name in held.drafts]
        return gather_all(
            validate(visit, judging, it, mend=it.id in mend and not it.copy_of) for it in drafts
        )

    await check(mend=held.drafts if merged and not held.proposal else [held.proposal])
    case = step.proposal(held.proposal) if held.proposal else None
    if case and case.revised and case.origins[-1].kind != "restore":
        if not case.valid and not any(p.copy_of == case.id for p in step.proposals):
            key, reason = visit.key("restore", "invalid", case.id), "The revision was not valid."
            if not visit.find(e.Restored, key):
                visit.run.add(e.Restored(key=key, proposal=case.id, version=0, reason=reason))
        elif merged and case.valid and case.text != case.versions[0]:
            fork(visit, case, 0, left=False)
    if not any(await check(mend=[])):
        await check(mend=held.drafts)
    valid = [draft for draft in map(step.proposal, held.drafts) if draft.valid]
    stood_in = case is None or not case.valid or case.origins[-1].key.details[:1] == ["invalid"]
    if valid and stood_in and not merged:
        best = await judging.best_of(valid)
        if best.id != held.proposal:
            visit.run.add(e.Represented(key=visit.key("represent", best.id), proposal=best.id))
