"""`delegate` as a kind of step."""

from collections.abc import Iterator, Mapping
from itertools import cycle
from math import ceil
from typing import Any

from concilio.ceremony.casting import ModelPicker
from concilio.ceremony.checks import Checks
from concilio.ceremony.council import Council, Seat
from concilio.ceremony.estimate import INSTRUCTION_TOKENS, Calls, Sizes
from concilio.ceremony.lint import no_people, twice
from concilio.ceremony.model import Ceremony, Step
from concilio.ceremony.steps import DelegateConfig, Participant
from concilio.ceremony.window import MOST_PARTS
from concilio.engine.visit import Visit
from concilio.errors import Problem, UsageError, suggest
from concilio.journal import events as e
from concilio.journal import record
from concilio.text.strings import count
lazy from concilio.engine.steps.delegate.protocol import Delegation, delegate


class Delegate(DelegateConfig):
    """Workers answer briefs from the sources, and the answers that pass their checks are joined."""

    large_sources = "split"

    @property
    def needs_sources(self) -> bool:
        return True

    def lint(self, step: Step, ceremony: Ceremony, checks: Checks) -> Iterator[Problem]:
        yield from twice((brief.id for brief in self.briefs), ("briefs",), "brief")
        yield from no_people(self, "a worker cannot be a person")

    def check_material(
        self, step: str, inputs: Mapping[str, str], sources: Mapping[str, str]
    ) -> None:
        if not sources:
            message = f"step `{step}` delegates, and there are no sources"
            raise UsageError(message, "Add --source PATH.", "Add one under `sources`.")
        for brief in self.briefs:
            for name in (name for name in brief.sources if name not in sources):
                raise UsageError(
                    f"brief `{brief.id}` of `{step}` needs the source `{name}`",
                    f"{suggest(name, sources)} Or add --source {name}=PATH.",
                    f"{suggest(name, sources)} Or add it under `sources`.",
                )

    def cast(self, models: ModelPicker) -> Council:
        workers = self.participants or [Participant()] * (len(models.setup.models) or 1)
        seats = tuple(
            Seat(
                id=f"p{n}", name=who.name or f"worker {n}", persona="", model=models.next(who.model)
            )
            for n, who in enumerate(workers, 1)
        )
        lead = models.first() if not self.briefs or self.join == "write" else None
        return Council(seats=seats, orchestrator=lead, fallbacks=models.fallbacks(self.fallback))

    def estimate(self, council: Council, sizes: Sizes) -> Iterator[Calls]:
        read, sources, answer, most, _ = sizes
        briefs = [sum(sources[name] for name in brief.sources) for brief in self.briefs]
        if not briefs:
            yield Calls(council.orchestrator, 1, read + 100 * len(sources), answer / 2)
            briefs = [sum(sources.values())] * self.max_briefs if most else [min(sources.values())]
            briefs = briefs[:1] if sizes.window else briefs  # Those on the same sources are joined.
        if window := sizes.window:
            part = window.part // 4
            briefs = [
                min(size, part)
                for size in briefs
                for _ in range(min(ceil(size / part), MOST_PARTS))
            ]
        for size, worker in zip(briefs, cycle(council.seats)):
            yield Calls(worker.model, 1, INSTRUCTION_TOKENS + size, answer / 3)
        if self.join == "write":
            yield Calls(council.orchestrator, 1, read + len(briefs) * answer / 3, answer)

    async def run(self, visit: Visit[Any]) -> e.StepEnded:
        return await delegate(Delegation(visit.run, visit.step, self, visit.clock))

    @staticmethod
    def explain(step: record.Step) -> str | None:
        accepted = sum(brief.accepted for brief in step.briefs)
        said = f"{accepted:,} of {count(len(step.briefs), 'brief')} accepted"
        return said if step.briefs and step.ended else None
