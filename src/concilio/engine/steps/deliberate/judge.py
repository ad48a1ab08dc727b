"""The judge's calls: every pair in both orders, or each proposal alone."""

from collections.abc import Awaitable, Sequence
from itertools import combinations

from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.record import Proposal
from concilio.prompts.replies import ReplyText, read_comparison, read_rating
from concilio.rules.versions import Pair

Coming = Awaitable[Proposal | None]


class Judging:
    def __init__(self, visit: Deliberation) -> None:
        self._visit = visit
        self._panel = list(enumerate(visit.step.council.judges))
        texts = {proposal.id: proposal.text.strip() for proposal in visit.step.proposals}
        self._shown = {(c.panel, texts[c.first], texts[c.second]) for c in visit.step.comparisons}

    async def judge(self, proposals: Sequence[Coming]) -> None:
        """Judge the valid proposals, each as soon as it and its rival are ready."""
        step, rules = self._visit.step, self._visit.run.rules
        if len(proposals) < 2 or step.council.method is None:
            return
        if step.council.method == "score":
            await gather_all(map(self._rate_when_ready, proposals))
        elif len(proposals) <= rules.all_pairs_up_to:
            await gather_all(self._compare_when_ready(*pair) for pair in combinations(proposals, 2))
        else:
            await gather_all(proposals)
            asked: list[Pair] = []
            while len(step.proposals) >= (self._visit.config.quorum or 1) and (
                pairs := rules.next_pairs(step, asked)
            ):
                asked += pairs
                await gather_all(self._compare(*map(step.proposal, pair)) for pair in pairs)

    async def rate(self, proposal: Proposal) -> None:
        await gather_all(self._rate(proposal, *judge) for judge in self._panel)

    async def _rate_when_ready(self, coming: Coming) -> None:
        if proposal := await coming:
            await self.rate(proposal)

    async def _compare_when_ready(self, one: Coming, other: Coming) -> None:
        if (a := await one) and (b := await other) and a.text.strip() != b.text.strip():
            await self._compare(a, b)

    async def _compare(self, a: Proposal, b: Proposal) -> None:
        calls = []
        for panel, judge in self._panel:
            for first, second in ((a, b), (b, a)):
                shown = (panel, first.text.strip(), second.text.strip())  # Like texts count once.
                if shown not in self._shown:
                    self._shown.add(shown)
                    calls.append(self._compare_in_order(first, second, panel, judge))
        await gather_all(calls)

    async def _compare_in_order(self, a: Proposal, b: Proposal, panel: int, judge: str) -> None:
        visit = self._visit
        key = visit.key("compare", a.id, b.id, panel)

        def read(reply: ReplyText, model: str) -> e.Compared:
            opinion = read_comparison(reply, a.text, b.text)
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

        prompt = visit.prompts.compare(a.text, b.text)
        await visit.recall_or_call(e.Compared, key, "judge", judge, prompt, read)

    async def _rate(self, proposal: Proposal, panel: int, judge: str) -> None:
        visit = self._visit
        key = visit.key("rate", proposal.id, len(proposal.versions), panel)

        def read(reply: ReplyText, model: str) -> e.Rated:
            opinion = read_rating(reply, proposal.text)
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
            e.Rated, key, "judge", judge, visit.prompts.rate(proposal.text), read
        )
