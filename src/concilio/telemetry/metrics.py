"""Counts a journal's events into the Prometheus instruments."""

from collections.abc import Iterable, Sequence

from prometheus_client import Counter

from concilio.ceremony.casting import provider_of
from concilio.ceremony.model import Ceremony
from concilio.journal import events as e
from concilio.journal.clock import Clock
from concilio.journal.figures import order_agreements
from concilio.journal.record import Record, Step, charge
from concilio.journal.values import Ranking
from concilio.rules.moves import Halt
from concilio.rules.versions import rules_of
from concilio.telemetry import labels, quality
from concilio.telemetry.facts import step_at
from concilio.telemetry.instruments import Instruments
from concilio.telemetry.labels import Names
from concilio.values import Tokens

JUDGING = ("group", "compare", "rate", "validate")


class Metrics(Instruments):
    """Give it to any number of engines among their `watchers`, and serve `exposition()`."""

    def __init__(self) -> None:
        super().__init__()
        self._runs: dict[int, tuple[dict[str, e.CallStarted], Clock]] = {}
        """With their calls under way, by the record's identity: a run may be in hand twice."""
        self._ceremony = Names("ceremony", self._zero_ceremony)
        self._step = Names("step", self._zero_step)
        self._state = Names("from_state", self._zero_state)
        self._specialty = Names("specialty", self._zero_specialty)
        self._judge = Names("model", self._zero_judge)
        self._provider = Names("provider", self._zero_provider)

    def reserve(self, ceremony: Ceremony) -> None:
        """Give one of the operator's ceremonies its own series, whatever callers submit."""
        self._admit(ceremony, reserved=True)

    def nats_subjects(self, kinds: Iterable[str]) -> None:
        """Start the series for these kinds of subject at zero."""
        for kind in kinds:
            self.nats_publish_seconds.labels(kind)
            self.nats_publish_errors.labels(kind)

    def stored(self, record: Record, events: Sequence[e.Event], new: range) -> None:
        if id(record) not in self._runs:
            self._runs[id(record)] = {}, Clock()
            self.runs_running.inc()
            self._admit(record.definition, reserved=False)
            for council in record.cast.values():
                for model in council.models:
                    self._provider(provider_of(model))
                for judge in council.judges:
                    self._judge(judge)
        calls, clock = self._runs[id(record)]
        for index in new:
            match event := events[index]:
                case e.CallStarted():
                    calls[event.key] = event
                    self.in_flight.labels(*self._provider(provider_of(event.model))).inc()
                case e.CallEnded():
                    self._call_ended(calls.pop(event.key), event)
                case e.Compared(preference=score) | e.Rated(rating=score):
                    self.judge_score.labels(*self._judge(event.judge)).observe(score)
                case e.Ranked():
                    self._ranked(step_at(record, event.key.place), event.ranking)
                case e.StepEnded():
                    self._step_ended(record, event, clock.took(events, index))
                case e.RunStopped() if event.status in labels.ENDINGS:
                    self._run_ended(record, event, clock.took(events, index))

    def left(self, record: Record) -> None:
        if id(record) in self._runs:
            calls, _ = self._runs.pop(id(record))
            self.runs_running.dec()
            for call in calls.values():
                self.in_flight.labels(*self._provider(provider_of(call.model))).dec()

    def _call_ended(self, start: e.CallStarted, end: e.CallEnded) -> None:
        [provider], seconds = self._provider(provider_of(start.model)), max(0.0, end.at - start.at)
        error = end.failure.kind if end.failure and end.failure.kind != "abandoned" else None
        self.in_flight.labels(provider).dec()
        self.call_seconds.labels(provider, labels.OPERATIONS[start.phase]).observe(seconds)
        _count_call(self.errors, self.tokens, provider, error, end.tokens)
        if end.tokens and end.tokens.cached:
            self.cached_tokens.labels(provider).inc(end.tokens.cached)
        cost = charge(end.cost, start.reserved, end.failure if end.reply is None else None)
        if cost is not None:
            self.cost.labels(provider).inc(cost)
        elif end.reply is not None:
            self.unpriced.labels(provider).inc()
        if start.phase in JUDGING:
            [judge] = self._judge(start.model)
            self.judge_seconds.labels(judge).observe(seconds)
            _count_call(self.judge_errors, self.judge_tokens, judge, error, end.tokens)

    def _ranked(self, step: Step, ranking: Ranking) -> None:
        [specialty] = self._specialty(step.specialty)
        if result := quality.discrimination(step, ranking):
            self.discrimination.labels(specialty, result).inc()
            for shown, order in order_agreements(step):
                self.orders.labels(*self._judge(shown.judge), order).inc()
        if length := quality.winner_length(step, ranking):
            self.lengths.labels(specialty, length).inc()

    def _step_ended(self, record: Record, end: e.StepEnded, seconds: float) -> None:
        step = step_at(record, end.key)
        names = self._within(record.ceremony, self._step, step.id)
        self.steps.labels(*names, "failed" if end.failed else "completed").inc()
        self.step_seconds.labels(*names).observe(seconds)
        if step.kind != "deliberate":
            return
        [specialty] = self._specialty(step.specialty)
        self.deliberations.labels(specialty, end.outcome).inc()
        self.deliberation_seconds.labels(specialty).observe(seconds)
        if end.failed:
            return  # It may be reopened, and would bring the same objections again.
        if step.winning and step.winning.score is not None:
            self.winner_score.labels(specialty).observe(step.winning.score)
        if step.agreement:
            self.agreements.labels(specialty, step.agreement).inc()
        for objection in step.objections.values():
            self.objections.labels(specialty, objection.end).inc()

    def _run_ended(self, record: Record, stop: e.RunStopped, seconds: float) -> None:
        [ceremony] = self._ceremony(record.ceremony)
        self.ceremonies.labels(ceremony, stop.status).inc()
        self.ceremony_seconds.labels(ceremony).observe(seconds)
        if stop.status == "failed" and not record.failed_steps:
            move = rules_of(record).next_move(record)
            if isinstance(move, Halt) and move.reason == stop.reason:
                self.blocked.labels(*self._within(record.ceremony, self._state, record.state)).inc()

    def _within(
        self, ceremony: str, names: Names, name: str, *, reserved: bool = False
    ) -> tuple[str, ...]:
        [label] = self._ceremony(ceremony)
        return names(label, labels.OTHER if label == labels.OTHER else name, reserved=reserved)

    def _admit(self, ceremony: Ceremony, *, reserved: bool) -> None:
        self._ceremony(ceremony.name, reserved=reserved)
        for state in ceremony.states:
            if not state.terminal:
                self._within(ceremony.name, self._state, state.id, reserved=reserved)
        for step in ceremony.steps:
            self._within(ceremony.name, self._step, step.id, reserved=reserved)
            if step.kind == "deliberate":
                self._specialty(step.specialty, reserved=reserved)

    # A series that is born at 1 has no increase, so `rate` would miss the first of each rare thing.

    def _zero_ceremony(self, ceremony: str) -> None:
        self.ceremony_seconds.labels(ceremony)
        _zero(self.ceremonies, [ceremony], labels.ENDINGS)

    def _zero_step(self, ceremony: str, step: str) -> None:
        self.step_seconds.labels(ceremony, step)
        _zero(self.steps, [ceremony, step], labels.STEP_ENDINGS)

    def _zero_state(self, ceremony: str, state: str) -> None:
        self.blocked.labels(ceremony, state)

    def _zero_specialty(self, specialty: str) -> None:
        self.deliberation_seconds.labels(specialty)
        self.winner_score.labels(specialty)
        _zero(self.deliberations, [specialty], labels.OUTCOMES)
        _zero(self.agreements, [specialty], labels.AGREEMENTS)
        _zero(self.objections, [specialty], labels.ANSWERS)
        _zero(self.discrimination, [specialty], labels.DISCRIMINATIONS)
        _zero(self.lengths, [specialty], labels.LENGTHS)

    def _zero_judge(self, model: str) -> None:
        self.judge_seconds.labels(model)
        self.judge_score.labels(model)
        _zero(self.judge_errors, [model], labels.ERROR_KINDS)
        _zero(self.judge_tokens, [model], labels.TOKEN_TYPES)
        _zero(self.orders, [model], labels.ORDERS)

    def _zero_provider(self, provider: str) -> None:
        for metric in (self.in_flight, self.cached_tokens, self.cost, self.unpriced):
            metric.labels(provider)
        for operation in labels.OPERATIONS.values():
            self.call_seconds.labels(provider, operation)
        _zero(self.errors, [provider], labels.ERROR_KINDS)
        _zero(self.tokens, [provider], labels.TOKEN_TYPES)


def _zero(counter: Counter, names: Sequence[str], values: Iterable[str]) -> None:
    for value in values:
        counter.labels(*names, value)


def _count_call(
    errors: Counter, tokens: Counter, name: str, error: str | None, used: Tokens | None
) -> None:
    if error:
        errors.labels(name, error).inc()
    if used:
        tokens.labels(name, "prompt").inc(used.input)
        tokens.labels(name, "completion").inc(used.output)
