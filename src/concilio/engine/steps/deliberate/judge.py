"""The judge's calls: every pair in both orders, or each proposal alone."""

from collections.abc import Awaitable, Sequence
from itertools import combinations
from statistics import fmean

from concilio.engine.steps.deliberate.seats import as_shown
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.record import Proposal
from concilio.prompts.replies import ReplyText, read_comparison, read_rating
from concilio.rules.v1.ranking import duels_of
from concilio.rules.versions import Pair

Coming = Awaitable[Sequence[Proposal]]


class Judging:
    def __init__(self, visit: Deliberation) -> None:
        self._visit = visit
        self._panel = list(enumerate(visit.step.council.judges))
        self._asked: set[tuple[int, str, str]] = set()
        """Each judge's comparisons by the two texts, so that like texts count once."""
        self._resumed = bool(visit.step.comparisons)

    def _shown(self, proposal: Proposal) -> str:
        return as_shown(self._visit, proposal).strip()

    async def judge(self, cases: Sequence[Coming]) -> None:
        """Judge the valid cases. A few are each compared as soon as they and a rival are ready."""
        step, rules = self._visit.step, self._visit.run.rules
        if len(cases) < 2 or step.council.method is None:
            return
        if not self._visit.grouped and step.council.method == "score":
            await gather_all(map(self._rate_when_ready, cases))
        elif len(cases) <= rules.all_pairs_up_to and step.council.method == "pairwise":
            await gather_all(self._compare_when_ready(*pair) for pair in combinations(cases, 2))
            if not self._visit.grouped:
                return  # All have met.
        await gather_all(cases)
        asked: list[Pair] = []
        while self._needed and (pairs := rules.next_pairs(step, asked)):
            asked += pairs
            if step.council.method == "score":
                entrants = dict.fromkeys(name for pair in pairs for name in pair)
                await gather_all(self.rate(step.proposal(name)) for name in entrants)
            else:
                await gather_all(self._compare(*map(step.proposal, pair)) for pair in pairs)

    @property
    def _needed(self) -> bool:
        """No verdict can change a veto, or make up for a missing quorum."""
        step = self._visit.step
        vetoed = any(held.vetoed_by for held in step.positions)
        return not vetoed and len(step.proposals) >= (self._visit.config.quorum or 1)

    async def best_of(self, drafts: Sequence[Proposal]) -> Proposal:
        """The judge's choice among one position's drafts, by knockout. A draw keeps the earlier."""
        visit = self._visit
        unreviewed = visit.find(e.Skipped, visit.key("fast", drafts[0].id))
        if len(drafts) == 1 or visit.step.council.method is None or unreviewed:
            return drafts[0]
        half = (len(drafts) + 1) // 2
        a, b = await gather_all([self.best_of(drafts[:half]), self.best_of(drafts[half:])])
        if visit.step.council.method == "score":
            await gather_all(map(self.rate, (a, b)))
            means = [fmean(r.rating for r in p.final_ratings) for p in (a, b) if p.final_ratings]
            return b if len(means) == 2 and means[1] > means[0] else a
        await self._compare(a, b)
        duel = duels_of(visit.step.comparisons, {}).get(b.id, {}).get(a.id)
        return b if duel and duel.preference > 0.5 else a

    async def rate(self, proposal: Proposal) -> None:
        await gather_all(self._rate(proposal, *judge) for judge in self._panel)

    async def _rate_when_ready(self, coming: Coming) -> None:
        await gather_all(map(self.rate, await coming))

    async def _compare_when_ready(self, one: Coming, other: Coming) -> None:
        if (
            (ours := await one)
            and (theirs := await other)
            and (self._needed or not self._visit.grouped)
        ):
            await gather_all(self._compare(a, b) for a in ours for b in theirs)

    async def _compare(self, a: Proposal, b: Proposal) -> None:
        calls, step = [], self._visit.step
        if self._resumed:
            for c in step.comparisons:
                texts = [self._shown(step.proposal(name)) for name in (c.first, c.second)]
                self._asked.add((c.panel, texts[0], texts[1]))
        for panel, judge in self._panel:
            for first, second in ((a, b), (b, a)):
                shown = (panel, self._shown(first), self._shown(second))
                if shown not in self._asked and shown[1] != shown[2]:
                    self._asked.add(shown)
                    calls.append(self._compare_in_order(first, second, panel, judge))
        if calls:
            await gather_all(calls)

    async def _compare_in_order(self, a: Proposal, b: Proposal, panel: int, judge: str) -> None:
        visit = self._visit
        key = visit.key("compare", a.id, b.id, panel, *visit.again)

        def read(reply: ReplyText, model: str) -> e.Compared:
            opinion = read_comparison(reply)
            return e.Compared(
                key=key,
                first=a.id,
                second=b.id,
                panel=panel,
                judge=model,
                preference=opinion.value,
                basis=opinion.basis,
                reason=opinion.reason,
            )

        prompt = visit.prompts.compare(as_shown(visit, a), as_shown(visit, b))
        await visit.recall_or_call(e.Compared, key, "judge", judge, prompt, read)

    async def _rate(self, proposal: Proposal, panel: int, judge: str) -> None:
        visit = self._visit
        key = visit.key("rate", proposal.id, len(proposal.versions), panel)

        def read(reply: ReplyText, model: str) -> e.Rated:
            opinion = read_rating(reply)
            return e.Rated(
                key=key,
                proposal=proposal.id,
                panel=panel,
                judge=model,
                rating=opinion.value,
                basis=opinion.basis,
                reason=opinion.reason,
            )

        await visit.recall_or_call(
            e.Rated, key, "judge", judge, visit.prompts.rate(as_shown(visit, proposal)), read
        )
