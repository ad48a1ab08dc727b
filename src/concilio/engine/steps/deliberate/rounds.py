"""The rounds of one position: critique its drafts, write its case, and have that confirmed.

Every choice here follows from facts that are found by their keys, so a resumed run takes the same
path. A round that an outage lost does not count, and reopening the step allows another.
"""

from asyncio import Task, create_task, current_task
from collections.abc import Awaitable, Callable, Iterable, Sequence

from concilio.engine.steps.deliberate.confirm import confirm
from concilio.engine.steps.deliberate.group import may_stop_unreviewed
from concilio.engine.steps.deliberate.seats import critique, revise
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.record import NO_CRITIC, Proposal
from concilio.text.json_values import comparable

MOST_DRAFTS = 5
"""A case is written from at most this many, and answers the blockers of the rest too."""


class NoQuorum(Exception):
    """The step fails anyway. What was lost is not recorded, and so is tried again on resuming."""


class Rounds:
    def __init__(self, visit: Deliberation, quorate: Callable[[], Awaitable[bool]]) -> None:
        self._visit, self._quorate = visit, quorate
        self._first: dict[str, Task[e.Objected | None]] = {}

    def start_review(self, name: str) -> None:
        """Start a draft's first critique, unless it may turn out not to be needed."""
        visit, proposal = self._visit, self._visit.step.proposal(name)
        undecided = visit.form.by_value and not proposal.stance
        if visit.grouped and visit.rounds and not (undecided or may_stop_unreviewed(visit)):
            self._first[name] = create_task(critique(visit, proposal, 1))

    async def first_reviews(self, drafts: Iterable[Awaitable[bool]]) -> None:
        """Wait for those critiques, also if the step stops before it has use for them."""
        try:
            await gather_all(drafts)
        finally:
            await self._finish()

    async def _finish(self) -> None:
        task = current_task()
        if task and task.cancelling():
            for review in self._first.values():
                review.cancel()
        await gather_all(self._first.values())

    async def critique_revise_and_confirm(self, holders: Sequence[str]) -> bool:
        """False if the step turned out to have no quorum."""
        try:
            await self._run([self._visit.step.proposal(name) for name in holders])
        except NoQuorum:
            return False
        return True

    async def _run(self, drafts: list[Proposal]) -> None:
        visit = self._visit
        drafts.sort(key=lambda it: not visit.debates(visit.step.seat_of(it.id).model))
        reviews: dict[str, e.Objected] = {}
        done, unmet, spare = 0, False, visit.rounds * visit.step.reopened
        for number in range(1, visit.rounds + spare + 1):
            due = [draft for draft in drafts if draft.id not in reviews]
            lost = any(await gather_all(self._review(draft, number, reviews) for draft in due))
            key = visit.key("revise", number, drafts[0].id)
            case = visit.find(e.Proposed, key)
            if lost and number <= spare and not case:
                continue
            if not case and self._wants_a_case(drafts, reviews, unmet):
                case = await self._revise(drafts, reviews, number)
                if not case and await self._skip_revision(drafts[0], reviews, number):
                    continue
            if case:
                drafts = drafts[:1]
                unmet = visit.grouped and await confirm(visit, case, number)
            reviews, done = {}, done + (not lost)
            if done == visit.rounds or (visit.run.record.setup.fast and not case):
                break

    async def _review(self, draft: Proposal, number: int, reviews: dict[str, e.Objected]) -> bool:
        """Adds the draft's review to `reviews`, or else says whether an outage lost it."""
        visit, started = self._visit, self._first.get(draft.id) if number == 1 else None
        if review := await (started or critique(visit, draft, number)):
            reviews[draft.id] = review
            return False
        was_due = bool(visit.others(visit.step.seat_of(draft.id), number))
        return await self._skip("round", number, draft, NO_CRITIC, was_due)

    def _wants_a_case(
        self, drafts: Sequence[Proposal], reviews: dict[str, e.Objected], unmet: bool
    ) -> bool:
        several = len({comparable(draft.text) for draft in drafts}) > 1 if drafts[1:] else False
        return unmet or several or any(review.objections for review in reviews.values())

    def _no_call(self, own: Proposal, reviews: dict[str, e.Objected]) -> str | None:
        """Why no revision is asked for, if none is."""
        visit = self._visit
        if not visit.debates(visit.step.seat_of(own.id).model):
            return "its author does not revise"
        raised = (objection for review in reviews.values() for objection in review.objections)
        minor = all(objection.severity == "minor" for objection in raised)
        if visit.run.record.setup.fast and minor and visit.step.grouping != "merged":
            return "the fast protocol leaves minor objections"
        return None

    async def _revise(
        self, drafts: Sequence[Proposal], reviews: dict[str, e.Objected], number: int
    ) -> e.Proposed | None:
        visit, own = self._visit, drafts[0]
        if self._skipped_revision(own, reviews, number) or self._no_call(own, reviews):
            return None
        used = drafts[:MOST_DRAFTS]
        if visit.grouped:
            objections = [objection for draft in used for objection in draft.unfixed]
            rest = (objection for draft in drafts[MOST_DRAFTS:] for objection in draft.unfixed)
            objections += [objection for objection in rest if objection.severity == "blocker"]
            objections = [objection for objection in objections if objection.from_a_critic]
        else:
            objections = own.objections[-len(reviews[own.id].objections) :]
        return await revise(visit, visit.key("revise", number, own.id), used, objections)

    def _skipped_revision(
        self, own: Proposal, reviews: dict[str, e.Objected], number: int
    ) -> e.Skipped | None:
        visit = self._visit
        # Release 0.1 noted a missing revision under the key of a missing critique.
        phases = ("case", "round") if own.id in reviews else ("case",)
        found = (visit.find(e.Skipped, visit.key(phase, number, own.id)) for phase in phases)
        return next(filter(None, found), None)

    async def _skip_revision(
        self, own: Proposal, reviews: dict[str, e.Objected], number: int
    ) -> bool:
        """Records why there is no revision, and says whether an outage lost it."""
        if skipped := self._skipped_revision(own, reviews, number):
            return bool(skipped.lost)
        why = self._no_call(own, reviews)
        if why and not any(review.objections for review in reviews.values()):
            return False
        reason = f"not revised: {why or 'its author gave no reply'}"
        return await self._skip("case", number, own, reason, why is None)

    async def _skip(self, phase: str, number: int, draft: Proposal, why: str, lost: bool) -> bool:
        visit, key = self._visit, self._visit.key(phase, number, draft.id)
        if not (skipped := visit.find(e.Skipped, key)):
            if not await self._quorate():
                raise NoQuorum
            reason = f"round {number}, {why}"
            skipped = e.Skipped(key=key, proposal=draft.id, reason=reason, lost=lost or None)
            visit.run.add(skipped)
        return bool(skipped.lost)
