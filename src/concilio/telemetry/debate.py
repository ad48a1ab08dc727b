"""The debate, as events on a `deliberate` span. Their names are Choreographer's."""

from collections.abc import Collection, Iterator

from concilio.journal import events as e
from concilio.journal.record import Step
from concilio.journal.recorder import seat_order
from concilio.telemetry.attributes import Attributes, private
from concilio.telemetry.tree import Node, TracedRun

SpanEvent = tuple[str, float, Attributes]
"""A span event's name, time and attributes."""

VERDICTS = {True: "passed", False: "failed", None: "unchecked"}


def debate(step: Step, node: Node, run: TracedRun, capture: bool) -> Iterator[SpanEvent]:
    """What happened while this span was open. A critique is told together with its answer."""
    reviews: dict[str, e.Objected] = {}
    questions = {v.question for v in run.record.definition.deliberation(step.id).validators}
    for index in node.facts:
        event = run.events[index]
        if isinstance(event, e.Objected):
            reviews[event.proposal] = event
        if not node.opened <= index <= node.closed:
            continue
        match event:
            case e.Proposed(reactions=None):
                name = "proposal repaired" if event.key.phase == "repair" else None
                yield name or "proposal drafted", event.at, _draft(step, event)
            case e.Proposed() | e.Skipped() | e.Objected(objections=()):
                review = reviews.get(event.proposal)
                if review and event.key.details[0] == str(review.round):
                    yield "peer critique and revision", event.at, _exchange(step, review, event)
            case e.Validated():
                yield "validator verdict", event.at, _verdict(event, questions, capture)
            case e.Ranked(ranking=ranking):
                for proposal in step.proposals:
                    score = ranking.scores.get(ranking.same_as.get(proposal.id, proposal.id))
                    if score is not None:
                        scored = {"proposal_id": proposal.id, "author": proposal.author}
                        yield "proposal scored", event.at, scored | {"score": score}
            case e.StepEnded():
                seconds = run.clock.took(run.events, index)
                yield "deliberation completed", event.at, _ending(step, event, seconds)


def _seat(step: Step, seat: str) -> str:
    return step.council.seats[seat_order(seat) - 1].name


def _draft(step: Step, draft: e.Proposed) -> Attributes:
    return {
        "proposal_id": draft.proposal,
        "author": _seat(step, draft.proposal),
        "model": draft.model,
        "content_len": len(draft.text),
        "preview": private(draft.text),
    }


def _exchange(step: Step, review: e.Objected, answer: e.Event) -> Attributes:
    revision = answer if isinstance(answer, e.Proposed) else None
    answers = [reaction.answer for reaction in revision.reactions or ()] if revision else []
    answers = answers or ["ignored"] * len(review.objections)
    raised = list(zip(review.objections, answers, strict=True))
    lines = [f"{objection.severity}, {said}: {objection.text}" for objection, said in raised]
    return {
        "round": review.round,
        "reviewer": _seat(step, review.critic),
        "target_proposal": review.proposal,
        "objections": len(raised),
        "unfixed": sum(said != "fixed" for said in answers),
        "revised": revision is not None,
        "critique_preview": private("\n".join(lines)),
        "revised_preview": private(revision.text if revision else None),
    }


def _verdict(verdict: e.Validated, questions: Collection[str | None], capture: bool) -> Attributes:
    asked = verdict.validator in questions  # A question to the judge is its own name, and is text.
    word = VERDICTS[verdict.passed]
    return {
        "proposal_id": verdict.proposal,
        "validator": "question" if asked and not capture else verdict.validator,
        "passed": verdict.passed,
        "verdict": private(f"{word}: {verdict.reason}") if capture and verdict.reason else word,
    }


def _ending(step: Step, end: e.StepEnded, seconds: float) -> Attributes:
    winner = None if end.failed else step.winning
    return {
        "specialty": step.specialty,
        "winner_id": winner and winner.id,
        "winner_score": winner and winner.score,
        "outcome": end.outcome,
        "duration_ms": round(seconds * 1000),
    }
