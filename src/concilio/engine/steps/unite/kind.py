"""`unite` as a kind of step."""

from collections.abc import Iterator, Mapping
from itertools import chain
from math import ceil
from typing import Any

from concilio.ceremony.casting import ModelPicker
from concilio.ceremony.checks import Checks
from concilio.ceremony.council import Council
from concilio.ceremony.estimate import Calls, Sizes
from concilio.ceremony.lint import no_people
from concilio.ceremony.model import Ceremony, Step
from concilio.ceremony.steps import UniteConfig, is_under
from concilio.ceremony.window import ASSUMED_CONTEXT, LOOK_UP_TURNS, Window
from concilio.engine.personas import seats_of
from concilio.engine.visit import Visit
from concilio.errors import Problem, UsageError
from concilio.journal import events as e
from concilio.journal import phrases, record
lazy from concilio.engine.steps.unite.protocol import unite
lazy from concilio.engine.steps.unite.visit import Union
lazy from concilio.journal.findings import remarks_of

MANY_FINDINGS = 4
"""From one seat about one part, for the high end of an estimate."""


class Unite(UniteConfig):
    """Seats list findings. Duplicates are merged, and each is kept unless another refutes it."""

    large_sources = "split"

    @property
    def needs_sources(self) -> bool:
        return bool(self.subject)

    def lint(self, step: Step, ceremony: Ceremony, checks: Checks) -> Iterator[Problem]:
        if len(self.participants) > self.seats:
            yield Problem(("num_agents",), "there are more participants than this", "Remove it.")
        yield from no_people(self, "a person cannot list findings")

    def check_material(
        self, step: str, inputs: Mapping[str, str], sources: Mapping[str, str]
    ) -> None:
        for name in self.subject:
            if not any(is_under(source, [name]) for source in sources):
                message = f"step `{step}` examines the source `{name}`, and there is none"
                raise UsageError(message, f"Add --source {name}=PATH.", "Add it under `sources`.")

    def cast(self, models: ModelPicker) -> Council:
        return Council(seats=seats_of(self, models), fallbacks=models.fallbacks(self.fallback))

    def estimate(self, council: Council, sizes: Sizes) -> Iterator[Calls]:
        window, answer = Window(sizes.context or ASSUMED_CONTEXT, sizes.read), sizes.answer
        subject = sum(size for name, size in sizes.sources.items() if self.examines(name))
        parts = max(ceil(subject * 4 / window.examined), 1)
        searches = bool(parts > 1 or subject < sum(sizes.sources.values()) or self.tools)
        read = sizes.read + subject / parts + searches * sizes.most * window.extra / 4
        turns, findings = 1 + searches * sizes.most * LOOK_UP_TURNS, sizes.most * MANY_FINDINGS
        for seat in council.seats:
            yield Calls(seat.model, parts * turns, read, answer / 2)
            yield Calls(seat.model, parts * findings * (1 + searches), read, answer / 10)
        yield Calls(council.models[0], parts * findings, answer, 30)

    async def run(self, visit: Visit[Any]) -> e.StepEnded:
        return await unite(Union(visit.run, visit.step, self, visit.clock))

    @staticmethod
    def verify(run: record.Record, step: record.Step, end: e.StepEnded) -> str | None:
        if {it.seat for it in step.listings} != {seat.id for seat in step.council.seats}:
            return "ends well although a seat listed nothing"
        kept = set(chain.from_iterable((it.text, *it.also) for it in step.findings))
        if not kept >= {remark.text for _, remark in remarks_of(step)}:
            return "leaves out something that a seat found"
        for finding in step.findings:
            challengers = [it.by for it in finding.challenges]
            if len({*challengers} - {*finding.seats}) < len(challengers):
                return f"has {finding.id} challenged by its own seat, or twice by one"
        return None

    @staticmethod
    def explain(step: record.Step) -> str | None:
        return phrases.tally(step.findings) if step.outcome == "done" else None
