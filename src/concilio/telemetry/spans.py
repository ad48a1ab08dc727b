"""What each span says. The GenAI conventions are still changing, so their names are only here."""

from dataclasses import dataclass, field

from concilio.ceremony.casting import provider_of
from concilio.journal import events as e
from concilio.journal import phrases
from concilio.journal.record import Record, Step, Usage
from concilio.telemetry.attributes import HOW_TO_CAPTURE, Attributes, private
from concilio.telemetry.debate import SpanEvent, debate
from concilio.telemetry.facts import step_at
from concilio.telemetry.tree import Node, TracedRun

FINISH_REASONS = {"truncated": "length", "refused": "content_filter"}


@dataclass(slots=True)
class SpanData:
    """A closed span. It failed if its attributes have an `error.type`."""

    attributes: Attributes
    end: float
    notes: list[SpanEvent] = field(default_factory=list)


def name_of(node: Node, run: TracedRun) -> str:
    match run.events[node.opened]:
        case e.CallStarted(model=model):
            return f"chat {_model(model)}"
        case _ if node.kind == "step":
            return step_at(run.record, node.key).kind
    return "run_ceremony" if node.kind == "run" else "wait_for_person"


def span_data(node: Node, run: TracedRun, capture: bool) -> SpanData:
    record, events = run.record, run.events
    opening, closing = events[node.opened], events[node.closed]
    match opening, closing:
        case e.CallStarted(), e.CallEnded():
            following = events[node.closed + 1] if node.closed + 1 < len(events) else None
            same = isinstance(following, e.Keyed) and following.key == node.key
            reading = _reading(following) if same else {}
            return SpanData(_request(opening) | _response(closing) | reading, closing.at)
        case e.CallStarted(), _:  # Nobody knows when it ended; the run was last heard of here.
            return SpanData(
                _request(opening) | {"error.type": "abandoned"}, events[node.closed - 1].at
            )
        case e.Asked(), e.Answered():
            return SpanData(_decision(opening, closing), closing.at)
        case _, e.RunStopped() if node.kind == "run":
            return _run(node, run, closing, capture)
    step = step_at(record, node.key)
    notes = list(debate(step, node, run, capture)) if step.kind == "deliberate" else []
    return SpanData(_step(record, step, closing), closing.at, notes)


def _run(node: Node, run: TracedRun, stop: e.RunStopped, capture: bool) -> SpanData:
    record, start = run.record, run.events[0]
    assert isinstance(start, e.RunStarted)
    result = record.result if stop.status == "completed" else None
    attributes = {
        "concilio.run_id": record.id,
        "concilio.ceremony": record.ceremony,
        "concilio.status": stop.status,
        "concilio.state": record.state,
        "concilio.outcome": result and result.outcome,
        "concilio.correlation_id": start.correlation_id,
        "concilio.rejudges": start.rejudges,
        "concilio.caveats": " ".join(phrases.caveats(record)) or None,
        "concilio.capture": None if capture else HOW_TO_CAPTURE,
        "concilio.result": private(result.text if result else None),
        "concilio.reason": private(stop.reason),
        "error.type": "failed" if stop.status == "failed" else None,
    }
    notes: list[SpanEvent] = []
    for index in range(node.opened + 1, node.closed):
        match event := run.events[index]:
            case e.Transitioned():
                moved = {"from_state": event.source, "to_state": event.target}
                notes.append(("transition taken", event.at, moved))
            case e.RunResumed():
                notes.append(("run taken over", event.at, {}))
    return SpanData(attributes | _usage(record.usage), stop.at, notes)


