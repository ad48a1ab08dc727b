"""One visit to one step, and the calls made in its name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from concilio.ceremony.kinds import StepConfig
from concilio.ceremony.steps import ModelConfig
from concilio.engine.calls.call import Request, call
from concilio.engine.calls.deadline import StepClock
from concilio.engine.run import Run
from concilio.journal import events as e
from concilio.journal import phrases
from concilio.journal.keys import Key
from concilio.journal.record import Step
from concilio.journal.values import Citation
from concilio.prompts.prompt import Prompt
from concilio.prompts.replies import ReplyText
from concilio.values import Outcome
lazy from concilio.engine.evidence.consult import Consultation
lazy from concilio.engine.evidence.lookups import Lookups, list_tools
lazy from concilio.engine.evidence.reading import Reader


@dataclass(frozen=True)
class Visit[C: StepConfig]:
    run: Run
    step: Step
    config: C
    clock: StepClock

    @cached_property
    def sources(self) -> dict[str, str]:
        return {
            source.id: source.text
            for source in self.run.record.sources
            if self.config.sees_source(source.id)
        }

    @cached_property
    def reader(self) -> Reader:
        assert isinstance(self.config, ModelConfig)
        return Reader(self.run, self.step, self.config)

    @cached_property
    def lookups(self) -> Lookups:
        assert isinstance(self.config, ModelConfig)
        return Lookups(self.run, self.step, self.config, self.reader)

    @property
    def cites(self) -> bool:
        """Whether its seats have anything to cite. Rules 1 knew no citations."""
        return self.run.record.rules > 1 and bool(self.sources or self.config.tool_names)

    def citations_in(self, text: str) -> tuple[Citation, ...] | None:
        has_evidence = self.cites or (self.run.adapters.tools and self.run.evidence.results)
        return self.run.evidence.citations(text) if has_evidence else None

    async def work(self) -> e.StepEnded:
        """Do the step. If a tool of its cannot be used, it fails before any model is called."""
        if (tools := self.config.tool_names) and (fault := await list_tools(self.run, tools)):
            return self.failed("failed", fault)
        return await self.config.run(self)

    def key(self, *place: str | int) -> Key:
        return Key.of(self.step.id, self.step.visit, *place)

    def find[Fact: e.Keyed](self, kind: type[Fact], key: Key) -> Fact | None:
        return self.run.journal.find(kind, key)

    async def call[T](
        self: Visit[ModelConfig],
        key: Key,
        who: str,
        model: str,
        prompt: Prompt,
        read: Callable[[ReplyText, str], T],
    ) -> T | None:
        models, provider = [model, *self.step.council.fallbacks], self.config.provider
        limits = provider.max_tokens, provider.timeout_secs
        request = Request(key, who, models, prompt, read, self.clock, *limits)
        if not (self.run.record.sources or self.run.adapters.tools):
            return await call(self.run, request)
        return await Consultation(self.run, self.reader, self.lookups, request).answer()

    async def recall_or_call[Fact: e.Keyed](
        self: Visit[ModelConfig],
        kind: type[Fact],
        key: Key,
        who: str,
        model: str,
        prompt: Prompt,
        read: Callable[[ReplyText, str], Fact],
    ) -> Fact | None:
        """Return the event from the journal, or else call the model and record the result."""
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
