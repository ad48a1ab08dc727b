"""The text that all of a step's calls share after its sources: the inputs, and what came before."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile

from concilio.journal.phrases import firmness
from concilio.journal.record import Record, Step
from concilio.prompts.prompt import Quoted, bulleted, weave


def shared_text(record: Record, step: Step) -> tuple[str, ...]:
    """The oldest text comes first, so that a later step's prompts begin like an earlier one's."""
    earlier: Iterable[Step] = takewhile(lambda other: other is not step, record.steps)
    config = record.definition.step(step.id).config
    if not config.see_prior:
        earlier = [other for other in earlier if other.id == step.id] if step.visit > 1 else []
    return weave(
        *(
            Quoted("input", text, {"name": name})
            for name, text in record.inputs.items()
            if config.sees_input(name)
        ),
        *(quoted for other in earlier for quoted in _result(other)),
        bulleted("why-this-step-runs-again", why_again(record) if step.visit > 1 else ()),
    )


def _result(step: Step) -> Iterator[Quoted | None]:
    about = {"step": step.id} | ({"visit": str(step.visit)} if step.visit > 1 else {})
    if step.status == "FAILED":
        yield Quoted("earlier-failure", step.reason or "", about)
    elif step.text is not None:
        yield Quoted("earlier-result", step.text, about | _support(step))
        yield bulleted("open-objections", (f"{o.severity}: {o.text}" for o in step.open_objections))


def _support(step: Step) -> dict[str, str]:
    """What was chosen, and by how many: the text alone may not say."""
    if not (step.agreement and (held := step.winning_position)):
        return {}
    return {"position": held.text, "held-by": f"{len(held.seats)} of {step.seats} seats"}


def why_again(record: Record) -> Iterator[str]:
    """The latest transition that closed a loop, and what it rested on."""
    path, visits = [record.definition.initial.id], Counter([record.definition.initial.id])
    for move in record.transitions:
        if move.target in path:
            back, visit = move, visits[move.source]
            del path[path.index(move.target) :]
        path.append(move.target)
        visits[move.target] += 1
    way = record.definition.transitions[back.index]
    grounds = [way.description, way.trigger, way.when, *way.guards]
    yield f"The run came back from {back.source}: {'; '.join(filter(None, grounds)) or 'a loop'}"
    for step in record.steps:
        if (step.state, step.visit) == (back.source, visit):
            yield f"{step.id}: {step.reason if step.status == 'FAILED' else firmness(step)}"
            yield from (f"open {o.severity}: {o.text}" for o in step.open_objections)
    for question in record.questions:
        decision = question.decision
        there = (question.state, question.visit) == (back.source, visit)
        if there and decision and not decision.approved:
            yield f"A person rejected it: {decision.text}"
