"""The questions that a run puts to people between its steps."""

from collections.abc import Sequence
from datetime import datetime

from concilio.engine.run import Run
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.phrases import cited, declined, dissent, firmness, holders, listed
from concilio.journal.record import Proposal, Record, Step
from concilio.rules import adoption


def gate(record: Record, guard: str, target: str) -> e.Asked:
    """The question at a human guard: what it rests on, and the proposals to choose among."""
    steps = _steps_at(record, record.position)
    last = next((step for step in reversed(steps) if step.winner), None)
    description = record.definition.guards[guard].description
    prompt = description or f"`{guard}` needs approval before the run moves to {target}"
    return e.Asked(
        key=Key.of("/gate", *record.position, guard),
        kind="approval",
        subject=guard,
        prompt=prompt + _executors_ahead(record),
        shown=_shown(record, _signed_for(record, steps)),
        options=tuple(p.id for p in last.proposals if p.valid) if last else (),
        options_of=last.key if last else None,
    )


def choice_among(step: Step, shown: Sequence[Proposal], key: Key, prompt: str) -> e.Asked:
    """The question that lets a person pick any valid proposal, of which these are shown whole."""
    parts = []
    for proposal in shown:
        held = step.position_of(proposal.id) if step.agreement else None
        about = f"\n\nPosition: {held.text} ({holders(step, held)})" if held else ""
        objections = "".join(f"\n- Open {o.severity}: {o.text}" for o in proposal.unfixed)
        parts.append(
            f"## {proposal.id}: {proposal.author}{about}\n\n{proposal.text}\n{objections}".strip()
        )
    return e.Asked(
        key=key,
        kind="tie",
        subject=step.id,
        prompt=prompt,
        shown="\n\n".join(parts),
        options=tuple(p.id for p in step.proposals if p.valid or p.id == step.winner),
        options_of=step.key,
    )


def settlement(step: Step, why: str, key: Key) -> e.Asked:
    """The question that a divided council's result raises when something is about to act on it."""
    assert step.ranking and step.winning
    cases = [step.winner, *step.ranking.tied, *(held.proposal for held in step.positions)]
    shown = [step.proposal(name) for name in dict.fromkeys(cases) if name]
    accept = (
        "Choose one" if step.ranking.is_level else f"Approve it ({step.winner}), or choose another"
    )
    prompt = f"Nothing acts on the result of `{step.id}` unasked, as {why}. {accept}."
    return choice_among(step, [p for p in shown if p.valid or p is step.winning], key, prompt)


def ask_again(run: Run) -> str | None:
    """Wait for each approval that an adoption voided. Returns why the run ends, if it must."""
    record = run.record
    if refusal := adoption.refusal(record):
        return refusal
    for question in adoption.unconfirmed(record):
        assert question.decision
        steps = _steps_at(record, (question.state, question.visit), question.asked)
        chose = f", choosing {question.decision.choice}" if question.decision.choice else ""
        run.ask_person(
            e.Asked(
                key=Key.of("/adopted", record.adoptions[-1].nonce, len(record.questions)),
                kind="approval" if question.kind == "approval" else "confirmation",
                subject=question.subject,
                prompt=f"{question.decision.by.name} is said to have approved `{question.subject}`"
                f"{chose}, but no trusted key vouches for that, so it is asked again"
                + _executors_ahead(record),
                shown=_shown(record, _signed_for(record, steps, question.asked)),
                repeats=question.key,
            )
        )
    return None


def _executors_ahead(record: Record) -> str:
    """An adopted run's ceremony may not be the one that the approver knows."""
    names = [f"`{name}`" for step in record.definition.steps for name in step.config.executor_names]
    said = f" (this run was adopted, and may hand results to {listed(names)})"
    return said if record.adoptions and names else ""


def _steps_at(record: Record, place: tuple[str, int], asked: datetime | None = None) -> list[Step]:
    """The steps of that visit to a state, or else the last one before the question."""
    steps = [step for step in record.steps if (step.state, step.visit) == place]
    return steps or [step for step in record.steps if not asked or step.started <= asked][-1:]


def _signed_for(record: Record, here: list[Step], asked: datetime | None = None) -> list[Step]:
    """All that an approval lets through, wherever in the ceremony it was made.

    First come the results that leave the run, as an output or to an executor. Then come the
    steps `here`, at the gate, and every other result that no earlier approval has covered.
    """
    ceremony, visits = record.definition, record.visits
    before = [step for step in record.steps if not asked or step.started <= asked]
    latest = {step.id: step for step in before if asked or step.visit == visits[step.state]}
    leaving = {output.step or name for name, output in ceremony.outputs.items()}
    leaving |= {step.config.input_step or "" for step in ceremony.steps if step.config.acts}
    approvals = [
        it
        for it in record.questions
        if it.kind == "approval" and it.decision and it.decision.approved
        if it.decision.attributed and (not asked or it.asked < asked)
    ]

    def is_unseen(step: Step) -> bool:
        since = (it for it in approvals if step.started <= it.asked)
        return bool(text := step.text) and not any(text in it.shown for it in since if text)

    keys = {step.key for step in here}
    steps = [it for it in latest.values() if it.id in leaving or is_unseen(it) or it.key in keys]
    steps += [step for step in here if latest.get(step.id) is not step]
    return sorted(steps, key=lambda step: step.id not in leaving)


def _shown(record: Record, steps: Sequence[Step]) -> str:
    parts = []
    for step in steps:
        objections = [f"- Open {o.severity}: {o.text}" for o in step.open_objections]
        heading = f"## {step.id}: {step.outcome}, {firmness(step)}"
        text = step.text or (step.winning.text if step.winning else step.reason)
        chose = f"Position: {step.position}" if step.position else ""
        empty = [f"{it.by} {it.what}" for it in declined(record, step.key)]
        against = "\n".join(f"- {line}" for line in [*dissent(step), *empty])
        places = "\n".join(f"- Found in {cited(it)}" for it in step.citations if it.found)
        parts += [heading, chose, against, text or "", places, "\n".join(objections)]
    return "\n\n".join(filter(None, parts))
