"""A deliberation. Each proposal moves on by itself, and a call starts once its inputs exist."""

import asyncio

from concilio.ceremony.council import Seat
from concilio.engine.steps.deliberate.baseline import compare_with_baselines, plain_answer
from concilio.engine.steps.deliberate.judge import Judging
from concilio.engine.steps.deliberate.seats import critique, draft, revise, skip
from concilio.engine.steps.deliberate.select import select
from concilio.engine.steps.deliberate.validate import validate
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.record import Proposal


async def deliberate(visit: Deliberation) -> e.StepEnded:
    seats, config = visit.step.council.seats, visit.config
    rounds = range(1, config.rounds + 1) if len(seats) > 1 else ()
    judging = Judging(visit)

    async def quorate() -> bool:
        return sum(await gather_all(drafts)) >= (config.quorum or 1)

    async def develop(seat: Seat, drafted: asyncio.Task[bool]) -> Proposal | None:
        if not await drafted:
            return None
        for number in rounds:
            review = await critique(visit, seat, number)
            revision = review and await revise(visit, seat, review)
            if revision is None:
                # Without a quorum the step fails anyway, and on resuming this is tried again.
                if not await quorate():
                    return None
                skip(visit, seat, number, review)
            if visit.run.record.setup.fast and not isinstance(revision, e.Proposed):
                break
        return await validate(visit, judging, seat)

    drafts = [asyncio.create_task(draft(visit, seat)) for seat in seats]
    proposals = [asyncio.create_task(develop(*each)) for each in zip(seats, drafts, strict=True)]
    await gather_all([*drafts, *proposals, judging.judge(proposals), plain_answer(visit)])

    if not await quorate():
        made = f"{len(visit.step.proposals)} of {len(seats)} seats made a proposal"
        return visit.failed("no_quorum", f"{made}, and the quorum is {config.quorum}")
    ending = select(visit)
    if config.baseline and not ending.failed:
        await compare_with_baselines(visit)
        return visit.ended(ending.outcome)
    return ending
