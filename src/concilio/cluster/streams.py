"""The subjects and the streams that keep them. docs/messages.md describes each."""

from nats.js.api import DiscardPolicy, RetentionPolicy, StreamConfig

DAY = 24 * 3600
PREFIX = "concilio."
DEAD_LETTERS = f"{PREFIX}dead.trigger"

# Each run has its own subject, limited to one message, so queueing a run is idempotent.
WORK = StreamConfig(
    name="CONCILIO_WORK",
    subjects=[f"{PREFIX}work.*"],
    retention=RetentionPolicy.WORK_QUEUE,
    max_msgs_per_subject=1,
    discard=DiscardPolicy.NEW,
    discard_new_per_subject=True,
)
TRIGGERS = StreamConfig(
    name="CONCILIO_TRIGGERS",
    subjects=[f"{PREFIX}trigger.>"],
    retention=RetentionPolicy.WORK_QUEUE,
)
EVENTS = StreamConfig(
    name="CONCILIO_EVENTS",
    subjects=[f"{PREFIX}ceremony.*", f"{PREFIX}deliberation.*"],
    max_age=7 * DAY,
    duplicate_window=600,
)
DEAD = StreamConfig(name="CONCILIO_DEAD", subjects=[DEAD_LETTERS], max_age=7 * DAY, max_msgs=10_000)
STREAMS = (WORK, TRIGGERS, EVENTS, DEAD)
