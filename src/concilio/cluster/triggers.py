"""Messages that start runs. The event's id is the idempotency key, so a repeat starts nothing."""

import logging
from typing import ClassVar

from pydantic import Field, ValidationError

from concilio.cluster.jetstream import Bus, Delivery
from concilio.cluster.messages import LONGEST_NAME
from concilio.cluster.settings import ClusterSettings
from concilio.errors import Forbidden, StoreError, UsageError
from concilio.hosting.admission import Admission, Busy
from concilio.hosting.requests import RunRequest
from concilio.journal.values import Person
from concilio.text.strings import excerpt

log = logging.getLogger("concilio.triggers")
SENDER = Person(name="NATS trigger")


class Trigger(RunRequest):
    follow: ClassVar[None] = None  # type: ignore[misc]
    """Whoever publishes has no right to read a run, and so cannot follow one up."""
    event_id: str = Field(min_length=1, max_length=LONGEST_NAME)
    correlation_id: str | None = Field(default=None, max_length=LONGEST_NAME)
    # The rest of an event's envelope is allowed, and not kept.
    causation_id: str | None = None
    emitted_at: str | None = None
    source: str | None = None


class Listener:
    def __init__(self, admission: Admission, bus: Bus, cluster: ClusterSettings) -> None:
        self._admission, self._bus, self._retry_delay = admission, bus, cluster.beat
        self._inbox = bus.triggers(cluster.nats_ack_wait)

    async def receive(self) -> None:
        """Deal with the next trigger, if one comes."""
        if not (delivery := await self._inbox.next()):
            return
        try:
            await self._start(delivery)
        except Busy, StoreError:
            await delivery.again(self._retry_delay)
            raise
        except ValidationError as error:
            faults = [": ".join([*map(str, e["loc"][:3]), e["msg"]]) for e in error.errors()[:10]]
            await self._dead_letter(delivery, "; ".join(faults))
        except (UsageError, Forbidden) as error:
            await self._dead_letter(delivery, str(error))
        except Exception as error:
            log.exception("a trigger met a fault in Concilio")
            await self._dead_letter(delivery, f"a fault in Concilio: {type(error).__name__}")
        else:
            await delivery.done()

    async def _start(self, delivery: Delivery) -> None:
        message, most = delivery.message, self._admission.policy.max_body_bytes
        if len(message.data) > most:
            raise UsageError(f"the message has {len(message.data):,} bytes; the limit is {most:,}")
        trigger = Trigger.model_validate_json(message.data)
        headers = {name.lower(): value for name, value in (message.headers or {}).items()}
        admitted = await self._admission.submit(
            trigger,
            SENDER,
            key=trigger.event_id,
            traceparent=headers.get("traceparent", "")[:LONGEST_NAME],
            correlation_id=trigger.correlation_id or trigger.event_id,
            causation_id=trigger.event_id,
        )
        what = "a trigger came again" if admitted.replayed else "a trigger started a run"
        log.info(what, extra={"run_id": admitted.id, "event_id": trigger.event_id})

    async def _dead_letter(self, delivery: Delivery, reason: str) -> None:
        await self._bus.dead_letter(delivery, reason)
        about = {"subject": delivery.message.subject, "reason": excerpt(reason, 300)}
        log.warning("a trigger went to the dead letters", extra=about)
