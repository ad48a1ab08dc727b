"""The formats of a stored event, one reader each. Events are only ever written in the newest.

A run that an earlier release began goes on in today's format, so one journal can hold several.
Signatures are always read from the stored bytes, never from an event that was written out again.
"""

import re
from functools import cache

from pydantic import TypeAdapter

from concilio.journal.events import Event
from concilio.journal.signatures import Signature, commit_message, seal_message
from concilio.journal.texts import Texts
from concilio.values import Value

_NUMBER = re.compile(rb'\{"format":(\d{1,9}),')
_SIGNED = rb'"signer":"(?P<signer>[\w-]{43})","signature":"(?P<value>[\w-]{86})"\}'
_SEAL = re.compile(
    rb'\{"format":\d+,"number":\d+,"previous":"[\w-]+","event":\{"at":(?P<at>[\d.]+),'
    rb'"type":"sealed","count":(?P<count>[1-9]\d{0,9}),"head":"(?P<head>[\w-]+)",'
    + _SIGNED
    + rb"\}"
)
_COMMIT = re.compile(b"," + _SIGNED)
_COMMIT_BYTES = len(',"signer":"","signature":""}') + 43 + 86


class Envelope(Value):
    event: Event


@cache
def _envelopes() -> TypeAdapter[Envelope]:
    return TypeAdapter(Envelope)


class Format1:
    """Only a stop or a redaction is signed, by the seal that follows it."""

    signs_commits = False

    def event(self, body: bytes, texts: Texts) -> Event:
        """The event in today's shape. A format whose shape has since changed converts it here."""
        return _envelopes().validate_json(body, context=texts).event

    def seal(self, run: str, body: bytes) -> Signature | None:
        """The seal's signature, or None. The match is exact, as no later hash protects a seal."""
        if not (seal := _SEAL.fullmatch(body)):
            return None
        signer, value, at, count, head = map(
            bytes.decode, seal.group("signer", "value", "at", "count", "head")
        )
        return Signature(signer, value, seal_message(run, int(count), head, at))

    def signature(self, run: str, body: bytes) -> Signature | None:
        """The signature by which this event's writer vouches for the run so far, if it has one."""
        return self.seal(run, body)


class Format2(Format1):
    """The last event of every commit also carries `signer` and `signature`, after `event`."""

    signs_commits = True

    def seal(self, run: str, body: bytes) -> Signature | None:
        return super().seal(run, _unsigned(body) if self.signature(run, body) else body)

    def signature(self, run: str, body: bytes) -> Signature | None:
        if not (found := _COMMIT.fullmatch(body[-_COMMIT_BYTES:])):
            return None
        signer, value = map(bytes.decode, found.groups())
        return Signature(signer, value, commit_message(_unsigned(body)))


def _unsigned(body: bytes) -> bytes:
    return body[:-_COMMIT_BYTES] + b"}"


FORMATS = {1: Format1(), 2: Format2()}
FORMAT = max(FORMATS)


def format_of(body: bytes) -> int | None:
    found = _NUMBER.match(body)
    return int(found[1]) if found else None
