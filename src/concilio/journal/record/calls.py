"""Attempts at prompts, what they used, and those that were given up on."""

from datetime import datetime

from pydantic import Field

from concilio.journal.keys import Key
from concilio.journal.values import (
    Failure,
    Phase,
)
from concilio.values import CompactModel, Tokens


class Usage(CompactModel):
    """Totals over every attempt. One is None as soon as a reply did not report it."""

    calls: int = 0
    input_tokens: int | None = 0
    cached_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0.0
    reserved: float = 0.0
    """The part of `cost` that is a bound: the reserves of calls whose bill is unknown."""


def charge(cost: float | None, reserved: float | None, no_reply: Failure | None) -> float | None:
    """What a call counts for. `no_reply` is why it brought none, if it did not."""
    if cost is not None:
        return cost
    return 0.0 if no_reply and no_reply.before_any_work else reserved


class Call(CompactModel):
    """One attempt at one prompt."""

    key: Key
    attempt: int
    phase: Phase
    model: str
    prompt: list[int]
    """Indexes into the record's `texts`, which joined make the exact prompt."""
    started: datetime
    ended: datetime | None = None
    reply: str | None = None
    reasoning: str | None = None
    failure: Failure | None = None
    served_by: str | None = None
    sent: str | None = None
    odds: dict[str, float] | None = None
    tokens: Tokens | None = None
    cost: float | None = None
    reserved: float | None = None
    kept: int = Field(default=0, exclude=True)
    kept_from: int | None = Field(default=None, exclude=True)
    """`prompt` begins with `kept` parts of the prompt of the call at this index."""
    heard: int = Field(default=0, exclude=True)
    """Characters streamed so far, for a live view. Never stored."""

    @property
    def charged(self) -> float | None:
        """Its cost, or its reserve if it may have been billed. None if neither is known."""
        return charge(self.cost, self.reserved, self.failure if self.reply is None else None)


class Gap(CompactModel):
    """A call that was given up on."""

    key: Key
    who: str
    model: str
    failure: Failure
