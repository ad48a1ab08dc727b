"""Turns on the telemetry that the environment asks for, and imports only that."""

import logging
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from concilio.errors import ConcilioError, UsageError, needs_extra
from concilio.ports import Watcher
lazy from concilio.telemetry.export import TraceExport
lazy from concilio.telemetry.logs import RunLog, configure

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from concilio.telemetry.export import TraceExport

log = logging.getLogger("concilio.traces")

ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


class Telemetry:
    def __init__(self, environment: Mapping[str, str], notify: Callable[[str], None]) -> None:
        self.watchers: list[Watcher] = []
        self._export: TraceExport | None = None
        if "CONCILIO_LOG_LEVEL" in environment and not logging.root.handlers:
            configure(environment)
        if logging.getLogger("concilio.runs").isEnabledFor(logging.INFO):
            self.watchers.append(RunLog())
        if environment.get("OTEL_SDK_DISABLED", "").lower() == "true":
            return
        try:
            if provider := _host_provider() or self._start_export(environment):
                from concilio.telemetry.traces import Traces

                self.watchers.append(Traces(provider, environment, notify))
        except ImportError as error:
            log.warning("No traces are sent: %s", needs_extra("telemetry", error))
        except Exception as error:  # The SDK raises many types of error for a bad variable.
            fix = "" if isinstance(error, ConcilioError) else "\n  Check the OTEL_ variables."
            log.warning("No traces are sent: %s%s", error, fix)

    def _start_export(self, environment: Mapping[str, str]) -> TracerProvider | None:
        default = "otlp" if any(name in environment for name in ENDPOINTS) else "none"
        wanted = (
            environment.get("OTEL_TRACES_EXPORTER", default).lower().replace(" ", "").split(",")
        )
        if "none" in wanted:
            return None
        if "otlp" not in wanted:
            raise UsageError(f"OTEL_TRACES_EXPORTER cannot be `{wanted[0]}`", "Use otlp or none.")
        self._export = TraceExport(environment)
        return self._export.provider

    async def close(self) -> None:
        if self._export:
            await self._export.close()


def _host_provider() -> TracerProvider | None:
    """The host program's tracer provider. If OpenTelemetry is not imported yet, there is none."""
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    provider: TracerProvider = trace.get_tracer_provider()
    unset = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if unset else provider
