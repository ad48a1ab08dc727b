"""`deliberate` as a kind of step."""

from collections.abc import Iterator, Mapping
from math import comb
from typing import Any

from concilio.ceremony.casting import ModelPicker
from concilio.ceremony.checks import Checks
from concilio.ceremony.contract import evidence_of
from concilio.ceremony.council import Council
from concilio.ceremony.estimate import Calls, Sizes
from concilio.ceremony.model import Ceremony, Step
from concilio.ceremony.steps import DeliberateConfig, Judge
from concilio.ceremony.window import LOOK_UP_TURNS
from concilio.engine.personas import seats_of
from concilio.engine.steps.deliberate.lint import problems
from concilio.engine.steps.deliberate.protocol import deliberate
from concilio.engine.steps.deliberate.rounds import MOST_DRAFTS
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.visit import Visit
from concilio.errors import Problem
from concilio.journal import record
from concilio.journal.events import StepEnded
from concilio.rules.v1.ranking import ALL_PAIRS_UP_TO, PAIRS_A_PROPOSAL
from concilio.rules.v2.grouping import WAVES
from concilio.rules.versions import VERSIONS
from concilio.text.strings import estimate_tokens


class Deliberate(DeliberateConfig):
    """Seats propose, critique each other and revise, and a judge compares the proposals."""

    large_sources = "searched"

    @property
    def check_names(self) -> set[str]:
        return {validator.check for validator in self.validators if validator.check}

    def lint(self, step: Step, ceremony: Ceremony, checks: Checks) -> Iterator[Problem]:
        return problems(step.id, self, ceremony, checks)

    def check_material(
        self, step: str, inputs: Mapping[str, str], sources: Mapping[str, str]
    ) -> None:
        if self.output_contract and self.output_contract.evidence:
            evidence_of(self.output_contract.evidence, inputs, sources)

    def cast(self, models: ModelPicker) -> Council:
        seats = seats_of(self, models)
        judge, fallbacks = self.judge or Judge(), models.fallbacks(self.fallback)
        ranks = judge.enabled and (len(seats) > 1 or bool(self.baseline))
        if not (ranks or judge.threshold is not None or self._questions(claims=1)):
            return Council(seats=seats, fallbacks=fallbacks)
        judges = models.judges(judge.model) or [seat.model for seat in seats if seat.model][:1]
        return Council(
            seats=seats,
            judges=tuple(judges or [models.first()]),
            method=(judge.method or "pairwise") if ranks else None,
            fallbacks=fallbacks,
        )

    def _questions(self, claims: int) -> int:
        """How many calls it takes to validate a proposal that makes this many claims."""
        evidence = self.output_contract and self.output_contract.evidence
        supported = claims * bool(evidence and evidence.semantic_support)
        return supported + sum(bool(validator.question) for validator in self.validators)

    def estimate(self, council: Council, sizes: Sizes) -> Iterator[Calls]:
        read, answer, most = sizes.read + sizes.shown, sizes.answer, sizes.most
        turns = LOOK_UP_TURNS * most * bool(sizes.window or self.tools)
        seats = len(council.seats)
        rounds, grouped = self.rounds if seats > 1 else 0, bool(self.positions and seats > 1)
        for seat in council.seats:
            yield Calls(seat.model, 1, read, answer)
            reviews = rounds if most or not grouped or seat is council.seats[0] else min(rounds, 1)
            yield Calls(seat.model, reviews, read + answer, answer / 2)
            yield Calls(seat.model, turns * (1 + reviews), read + answer, answer / 10)
            yield Calls(seat.model, rounds * most, read + answer * 1.5, answer * 1.2)
            yield Calls(seat.model, rounds * most * grouped, read + answer * 2.5, answer / 10)
        pairs = comb(seats, 2) if seats <= ALL_PAIRS_UP_TO else seats * 3 // 2
        pairs = PAIRS_A_PROPOSAL * seats if most and seats > ALL_PAIRS_UP_TO else pairs
        if grouped and not most:  # All agree: one case, or else a knockout among the drafts.
            merged = read + answer * min(seats, MOST_DRAFTS) * 1.5
            yield Calls(council.seats[0].model, min(rounds, 1), merged, answer * 1.2)
            pairs = 0 if rounds else seats - 1
        elif grouped and council.judges and not (self.options or self.position):
            lines = min(comb(seats, 2), WAVES * seats)
            yield Calls(council.judges[0], 2 * lines, estimate_tokens(self.task or "") + 100, 10)
        pairs = pairs * (council.method == "pairwise") + bool(self.baseline) * (1 + most)
        rated = council.method == "score" or (self.judge and self.judge.threshold is not None)
        for judge in council.judges:
            yield Calls(judge, 2 * pairs, read + 2 * answer, answer / 10)
            yield Calls(judge, seats * bool(rated), read + answer, answer / 10)
        if questions := self._questions(claims=5 if most else 1):
            yield Calls(council.judges[0], seats * questions, read + answer, answer / 10)
        if self.baseline:
            yield Calls(council.models[0], 1, read, answer)

    async def run(self, visit: Visit[Any]) -> StepEnded:
        return await deliberate(Deliberation(visit.run, visit.step, self, visit.clock))

    @staticmethod
    def verify(run: record.Record, step: record.Step, end: StepEnded) -> str | None:
        if step.ranking is None or step.ranking.winner is None:
            return "ends well without a winner"
        if (rules := VERSIONS.get(run.rules)) and (outcome := rules.outcome(step)) != end.outcome:
            return f"ends as {end.outcome}, but was ranked {outcome}"
        return None

    @staticmethod
    def explain(step: record.Step) -> str | None:
        return "too few seats made a proposal" if step.outcome == "no_quorum" else None
