"""Whether a journal's results follow from its verdicts. No model and no user's code is run."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Literal

from concilio.ceremony.guards import REVIEW_FIELDS, fields_read
from concilio.ceremony.kinds import kind_of
from concilio.ceremony.steps import UniteConfig
from concilio.engine.people import authorise
from concilio.errors import ConcilioError, Forbidden
from concilio.journal import events as e
from concilio.journal.citations import Evidence
from concilio.journal.keys import Key
from concilio.journal.phrases import listed, step_name
from concilio.journal.record import Step
from concilio.journal.recorder import Recorder
from concilio.journal.spots import Locator
from concilio.journal.values import FINISHED, Ranking
from concilio.rules.adoption import refusal
from concilio.rules.moves import Halt, Take
from concilio.rules.versions import VERSIONS, Rules
from concilio.text.strings import count, excerpt
from concilio.verify.masking import MASK

LOTS = 32
"""Ways for the tie rule to fall that are tried, where the texts that it hashed are erased."""
_READS_TEXT = re.compile(rf"\b(inputs|output|position)\b|{re.escape(MASK)}")


class ImpossibleEvent(ConcilioError):
    """An event that no run could have had at that place."""


class Replay:
    """Checks each event against the record as it stood just before it."""

    def __init__(self, events: Sequence[e.Event]) -> None:
        self.faults: list[str] = []
        self.recomputed = Counter[str]()
        self._unchecked: list[str] = []
        self._redacted = any(isinstance(event, e.Redacted) for event in events)
        assert isinstance(events[0], e.RunStarted)
        self.start = events[0]
        self._recorder = Recorder(self.start)
        self.record = self._recorder.record
        self._evidence = Evidence(self.record)
        self._rules = VERSIONS.get(self.record.rules)
        for number, event in enumerate(events[1:], 2):
            try:
                if fault := self._check(event):
                    self.faults.append(f"event {number}: {fault}")
                self._recorder.apply(event)
            except Exception as error:  # The recorder trusts its events, and these may be forged.
                raise ImpossibleEvent(
                    f"event {number} ({event.type}) does not fit those before it"
                ) from error

    def _check(self, event: e.Event) -> str | None:
        record = self.record
        finished = record.status in FINISHED
        match event:
            case e.Sealed():
                return None
            case e.Redacted():
                return None if finished else "a run that may go on is redacted"
            case _ if finished or isinstance(event, e.RunStarted):
                return f"the run is {record.status}, and this cannot follow"
            case e.StepStarted(key=key):
                place = record.definition.step(key.step).state, key.visit
                if key in self._recorder.steps or place != record.position:
                    return f"the step {key} cannot start here"
            case e.CallStarted() | e.CallEnded() | e.StepReopened() | e.Asked():
                return None
            case e.Keyed(key=key) if not isinstance(event, e.Answered) and self._has_ended(key):
                return f"the step {key.place} had ended, and was not reopened"
            case e.Ranked():
                return self._ranking(self._recorder.steps[event.key.place], event.ranking)
            case e.Proposed() | e.Joined() if event.citations is not None and not record.rejudges:
                return self._citations(event)
            case e.Listed():
                return self._remarks(event)
            case e.Grouped(seats=None):
                return self._grouping(self._recorder.steps[event.key.place], event)
            case e.StepEnded(failed=False):
                step = self._recorder.steps[event.key]
                fault = kind_of(step.kind).verify(record, step, event)
                return fault and f"{step_name(step)} {fault}"
            case e.Transitioned(index=index, source=source, target=target):
                way = record.definition.transitions[index]
                if (record.state, way.source, way.to) != (source, source, target):
                    return f"the ceremony has no such way from {record.state} to {target}"
                return self._move(Take(index, way), f"the move to {target}")
            case e.Answered():
                return self._answer(event)
            case e.RunStopped(status="completed"):
                if not record.definition.state(record.state).terminal:
                    return f"the run is called completed in {record.state}, which is not terminal"
            case e.RunStopped(status="rejected") if not refusal(record):
                return self._move("rejected", "the rejection")
        return None

    def _has_ended(self, key: Key) -> bool:
        return bool((step := self._recorder.steps.get(key.place)) and step.ended)

    def _rules_for(self, what: str) -> Rules | None:
        if self._rules is None:
            self._unchecked.append(f"{what}: this release lacks its rules, {self.record.rules}")
        return self._rules

    def _citations(self, event: e.Proposed | e.Joined) -> str | None:
        text = event.text if isinstance(event, e.Proposed) else event.finding.answer
        if (found := self._evidence.citations(text)) == event.citations:
            self.recomputed.update(["citation"] * len(found))
        elif self._redacted:
            self._unchecked.append(f"the citations in {event.key}, which rest on erased text")
        else:
            return f"the sources do not give the citations recorded for {event.key}"
        return None

    def _remarks(self, event: e.Listed) -> str | None:
        config = self.record.definition.step(event.key.step).config
        assert isinstance(config, UniteConfig)
        locator = Locator(self.record, self._evidence, config)
        if all(locator.located(it, event.passages) == it for it in event.remarks):
            self.recomputed.update("citation" for it in event.remarks if it.quote)
        elif self._redacted:
            self._unchecked.append(f"the quotations in {event.key}, which rest on erased text")
        else:
            return f"the sources do not give the places recorded for {event.key}"
        return None

    def _grouping(self, step: Step, recorded: e.Grouped) -> str | None:
        name = step_name(step)
        if not ((rules := self._rules_for(f"the positions in {name}")) and rules.group):
            return None
        # With no pair put to the judge, the journal does not say whether one could have been.
        claimed = recorded.grouping, recorded.groups
        if any(rules.group(step, can_ask) == claimed for can_ask in {True, bool(step.pairings)}):
            self.recomputed["grouping"] += 1
        elif self._redacted:
            self._unchecked.append(f"the positions in {name}, which rest on texts that were erased")
        else:
            return f"the drafts in {name} do not give the positions recorded"
        return None

    def _ranking(self, step: Step, recorded: Ranking) -> str | None:
        name = step_name(step)
        if not (rules := self._rules_for(f"the ranking of {name}")):
            return None
        found = rules.rank(self.record, step)
        if found != recorded and self._redacted and any(MASK in p.text for p in step.proposals):
            lots = (
                rules.rank(self.record, _with_stand_ins(step, recorded, n)) for n in range(LOTS)
            )
            first = next(lots)
            found = recorded if recorded in chain([first], lots) else first
            self._unchecked.append(f"the tie rule in {name}, which hashes texts that were erased")
            found = found.model_copy(update={f: getattr(recorded, f) for f in _by_lot(found)})
        else:
            self.recomputed["ranking"] += 1
        for field, value in found:
            if value != (claimed := getattr(recorded, field)):
                return (
                    f"the verdicts in {name} give the {field} {excerpt(str(value), 120)}, "
                    f"not {excerpt(str(claimed), 120)}"
                )
        return None

    def _move(self, recorded: Take | Literal["rejected"], what: str) -> str | None:
        ceremony, state = self.record.definition, self.record.state
        if not (rules := self._rules_for(f"the guards out of {state}")):
            return None
        found = rules.next_move(self.record)
        if (found.status if isinstance(found, Halt) else found) == recorded:
            self.recomputed["transition"] += 1
            return None
        ways = [way for _, way in ceremony.ways_out(state)]
        guards = [ceremony.guards[name] for way in ways for name in way.guards]
        expressions = [*(way.when for way in ways), *(guard.when for guard in guards)]
        if self._redacted and any(map(self._reads_erased_text, filter(None, expressions))):
            self._unchecked.append(f"the guards out of {state}, which read text that was erased")
            return None
        return f"the guards out of {state} do not give {what}"

    def _reads_erased_text(self, expression: str) -> bool:
        """Masking may also make two proposals alike, which then share their open objections."""
        return bool(_READS_TEXT.search(expression)) or any(
            step.grouping
            and MASK in (step.text or "")
            and fields_read(expression, step.id) & REVIEW_FIELDS
            for step in self.record.standing_steps
        )

    def _answer(self, event: e.Answered) -> str | None:
        question = next(q for q in self.record.questions if q.key == event.key)
        if event.choice and event.choice not in question.options:
            return f"{event.choice} was chosen, which was not among the options"
        if not self.record.guard_of(question):
            return None
        try:
            authorise(self.record, question, event.by, event.approved)
        except Forbidden as error:
            if not (self._redacted and MASK in event.by.name):
                return error.message
            self._unchecked.append(f"who may decide `{question.subject}`: the name was erased")
        else:
            self.recomputed["approval"] += 1
        return None

    @property
    def not_recomputed(self) -> list[str]:
        """What is taken as it was recorded."""
        record = self.record
        proposals = [proposal for step in record.steps for proposal in step.proposals]
        checks = sorted({excerpt(v.validator, 40) for p in proposals for v in p.verdicts})
        given = {
            "model call": len(record.calls),
            "baseline": sum(len(step.baselines) for step in record.steps),
            "brief": sum(len(step.briefs) for step in record.steps),
            "execution": sum(len(step.executions) for step in record.steps),
        }
        counts = [count(number, noun) for noun, number in given.items() if number]
        return [
            *self._unchecked,
            *([f"the validators' verdicts: {listed(checks)}"] if checks else []),
            *([f"what came of {listed(counts)}"] if counts else []),
        ]


def _with_stand_ins(step: Step, recorded: Ranking, lot: int) -> Step:
    """Give proposals placeholder texts that are equal only if they were before the redaction."""
    first = recorded.same_as.get
    proposals = [
        p.model_copy(update={"versions": [*p.versions[:-1], f"{first(p.id, p.id)} {lot}"]})
        for p in step.proposals
    ]
    return step.model_copy(update={"proposals": proposals})


def _by_lot(ranking: Ranking) -> list[str]:
    """The ranking's fields that may depend on the tie-break, which hashes the proposals' texts."""
    best = sorted(ranking.scores.values(), reverse=True)[:2]
    if len(set(best)) < len(best):
        return ["winner", "rival", "robustness", "outcome", "preference", "tied"]
    if ranking.outcome in ("tied", "unjudged"):
        return ["winner", "rival", "robustness"]
    return ["rival"]
