"""Exports spans in the background, for a program that has set no tracer provider of its own."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from threading import Event, Thread

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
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
        self._exporter = ChunkingExporter(Destination(environment))
        self.provider = TracerProvider(resource=_resource(environment), shutdown_on_exit=False)
        delay = None if "OTEL_BSP_SCHEDULE_DELAY" in environment else BATCH_MILLISECONDS
        queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in environment else QUEUE
        self.provider.add_span_processor(Batches(self._exporter, queue, delay))

    async def close(self) -> None:
        flush = Thread(target=self.provider.shutdown, daemon=True)  # It may take 30 s.
        flush.start()
        try:
            await asyncio.to_thread(flush.join, EXIT_WAIT)
        finally:
            if flush.is_alive():
                self._exporter.warn()
                self._exporter.shutdown()


def _resource(environment: Mapping[str, str]) -> Resource:
    identity = {"service.name": "concilio", "service.version": __version__}
    identity |= pairs(environment.get("OTEL_RESOURCE_ATTRIBUTES", ""), "OTEL_RESOURCE_ATTRIBUTES")
    if name := environment.get("OTEL_SERVICE_NAME", ""):
        identity["service.name"] = name
    return Resource.create(identity)


class Batches(BatchSpanProcessor):
    """Batches the spans of calls, but flushes any other at once: a step's holds a whole debate."""

    def __init__(self, exporter: SpanExporter, queue: int | None, delay: int | None) -> None:
        super().__init__(exporter, queue, delay)
        self._urgent, self._closed = Event(), False
        Thread(target=self._flush_on_demand, daemon=True).start()

    def on_end(self, span: ReadableSpan) -> None:
        super().on_end(span)
        if span.kind is not SpanKind.CLIENT:
            self._urgent.set()

    def shutdown(self) -> None:
        self._closed = True
        self._urgent.set()
        super().shutdown()  # type: ignore[no-untyped-call]

    def _flush_on_demand(self) -> None:
        while not self._closed:
            self._urgent.wait()
            self._urgent.clear()
            self.force_flush()


class ExportErrorLog(logging.Handler):
    """Captures why an export failed. The SDK's exporters log the cause, but do not return it."""

    first = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.first = self.first or record.getMessage()


ERRORS = ExportErrorLog(logging.WARNING)


class ChunkingExporter(SpanExporter):
    """Splits large batches, reloads renewed certificates, and warns once for each outage."""

    def __init__(self, destination: Destination) -> None:
        logging.getLogger("opentelemetry.exporter").addHandler(ERRORS)
        self._destination, self._credentials = destination, destination.credentials()
        self._exporter = destination.exporter()
        self._failing = self._closed = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        for message in _messages(spans):
            if self._closed:
                return SpanExportResult.FAILURE
            self._reload_certificates()
            ERRORS.first = ""
            if self._exporter.export(message) is SpanExportResult.FAILURE:
                self.warn()
                return SpanExportResult.FAILURE
            self._failing = False
        return SpanExportResult.SUCCESS

    def warn(self) -> None:
        if not self._failing:
            self._failing = True
            cause = excerpt(ERRORS.first, 400) or "It did not answer in time."
            lost = f"Spans did not reach {self._destination.address}. No run is affected."
            log.warning(without_passwords(f"{lost}\n  {cause}"))

    def shutdown(self) -> None:
        if not self._closed:
            self._closed = True
            self._exporter.shutdown()

    def _reload_certificates(self) -> None:
        with suppress(OSError):  # The files are being replaced; keep using the old ones.
            if (credentials := self._destination.credentials()) != self._credentials:
                old, self._exporter = self._exporter, self._destination.exporter()
                self._credentials = credentials
                old.shutdown()


def _messages(spans: Sequence[ReadableSpan]) -> Iterator[Sequence[ReadableSpan]]:
    if (half := len(spans) // 2) and encode_spans(spans).ByteSize() > MESSAGE_BYTES:
        yield from _messages(spans[:half])
        yield from _messages(spans[half:])
    else:
        yield spans
