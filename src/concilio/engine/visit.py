"""One visit to one step, and the calls made in its name."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from concilio.ceremony.contract import evidence_of
from concilio.engine.calls.call import Request, call
from concilio.engine.calls.deadline import StepClock
from concilio.engine.run import Run
from concilio.journal import events as e
from concilio.journal import phrases
from concilio.journal.journal import Fact
from concilio.journal.record import Step
from concilio.prompts.brief_checks import BriefChecks
from concilio.prompts.context import shared_text
from concilio.prompts.deliberation import Prompts
from concilio.prompts.prompt import Prompt
from concilio.prompts.replies import ReplyText
from concilio.values import Outcome

T = TypeVar("T")


class Visit:
    def __init__(self, run: Run, step: Step) -> None:
        self.run, self.step = run, step
        self.config = run.record.definition.step(step.id).config
        self.clock = StepClock(run.record.definition.timeouts.step_default or None)
        self.sources = {source.id: source.text for source in run.record.sources}

    @cached_property
    def brief_checks(self) -> BriefChecks:
        return BriefChecks(self.sources)

    @cached_property
    def evidence(self) -> dict[str, str | None]:
        contract = self.config.output_contract
        if not (contract and contract.evidence):
            return {}
        return evidence_of(contract.evidence, self.run.record.inputs, self.sources)

    @cached_property
    def prompts(self) -> Prompts:
        record, started = self.run.record, self.find(e.StepStarted, self.step.key)
        given = started.shared if started else None
        return Prompts(
            self.config,
            shared_text(record, self.step) if given is None else given,
            role=self.step.role,
            specialty=self.config.specialty or record.definition.step(self.step.id).handler,
            refs=list(self.evidence),
            fast=record.setup.fast,
        )

    def key(self, *place: str | int) -> str:
        return "/".join([self.step.key, *map(str, place)])

    def find(self, kind: type[Fact], key: str) -> Fact | None:
        return self.run.journal.find(kind, key)

    async def call(
        self, key: str, who: str, model: str, prompt: Prompt, read: Callable[[ReplyText, str], T]
    ) -> T | None:
        models, provider = [model, *self.step.council.fallbacks], self.config.provider
        limits = provider.max_tokens, provider.timeout_secs
        return await call(self.run, Request(key, who, models, prompt, read, self.clock, *limits))

    async def recall_or_call(
        self,
        kind: type[Fact],
        key: str,
        who: str,
        model: str,
        prompt: Prompt,
        read: Callable[[ReplyText, str], Fact],
    ) -> Fact | None:
        """A fact from the journal; or else from a call, and then it is in the journal."""
        if known := self.find(kind, key):
            return known
        fact = await self.call(key, who, model, prompt, read)
        return fact and self.run.add(fact)  # type: ignore[type-var]

    def ended(self, outcome: Outcome, text: str | None = None) -> e.StepEnded:
        return e.StepEnded(key=self.step.key, outcome=outcome, text=text)

    def failed(self, outcome: Outcome, *reasons: str) -> e.StepEnded:
        """The step's failure, with each call that it gave up on."""
        lines = [*reasons, *phrases.gaps(self.step.gaps)]
        reason = "\n".join(lines).replace("\n", "\n  ")
        return e.StepEnded(key=self.step.key, outcome=outcome, failed=True, reason=reason)
