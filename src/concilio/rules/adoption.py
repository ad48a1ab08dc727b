"""What an adopted run must ask people again. It is the same under every version of the rules."""

from concilio.journal.record import Decision, Question, Record, Step


def unconfirmed(record: Record) -> list[Question]:
    """The approvals that still count, but that no trusted key vouches for."""
    latest: dict[tuple[bool, str, str], tuple[Question, Decision]] = {}
    for question in record.questions:
        if (decision := question.decision) and question.kind != "seat":
            gate = question.kind == "approval", question.subject, question.state
            same_visit = gate in latest and latest[gate][0].visit >= question.visit
            # A forged rejection must not hide a forged approval that the run has built on.
            if decision.approved or decision.attributed or not same_visit:
                latest[gate] = question, decision
    return [q for q, decision in latest.values() if decision.approved and not decision.attributed]


def _since_the_adoption(record: Record) -> list[Question]:
    return record.questions[record.adoptions[-1].questions :] if record.adoptions else []


def refusal(record: Record) -> str | None:
    """Why the run must end, if a person would not confirm what it has already built on.

    At the gate where the run was adopted nothing is built yet, so the ceremony says what follows.
    """
    for question in _since_the_adoption(record):
        decision, place = question.decision, (question.state, question.visit)
        at_the_gate = question.kind == "approval" and place == record.adoptions[-1].position
        if question.repeats and decision and not decision.approved and not at_the_gate:
            return f"{decision.by.name} did not confirm `{question.subject}`: {decision.text}"
    return None


def may_act_on(record: Record, source: Step) -> bool:
    """Whether a step's result can go to an executor without a further question.

    After an adoption, a person must since have approved that very text. So too in a revisit,
    since the first run may already have acted.
    """
    return not (record.adoptions or record.revisit) or any(
        question.kind == "approval"
        and (question.state, question.visit) == (source.state, source.visit)
        and (decision := question.decision)
        and decision.approved
        and (
            (source.text or "") in question.shown
            or (decision.choice and question.options_of == source.key)
        )
        for question in (_since_the_adoption(record) if record.adoptions else record.questions)
    )
