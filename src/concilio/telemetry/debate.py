"""The debate, as events on a `deliberate` span. Their names are Choreographer's."""

from collections.abc import Collection, Iterator

from concilio.journal import events as e
from concilio.journal.record import Step, seat_order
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
                merged = event.draws_on or () if isinstance(event, e.Proposed) else ()
                for name in (event.proposal, *merged):
                    review = reviews.get(name)
                    if review and event.key.details[0] == str(review.round):
                        exchange = _exchange(step, reviews.pop(name), event)
                        yield "peer critique and revision", event.at, exchange
            case e.Grouped(groups=groups):
                seats = ", ".join(str(len(group.seats)) for group in groups)
                yield "drafts grouped", event.at, {"grouping": event.grouping, "seats": seats}
            case e.Confirmed():
                yield "case checked", event.at, _check(event)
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
    if (
        revision and revision.answers is not None
    ):  # A case answers the objections to all its drafts.
        by_id = dict(zip(revision.answers, answers, strict=True))
        own = (o for o in step.proposal(review.proposal).objections if o.round == review.round)
        answers = [
            by_id.get(o.id, "ignored") for o in own if o.id.startswith(f"{review.proposal}.")
        ]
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


def _check(found: e.Confirmed) -> Attributes:
    return {
        "proposal_id": found.proposal,
        "reviewer": found.by,
        "unmet": sum(not met for met in found.met.values()),
        "worse": found.worse,
        "left": found.left,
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
        "agreement": step.agreement,
        "position": private(step.position if winner else None),
        "duration_ms": round(seconds * 1000),
    }
