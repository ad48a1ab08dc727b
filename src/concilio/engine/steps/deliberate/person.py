"""A seat that a person takes: the task in plain words, and the proposal that they give."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from textwrap import indent

from concilio.ceremony.contract import contract_rules
from concilio.ceremony.council import Seat
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.phrases import step_name
from concilio.journal.values import Person
from concilio.prompts.context import why_again

MOST_SHOWN = 50_000
"""Characters of sources. Longer ones are only named, as the record already holds them."""


def proposal_of(
    visit: Deliberation, seat: Seat, key: Key, failed: Sequence[str]
) -> e.Answered | None:
    """Their answer, or None if they declined. Until they give one the run waits.

    `failed` says which checks their last proposal did not pass.
    """
    shown = list(_task(visit, seat))
    if failed:
        last = visit.step.proposal(seat.id).text
        shown += [_section("Your last proposal", last), _list("The checks that it failed", failed)]
    for turn in range(visit.step.reopened + 1):  # One who declined is asked again on resuming.
        answer = visit.run.ask_person(
            e.Asked(
                key=Key.of(key, turn) if turn else key,
                kind="seat",
                subject=seat.id,
                prompt=f"{seat.name} is to write a proposal for `{visit.step.id}`",
                shown="\n\n".join(filter(None, shown)),
            )
        )
        if answer.approved:
            return answer
    return None


def stand_in(seat: Seat, writer: Person) -> str | None:
    """The writer's name, if a token shows that they are not the one whom the seat names."""
    other = writer.authenticated and writer.name.casefold() != seat.name.casefold()
    return writer.name if other else None


def _task(visit: Deliberation, seat: Seat) -> Iterator[str]:
    """All that a model in this seat would be told, but for how to lay out its reply."""
    config, record, step = visit.config, visit.run.record, visit.step
    yield _section("The task", config.prompt or "")
    yield _list("Constraints", config.constraints)
    yield _list("Options", config.options)
    if contract := config.output_contract:
        yield _list("The form of the answer", list(contract_rules(contract, list(visit.evidence))))
    if seat.persona != seat.name:
        yield _section("Where to look hardest", seat.persona)
    for name, text in record.inputs.items():
        if config.sees_input(name):
            yield _section(name.replace("_", " ").capitalize(), text)
    for earlier in takewhile(lambda other: other is not step, record.steps):
        if earlier.text and (config.see_prior or earlier.id == step.id):
            yield _section(f"The result of {step_name(earlier)}", earlier.text)
    if step.visit > 1:
        yield _list("Why this is asked again", list(why_again(record)))
    if sum(map(len, visit.sources.values())) > MOST_SHOWN:
        yield _list("Sources, which are on the run's page", list(visit.sources))
    else:
        for name, text in visit.sources.items():
            yield _section(f"Source {name}", indent(text, "    "))


def _section(heading: str, text: str) -> str:
    return f"## {heading}\n\n{text}" if text else ""


def _list(heading: str, items: Sequence[str]) -> str:
    return _section(heading, "\n".join(f"- {item}" for item in items))
