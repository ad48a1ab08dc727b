"""One visit to a deliberation, with the prompts and evidence that its calls share."""

from functools import cached_property

from concilio.ceremony.choice import ChoiceForm, choice_form
from concilio.ceremony.contract import evidence_of
from concilio.ceremony.council import Seat
from concilio.ceremony.steps import DeliberateConfig
from concilio.engine.visit import Visit
from concilio.journal import events as e
from concilio.prompts.context import shared_text
from concilio.prompts.deliberation import Prompts

CRITICS_TRIED = 3


class Deliberation(Visit[DeliberateConfig]):
    @cached_property
    def evidence(self) -> dict[str, str | None]:
        contract = self.config.output_contract
        if not (contract and contract.evidence):
            return {}
        return evidence_of(
            contract.evidence,
            {n: t for n, t in self.run.record.inputs.items() if self.config.sees_input(n)},
            self.sources,
        )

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
            form=self.form,
            cites=self.cites,
        )

    @cached_property
    def grouped(self) -> bool:
        """Whether drafts are grouped into positions and their cases confirmed."""
        return bool(self.config.positions and self.run.rules.group)

    @cached_property
    def form(self) -> ChoiceForm:
        return (
            choice_form(self.run.record.definition, self.step.id) if self.grouped else ChoiceForm()
        )

    @property
    def rounds(self) -> int:
        return self.config.rounds if len(self.step.council.seats) > 1 else 0

    @property
    def again(self) -> tuple[int, ...]:
        """For the key of a verdict: a reopened step may have new texts to judge."""
        return (self.step.reopened,) if self.step.reopened else ()

    def debates(self, model: str | None) -> bool:
        """A person and a plain function only draft."""
        return model is not None and not self.run.adapters.deployments[model].drafts_only

    def others(self, author: Seat, number: int) -> list[Seat]:
        """The round's critic, then those who stand in for it. The pairing rotates by round."""
        seats = self.step.council.seats
        place = seats.index(author)
        others = [seat for seat in seats[place + 1 :] + seats[:place] if self.debates(seat.model)]
        turn = (number - 1) % len(others) if others else 0
        return (others[turn:] + others[:turn])[:CRITICS_TRIED]
