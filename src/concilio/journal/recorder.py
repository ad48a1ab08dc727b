"""Folds a journal's events into its record, which does not depend on the order of arrival."""

from bisect import insort
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import assert_never

from concilio.ceremony.model import Ceremony
from concilio.journal import events as e
from concilio.journal import proposals, reading
from concilio.journal import record as r
from concilio.journal.keys import Key
from concilio.journal.usage import add_call
lazy from concilio.journal import findings


def moment(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


@lru_cache(maxsize=8)
def _ceremony(definition: str) -> Ceremony:
    """Most runs in a process share one of a few, and each copy is a tenth of a run's objects."""
    return Ceremony.stored(definition)


class Recorder:
    def __init__(self, start: e.RunStarted) -> None:
        ceremony = _ceremony(start.definition)
        self.record = r.Record(
            id=start.id,
            ceremony=ceremony.name,
            started=moment(start.at),
            requested_by=start.requested_by,
            rejudges=start.rejudges,
            follows=start.follows,
            supersedes=start.supersedes,
            revisit=start.revisit,
            inputs={given.name: given.text for given in start.inputs},
            sources=list(start.sources),
            skipped=list(start.skipped),
            masked=list(start.masked),
            state=ceremony.initial.id,
            visits={ceremony.initial.id: 1},
            definition=ceremony,
            setup=start.setup,
            cast=start.cast,
            calibrations=list(start.calibrations),
            rules=start.rules,
            versions=start.versions,
            events=1,
        )
        self.steps: dict[str, r.Step] = {}
        self.attempts: dict[Key, list[r.Call]] = {}
        self._in_flight: dict[Key, r.Call] = {}
        self._texts: dict[str, int] = {}
        self._latest_opening: dict[str, int] = {}
        """By a prompt's first part, the index of the last call that began with it."""
        self._briefs: dict[tuple[str, str], r.Brief] = {}
        self._decisions: list[tuple[int, r.Decision]] = []
        self._last_change_of_a_result = 0
        """The number of the last event that touched a step after it had completed."""

    def apply(self, event: e.Event) -> None:
        record = self.record
        record.events += 1
        match event:
            case e.CallStarted():
                self._call_started(event)
            case e.CallEnded():
                self._call_ended(event)
            case e.StepStarted():
                self._step_started(event)
            case e.Asked():
                self._asked(event)
            case e.Answered():
                self._answered(event)
            case e.Keyed():
                if step := self.steps.get(event.key.place):
                    self._in_step(step, event)
            case e.RunResumed():
                self._resumed(event)
            case e.Adopted():
                self._adopted(event)
            case e.RunStopped(status=status):
                self.charge_lost_calls()
                at = moment(event.at)
                record.status, record.reason, record.ended = status, event.reason, at
                record.stops.append(r.Stop(status=status, reason=event.reason, by=event.by, at=at))
                for step in record.steps:
                    if status == "cancelled" and step.ended is None:
                        step.status = "CANCELLED"
            case e.Transitioned(index=index, source=source, target=target):
                trigger, at = record.definition.transitions[index].trigger, moment(event.at)
                move = r.Move(index=index, source=source, target=target, trigger=trigger, at=at)
                record.transitions.append(move)
                record.state = target
                record.visits[target] = record.visits.get(target, 0) + 1
            case e.Redacted(by=by, reason=reason):
                texts, at = len(event.replaced), moment(event.at)
                record.redactions.append(r.Redaction(by=by, reason=reason, texts=texts, at=at))
            case e.Sealed() | e.RunStarted():
                pass
            case _:
                assert_never(event)

    def _resumed(self, event: e.RunResumed) -> None:
        record = self.record
        self.charge_lost_calls()
        before, after = record.setup.model_dump(mode="json"), event.setup.model_dump(mode="json")
        changed = {name: value for name, value in after.items() if value != before[name]}
        record.resumptions.append(r.Resumption(by=event.by, at=moment(event.at), changed=changed))
        record.setup, record.cast = event.setup, event.cast or record.cast
        self._go_on()

    def _adopted(self, event: e.Adopted) -> None:
        """An open question is withdrawn, since what it shows may not be what the run holds."""
        record = self.record
        record.questions = [question for question in record.questions if question.decision]
        for number, decision in self._decisions:
            changed_since = self._last_change_of_a_result >= event.since
            decision.attributed &= number < event.since and not (
                changed_since and decision.approved
            )
        adoption = r.Adoption(
            by=event.by,
            at=moment(event.at),
            since=event.since,
            through=record.events - 1,
            nonce=event.nonce,
            position=record.position,
            questions=len(record.questions),
        )
        record.adoptions.append(adoption)

    def _go_on(self) -> None:
        record = self.record
        record.status, record.reason, record.ended = "running", None, None
        for step in record.steps:
            if step.ended is None:
                step.status, step.council = "IN_PROGRESS", record.cast[step.id]

    def _step_started(self, event: e.StepStarted) -> None:
        name, ceremony = event.key.step, self.record.definition
        declared = ceremony.step(name)
        step = self.steps[event.key] = r.Step(
            id=name,
            kind=declared.kind,
            visit=event.key.visit,
            state=self.record.state,
            specialty=declared.specialty,
            role=ceremony.role_of(name),
            task=declared.config.task,
            council=self.record.cast[name],
            started=moment(event.at),
        )
        self.record.steps.append(step)

    def _in_step(self, step: r.Step, event: e.InStep) -> None:
        if step.status == "COMPLETED":
            self._last_change_of_a_result = self.record.events
        match event:
            case e.Proposed():
                proposals.proposed(step, event)
            case e.Objected():
                proposals.objected(step, event)
            case e.Skipped():
                proposals.skipped(step.proposal(event.proposal), event)
            case e.Paired():
                insort(step.pairings, r.Pairing(**vars(event)), key=lambda x: (x.first, x.second))
            case e.Grouped():
                proposals.grouped(step, event)
            case e.Confirmed():
                proposals.confirmed(step, event)
            case e.Restored():
                proposals.restored(step, event)
            case e.Forked():
                proposals.forked(step, event)
            case e.Represented():
                proposals.represented(step, event.proposal)
            case e.Validated():
                proposals.validated(step.proposal(event.proposal), event)
            case e.Compared():
                insort(
                    step.comparisons, r.Comparison(**vars(event)), key=proposals.comparison_order
                )
            case e.Rated():
                proposal = step.proposal(event.proposal)
                rating = r.Rating(**vars(event), version=len(proposal.versions) - 1)
                insort(proposal.ratings, rating, key=lambda x: (x.version, x.panel))
            case e.Ranked():
                proposals.ranked(step, event.ranking, self.record.rules)
            case e.Baselined():
                insort(step.baselines, r.Baseline(**vars(event)), key=lambda x: x.against)
            case e.Planned():
                self._planned(step, event)
            case e.Reported():
                _reported(self._briefs[step.key, event.brief], event)
            case e.Joined():
                step.cited, step.joined_citations = [*event.finding.sources], event.citations or ()
            case e.Listed():
                findings.listed(step, event)
            case e.United():
                findings.united(self.record, step, event)
            case e.Challenged():
                findings.challenged(step, event)
            case e.Excerpted():
                reading.excerpted(step, event)
            case e.LookUpStarted():
                reading.look_up_started(step, event)
            case e.LookedUp():
                reading.looked_up(step, event)
            case e.ExecutionStarted():
                step.executions.append(r.Execution(**vars(event)))
            case e.ExecutionEnded():
                step.executions[-1].ok, step.executions[-1].output = event.ok, event.output
            case e.GaveUp():
                insort(step.gaps, r.Gap(**vars(event)), key=lambda gap: gap.key)
                if event.key.phase == "brief":
                    brief = self._briefs[step.key, event.key.details[0]]
                    brief.reasons = [f"no reply: {event.failure.cause}"]
            case e.StepEnded():
                _ended(step, event)
                reading.sum_up(self.record, step)
            case e.StepReopened():
                if step.status == "COMPLETED":  # To make up a review, which may change the result.
                    step.text, step.chosen, step.baselines = None, None, []
                if self.record.rules > 1:  # A person's word was on the result as it then stood.
                    step.chosen, step.settled = None, False
                proposals.reopened(step)
                step.status, step.council = "IN_PROGRESS", self.record.cast[step.id]
                step.repairs += step.outcome == "no_valid_proposal"
                step.ended = step.outcome = step.reason = step.ranking = step.winner = None
                step.gaps = []
                step.reopened += 1
                step.retries = step.retries + 1 if event.by == "retry" else 0
            case _:
                assert_never(event)

    def _planned(self, step: r.Step, event: e.Planned) -> None:
        """A later plan splits some briefs, and keeps the rest with their answers."""
        step.briefs = [
            self._briefs.setdefault((step.key, it.id), r.Brief(**vars(it))) for it in event.briefs
        ]
        kept = {brief.id for brief in step.briefs}
        step.gaps = [it for it in step.gaps if it.key.phase != "brief" or it.key.details[0] in kept]

    def shared_opening(self, parts: Sequence[str]) -> tuple[int, int | None]:
        """`kept` and `kept_from` for the next call, whose prompt has these parts."""
        texts, calls = self.record.texts, self.record.calls
        if not parts or (earlier := self._latest_opening.get(parts[0])) is None:
            return 0, None
        same = map(eq, parts, map(texts.__getitem__, calls[earlier].prompt), strict=False)
        return sum(takewhile(bool, same)), None if earlier == len(calls) - 1 else earlier

    def _call_started(self, event: e.CallStarted) -> None:
        texts, calls = self.record.texts, self.record.calls
        earlier = len(calls) - 1 if event.kept_from is None else event.kept_from
        prompt = calls[earlier].prompt[: event.kept] if event.kept else []
        for part in event.prompt:
            if (index := self._texts.setdefault(part, len(texts))) == len(texts):
                texts.append(part)
            prompt.append(index)
        if prompt:
            self._latest_opening[texts[prompt[0]]] = len(calls)
        attempts = self.attempts.setdefault(event.key, [])
        call = r.Call(
            key=event.key,
            attempt=len(attempts) + 1,
            phase=event.phase,
            model=event.model,
            prompt=prompt,
            kept=event.kept,
            kept_from=earlier if event.kept else None,
            started=moment(event.at),
            reserved=event.reserved,
        )
        attempts.append(call)
        self._in_flight[event.key] = call
        calls.append(call)
        for usage in self._usages(event.key):
            usage.calls += 1

    def _call_ended(self, event: e.CallEnded) -> None:
        call = self.attempts[event.key][-1]
        call.ended, call.failure, call.sent = moment(event.at), event.failure, event.sent
        self._in_flight.pop(event.key, None)
        call.reply, call.reasoning, call.served_by = event.reply, event.reasoning, event.served_by
        call.odds, call.tokens, call.cost = event.odds, event.tokens, event.cost
        self._count(call)
        if event.masked:
            self._note_masking(f"a reply of {call.model}")

    def charge_lost_calls(self) -> None:
        """Count the calls that were under way when their driver died."""
        for call in self._in_flight.values():
            self._count(call)
        self._in_flight.clear()

    def _count(self, call: r.Call) -> None:
        for usage in self._usages(call.key):
            add_call(usage, call, self.record.rules)

    def _usages(self, key: Key) -> list[r.Usage]:
        step = self.steps.get(key.place)
        return [self.record.usage, step.usage] if step else [self.record.usage]

    def _note_masking(self, place: str) -> None:
        if place not in self.record.masked:
            insort(self.record.masked, place)

    def _asked(self, event: e.Asked) -> None:
        record = self.record
        repeated = next((q for q in record.questions if q.key == event.repeats), None)
        state, visit = (repeated.state, repeated.visit) if repeated else record.position
        place = {"state": state, "visit": visit}
        record.questions.append(r.Question(**vars(event), **place, asked=moment(event.at)))  # type: ignore[arg-type]
        if step := self.steps.get(event.key.place):
            step.status = "WAITING_FOR_HUMAN"

    def _answered(self, event: e.Answered) -> None:
        question = next(q for q in self.record.questions if q.key == event.key)
        question.decision = r.Decision.model_validate(vars(event) | {"at": moment(event.at)})
        self._decisions.append((self.record.events, question.decision))
        if event.masked:
            self._note_masking(f"the answer to `{question.subject}`")
        if event.approved and question.options_of:
            self.steps[question.options_of].settled = True
        if event.choice and question.options_of:
            step = self.steps[question.options_of]
            self._last_change_of_a_result = self.record.events
            step.chosen = r.Choice(
                proposal=event.choice,
                by=event.by.name,
                reason=event.text,
                override=not (step.ranking and step.ranking.allows(event.choice)),
            )
            step.winner = event.choice
            step.text = step.proposal(event.choice).text
        if not self.record.waiting_for:
            self._go_on()


def _reported(brief: r.Brief, event: e.Reported) -> None:
    brief.reasons = list(event.reasons)
    brief.reports.append(r.Report(model=event.model, reply=event.reply, reasons=brief.reasons))
    if event.finding and not event.reasons:
        brief.accepted, brief.answer = True, event.finding.answer
        brief.cited, brief.quotes = list(event.finding.sources), list(event.finding.quotes)


def _ended(step: r.Step, event: e.StepEnded) -> None:
    step.ended, step.outcome, step.reason = moment(event.at), event.outcome, event.reason
    step.status = "FAILED" if event.failed else "COMPLETED"
    if event.failed:
        step.winner = step.text = None
        return
    step.winner = step.winner or (step.ranking.winner if step.ranking else None)
    step.text = step.winning.text if step.winning else event.text