def _step(record: Record, step: Step, closing: e.Event) -> Attributes:
    attributes: Attributes = {
        "concilio.ceremony": record.ceremony,
        "concilio.step": step.id,
        "concilio.visit": step.visit,
        "concilio.specialty": step.specialty,
        **_usage(step.usage),
    }
    if isinstance(closing, e.RunStopped):
        return attributes | {"concilio.status": closing.status}
    assert isinstance(closing, e.StepEnded)
    attributes |= {
        "concilio.status": "failed" if closing.failed else "completed",
        "concilio.outcome": closing.outcome,
        "concilio.reason": private(closing.reason),
        "concilio.executor": step.executions[-1].executor if step.executions else None,
    }
    if step.briefs:
        accepted = sum(brief.accepted for brief in step.briefs)
        attributes |= {"concilio.briefs": len(step.briefs), "concilio.briefs_accepted": accepted}
    if closing.failed:
        return attributes | {"error.type": closing.outcome}
    return attributes | _firmness(step) | {"concilio.result": private(step.text)}


def _firmness(step: Step) -> Attributes:
    if not (step.ranking and step.winning):
        return {}
    robustness, unknown = step.ranking.robustness, step.winning.unreviewed
    return {
        "concilio.winner": step.winning.author,
        "concilio.preference": step.ranking.preference,
        "concilio.robust": robustness and robustness.holds,
        "concilio.follows_order": step.ranking.follows_order,
        "concilio.attendance": step.attendance,
        "concilio.open_objections": None if unknown else len(step.open_objections),
        "concilio.open_blockers": None if unknown else step.open_blockers,
    }


def _usage(usage: Usage) -> Attributes:
    """Not under the conventions' names, which a back end would add to those of the calls."""
    return {
        "concilio.calls": usage.calls,
        "concilio.input_tokens": usage.input_tokens,
        "concilio.output_tokens": usage.output_tokens,
        "concilio.cost_usd": usage.cost,
    }


def _model(name: str) -> str:
    return name.partition(":")[2] or name


def _request(start: e.CallStarted) -> Attributes:
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider_of(start.model),
        "gen_ai.request.model": _model(start.model),
        "concilio.phase": start.phase,
        "concilio.call": start.key,
    }


def _response(end: e.CallEnded) -> Attributes:
    attributes: Attributes = {"gen_ai.response.model": end.served_by, "concilio.cost_usd": end.cost}
    if end.reply is not None:
        finish = FINISH_REASONS.get(end.failure.kind if end.failure else "", "stop")
        attributes["gen_ai.response.finish_reasons"] = (finish,)
    if tokens := end.tokens:
        attributes |= {
            "gen_ai.usage.input_tokens": tokens.input,
            "gen_ai.usage.output_tokens": tokens.output,
            "gen_ai.usage.cache_read.input_tokens": tokens.cached,
            "gen_ai.usage.cache_write.input_tokens": tokens.cache_written,
        }
    if failure := end.failure:
        attributes |= {
            "error.type": failure.kind,
            "http.response.status_code": failure.status,
            "concilio.reason": private(failure.cause),
        }
    return attributes


def _reading(fact: e.Event | None) -> Attributes:
    """What was made of a reply, where no event of the debate tells it."""
    match fact:
        case e.Compared():
            return {
                "concilio.first": fact.first,
                "concilio.second": fact.second,
                "concilio.preference": fact.preference,
                "concilio.reason": private(fact.reason),
            }
        case e.Rated():
            return {
                "concilio.proposal": fact.proposal,
                "concilio.rating": fact.rating,
                "concilio.reason": private(fact.reason),
            }
        case e.Reported():
            return {
                "concilio.brief": fact.brief,
                "concilio.accepted": not fact.reasons,
                "concilio.result": private(fact.finding.answer if fact.finding else None),
                "concilio.reason": private("; ".join(fact.reasons)),
            }
    return {}


def _decision(question: e.Asked, answer: e.Answered) -> Attributes:
    return {
        "concilio.question": question.kind,
        "concilio.subject": question.subject,
        "concilio.approved": answer.approved,
        "concilio.choice": answer.choice,
        "concilio.by": private(answer.by.name),
        "concilio.reason": private(answer.text),
    }
