"""Hands each run's spans to a tracer, as the events that close them are stored."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from concilio import __version__
from concilio.journal import events as e
from concilio.journal.record import Record
from concilio.telemetry import attributes
from concilio.telemetry.attributes import Private, fitted
from concilio.telemetry.facts import span_id
from concilio.telemetry.spans import SpanData, name_of, span_data
from concilio.telemetry.tree import Node, TracedRun

# Tempo drops what comes after 5 MB of one trace, and a gRPC receiver a message over 4 MiB.
TEXT_A_RUN = 3_000_000
TEXT_A_SPAN = 1_000_000


@dataclass
class Ids:
    """Stands in for the SDK's generator, and gives the next span the ids that it was told."""

    trace: int = 0
    span: int = 0

    def generate_trace_id(self) -> int:
        return self.trace

    def generate_span_id(self) -> int:
        return self.span

    def is_trace_id_random(self) -> bool:
        return False


class Traces:
    hinted: ClassVar[bool] = False

    def __init__(
        self,
        provider: trace.TracerProvider,
        environment: Mapping[str, str],
        notify: Callable[[str], None],
    ) -> None:
        self._tracer, self._ids = _with_our_ids(provider.get_tracer("concilio", __version__))
        self._environment, self._notify = environment, notify
        self._capture = attributes.captures(environment)
        self._runs: dict[int, TracedRun] = {}
        """By the identity of the record: a run may be cancelled by the process that drives it."""

    def stored(self, record: Record, events: Sequence[e.Event], new: range) -> None:
        if (run := self._runs.get(id(record))) is None:
            run = self._runs[id(record)] = TracedRun(record, events, self._links(events[0]))
            for index in range(new.start):  # Whoever stored these has sent what they close.
                run.tree.grow(events, index)
            if attributes.CAPTURE not in self._environment and not Traces.hinted:
                Traces.hinted = True
                self._notify(attributes.HOW_TO_CAPTURE)
        for index in new:
            for node in run.tree.grow(events, index):
                if (span := self._span(run, node)).is_recording():
                    self._end(span, span_data(node, run, self._capture), record)

    def left(self, record: Record) -> None:
        self._runs.pop(id(record), None)

    def _links(self, start: e.Event) -> list[trace.Link]:
        """To whoever asked for the run: by header, as a parent process, or in this program."""
        assert isinstance(start, e.RunStarted)
        headers = filter(None, (start.traceparent, self._environment.get("TRACEPARENT")))
        given = [TraceContextTextMapPropagator().extract({"traceparent": h}) for h in headers]
        callers = [trace.get_current_span(where).get_span_context() for where in (*given, None)]
        distinct = {(c.trace_id, c.span_id): c for c in callers if c.is_valid}
        return [trace.Link(caller) for caller in distinct.values()]

    def _span(self, run: TracedRun, node: Node) -> trace.Span:
        """Started when first needed. One that is never ended is never sent."""
        if node.span is None:
            context = self._above(run, node)
            if self._ids:
                self._ids.trace = int(run.record.id, 16)
                self._ids.span = span_id(run.record.id, node.opened, node.key)
            node.span = self._tracer.start_span(
                name_of(node, run),
                context,
                trace.SpanKind.CLIENT if node.kind == "call" else trace.SpanKind.INTERNAL,
                links=run.links if node.kind == "run" else None,
                start_time=_nanoseconds(run.events[node.opened].at),
            )
        span: trace.Span = node.span
        return span

    def _above(self, run: TracedRun, node: Node) -> Context:
        if node.parent:
            return trace.set_span_in_context(self._span(run, node.parent))
        if self._ids:
            return trace.set_span_in_context(trace.INVALID_SPAN)
        # Through the API alone, a trace's id can only be inherited.
        name, sampled = run.record.id, trace.TraceFlags(trace.TraceFlags.SAMPLED)
        stand_in = trace.SpanContext(int(name, 16), span_id(name), True, sampled)
        return trace.set_span_in_context(trace.NonRecordingSpan(stand_in))

    def _end(self, span: trace.Span, data: SpanData, record: Record) -> None:
        room = _room(data, record) if self._capture else 0
        span.set_attributes(kept := fitted(data.attributes, room))
        for name, at, details in data.notes:
            span.add_event(name, fitted(details, room), _nanoseconds(at))
        if error := kept.get("error.type"):
            span.set_status(trace.StatusCode.ERROR, kept.get("concilio.reason", error))
        span.end(_nanoseconds(data.end))


def _room(data: SpanData, record: Record) -> int:
    """The bytes for each text. A large council gets shorter ones rather than fewer."""
    texts = sum(isinstance(v, Private) for _, _, details in data.notes for v in details.values())
    share = min(TEXT_A_SPAN, TEXT_A_RUN // len(record.definition.steps))
    return max(64, min(attributes.LONGEST, share // (texts or 1)))


def _nanoseconds(at: float) -> int:
    return round(at * 1e6) * 1000


def _with_our_ids(tracer: trace.Tracer) -> tuple[trace.Tracer, Ids | None]:
    """A twin of an SDK tracer that takes its ids from us and keeps every event of a span."""
    sdk = sys.modules.get("opentelemetry.sdk.trace")
    if sdk is None or not isinstance(tracer, sdk.Tracer):
        return tracer, None
    twin = sdk.TracerProvider(
        sampler=tracer.sampler,
        resource=tracer.resource,
        active_span_processor=tracer.span_processor,
        id_generator=(ids := Ids()),
        span_limits=sdk.SpanLimits(max_events=sdk.SpanLimits.UNSET),
        shutdown_on_exit=False,
    )
    return twin.get_tracer("concilio", __version__), ids
