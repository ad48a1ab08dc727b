"""A deliberation, from drafts to a winner. Each call starts as soon as its inputs exist."""

from asyncio import create_task

from concilio.ceremony.council import Seat
from concilio.engine.steps.deliberate.baseline import compare_with_baselines, plain_answer
from concilio.engine.steps.deliberate.cases import find_cases
from concilio.engine.steps.deliberate.group import group, stops_unreviewed
from concilio.engine.steps.deliberate.judge import Judging
from concilio.engine.steps.deliberate.rounds import Rounds
from concilio.engine.steps.deliberate.seats import draft
from concilio.engine.steps.deliberate.select import select
from concilio.engine.steps.deliberate.validate import repair_if_undecided
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.record import Proposal


async def deliberate(visit: Deliberation) -> e.StepEnded:
    seats, quorum = visit.step.council.seats, visit.config.quorum or 1
    judging = Judging(visit)
    if visit.sources:
        await visit.reader.begin()

    async def propose(seat: Seat) -> bool:
        if drafted := await draft(visit, seat):
            await repair_if_undecided(visit, judging, visit.step.proposal(seat.id))
            rounds.start_review(seat.id)  # The critiques run while the drafts are grouped.
        return drafted

    async def quorate() -> bool:
        return sum(await gather_all(drafts.values())) >= quorum

    async def positions() -> dict[str, tuple[str, ...]]:
        """Each position's drafts, by the first of them."""
        return {it[0]: it for it in await group(visit)} if await quorate() else {}

    async def argue(seat: Seat) -> list[Proposal]:
        """The valid cases that come of the position of which this seat is the first holder."""
        if not await drafts[seat.id]:
            return []
        if not (holders := (await grouping).get(seat.id) if grouping else (seat.id,)):
            return []
        if not stops_unreviewed(visit) and not await rounds.critique_revise_and_confirm(holders):
            return []
        return await find_cases(visit, judging, holders)

    rounds = Rounds(visit, quorate)
    drafts = {seat.id: create_task(propose(seat)) for seat in seats}
    grouping = create_task(positions()) if visit.grouped else None
    cases = [create_task(argue(seat)) for seat in seats]
    work = [*drafts.values(), *filter(None, [grouping]), *cases]
    await gather_all(
        [*work, rounds.first_reviews(drafts.values()), judging.judge(cases), plain_answer(visit)]
    )

    if not await quorate():
        made = f"{len(visit.step.proposals)} of {len(seats)} seats made a proposal"
        return visit.failed("no_quorum", f"{made}, and the quorum is {quorum}")
    if failure := select(visit):
        return failure
    if visit.config.baseline:
        await compare_with_baselines(visit)
    return visit.ended(visit.run.rules.outcome(visit.step))
