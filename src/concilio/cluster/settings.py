"""The NATS settings that servers and workers share, and the connection made from them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from concilio.cluster.connection import NatsConnection
from concilio.cluster.jetstream import Bus
from concilio.cluster.messages import KINDS
from concilio.cluster.nats_address import NatsAddress
from concilio.errors import UsageError
from concilio.hosting.policy import FromEnvironment
from concilio.telemetry.metrics import Metrics


class ClusterSettings(FromEnvironment):
    manual: ClassVar[str] = "docs/operations.md"

    nats_url: str | None = Field(default=None, repr=False)
    nats_credentials: Path | None = None
    nats_ca: Path | None = None
    nats_cert: Path | None = None
    nats_key: Path | None = None
    nats_replicas: int = Field(default=1, ge=1, le=5)
    nats_ack_wait: float = Field(default=15, ge=1, le=3600)
    worker_runs: int = Field(default=50, ge=1)

    @property
    def beat(self) -> float:
        """Seconds between heartbeats, and between sweeps. Redelivery takes five missed in a row."""
        return self.nats_ack_wait / 5

    def address(self) -> NatsAddress:
        if not self.nats_url:
            raise UsageError(
                "a worker takes its runs from NATS, and CONCILIO_NATS_URL is not set",
                "Set it here and for `concilio serve`. Without it, `serve` drives runs itself.",
            )
        files = {"ca": self.nats_ca, "cert": self.nats_cert, "key": self.nats_key}
        return NatsAddress.of(self.nats_url, credentials=self.nats_credentials, **files)

    @asynccontextmanager
    async def bus(self, metrics: Metrics) -> AsyncIterator[Bus]:
        """Connect at once, so that a wrong setting fails at start-up."""

        def observe(kind: str, seconds: float | None) -> None:
            if seconds is None:
                metrics.nats_publish_errors.labels(kind).inc()
            else:
                metrics.nats_publish_seconds.labels(kind).observe(seconds)

        metrics.nats_subjects([*KINDS, "work", "dead_letter"])
        connection = NatsConnection(self.address, self.nats_replicas)
        await connection.client()
        try:
            yield Bus(connection, observe)
        finally:
            await connection.close()
