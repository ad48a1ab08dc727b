"""Concilio's own way to a collector, for a program that has no tracer. It holds up no run."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from threading import Event, Thread

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.trace import SpanKind

from concilio import __version__
from concilio.telemetry.logs import without_passwords
from concilio.telemetry.otlp import Destination, pairs
from concilio.text.strings import excerpt

log = logging.getLogger("concilio.traces")

EXIT_WAIT = 3.0
BATCH_MILLISECONDS = 200
"""Far below the SDK's 5 s, because a process that is killed loses what it has not sent."""
QUEUE = 16384
MESSAGE_BYTES = 3_000_000
"""gRPC receivers refuse 4 MiB by default, and the SDK does not split a batch."""


class TraceExport:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._courier = ChunkingExporter(Destination(environment))
        self.provider = TracerProvider(resource=_identity(environment), shutdown_on_exit=False)
        delay = None if "OTEL_BSP_SCHEDULE_DELAY" in environment else BATCH_MILLISECONDS
        queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in environment else QUEUE
        self.provider.add_span_processor(Batches(self._courier, queue, delay))

    async def close(self) -> None:
        flush = Thread(target=self.provider.shutdown, daemon=True)  # It may take 30 s.
        flush.start()
        try:
            await asyncio.to_thread(flush.join, EXIT_WAIT)
        finally:
            if flush.is_alive():
                self._courier.complain()
                self._courier.shutdown()


def _identity(environment: Mapping[str, str]) -> Resource:
    identity = {"service.name": "concilio", "service.version": __version__}
    identity |= pairs(environment.get("OTEL_RESOURCE_ATTRIBUTES", ""), "OTEL_RESOURCE_ATTRIBUTES")
    if name := environment.get("OTEL_SERVICE_NAME", ""):
        identity["service.name"] = name
    return Resource.create(identity)


class Batches(BatchSpanProcessor):
    """Calls wait for their batch. A step's span holds a whole debate, and so leaves at once."""

    def __init__(self, exporter: SpanExporter, queue: int | None, delay: int | None) -> None:
        super().__init__(exporter, queue, delay)
        self._urgent, self._over = Event(), False
        Thread(target=self._hurry, daemon=True).start()

    def on_end(self, span: ReadableSpan) -> None:
        super().on_end(span)
        if span.kind is not SpanKind.CLIENT:
            self._urgent.set()

    def shutdown(self) -> None:
        self._over = True
        self._urgent.set()
        super().shutdown()  # type: ignore[no-untyped-call]

    def _hurry(self) -> None:
        while not self._over:
            self._urgent.wait()
            self._urgent.clear()
            self.force_flush()


class LastFault(logging.Handler):
    """The exporters log why they fail, at each retry, and return only that they did."""

    said = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.said = self.said or record.getMessage()


FAULT = LastFault(logging.WARNING)


class ChunkingExporter(SpanExporter):
    """Sends in messages that a receiver accepts, takes up renewed certificates, and warns once."""

    def __init__(self, destination: Destination) -> None:
        logging.getLogger("opentelemetry.exporter").addHandler(FAULT)
        self._destination, self._credentials = destination, destination.credentials()
        self._exporter = destination.exporter()
        self._failing = self._closed = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        for message in _messages(spans):
            if self._closed:
                return SpanExportResult.FAILURE
            self._renew()
            FAULT.said = ""
            if self._exporter.export(message) is SpanExportResult.FAILURE:
                self.complain()
                return SpanExportResult.FAILURE
            self._failing = False
        return SpanExportResult.SUCCESS

    def complain(self) -> None:
        if not self._failing:
            self._failing = True
            cause = excerpt(FAULT.said, 400) or "It did not answer in time."
            lost = f"Spans did not reach {self._destination.address}. No run is affected."
            log.warning(without_passwords(f"{lost}\n  {cause}"))

    def shutdown(self) -> None:
        if not self._closed:
            self._closed = True
            self._exporter.shutdown()

    def _renew(self) -> None:
        with suppress(OSError):  # The files are being replaced; the old ones serve until then.
            if (credentials := self._destination.credentials()) != self._credentials:
                old, self._exporter = self._exporter, self._destination.exporter()
                self._credentials = credentials
                old.shutdown()


def _messages(spans: Sequence[ReadableSpan]) -> Iterator[Sequence[ReadableSpan]]:
    first = size = 0
    for index, span in enumerate(spans):
        size += (own := _bytes(span))
        if size > MESSAGE_BYTES and index > first:
            yield spans[first:index]
            first, size = index, own
    yield spans[first:]


def _bytes(span: ReadableSpan) -> int:
    """No less than it takes on the wire."""
    size = 256 + 2 * len(span.name.encode()) + len((span.status.description or "").encode())
    for attributes in (span.attributes, *(event.attributes for event in span.events)):
        values = list((attributes or {}).values())
        size += 64 * (len(values) + 1) + sum(len(v.encode()) for v in values if isinstance(v, str))
    return size
