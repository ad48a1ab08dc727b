"""One visit to a deliberation, with the prompts and evidence that its calls share."""

from functools import cached_property

from concilio.ceremony.contract import evidence_of
from concilio.ceremony.steps import DeliberateConfig
from concilio.engine.visit import Visit
from concilio.journal import events as e
from concilio.prompts.context import shared_text
from concilio.prompts.deliberation import Prompts


class Deliberation(Visit[DeliberateConfig]):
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
