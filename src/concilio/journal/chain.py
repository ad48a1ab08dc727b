"""Events as stored bytes: each holds the hash of the one before, and points to salted texts."""

import os
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from concilio.errors import StoreError
from concilio.journal.events import Event
from concilio.values import Value

FORMAT = 1
SALT_BYTES = 16


@dataclass(frozen=True, slots=True)
class SaltedText:
    hash: str
    salt: bytes
    text: str


class Envelope(Value):
    format: int
    number: int
    previous: str
    event: Event


def base64url(raw: bytes) -> str:
    return urlsafe_b64encode(raw).rstrip(b"=").decode()


def digest(data: bytes) -> str:
    return base64url(sha256(data).digest())


def text_hash(salt: bytes, text: str) -> str:
    return digest(salt + text.encode())


def seal_message(run: str, count: int, head: str, at: float) -> bytes:
    return f"concilio seal {FORMAT}\n{run}\n{count}\n{head}\n{at!r}".encode()


@cache
def _envelopes() -> TypeAdapter[Envelope]:
    return TypeAdapter(Envelope)


class Texts:
    """A run's texts, each held once."""

    def __init__(self, stored: Iterable[SaltedText] = ()) -> None:
        self._by_hash = {entry.hash: entry.text for entry in stored}
        self._by_text = {text: key for key, text in self._by_hash.items()}
        self._replaced: dict[str, str] = {}
        self._fresh: list[SaltedText] = []
        self._random = b""

    def put(self, text: str) -> str:
        if (key := self._by_text.get(text)) is None:
            self._random = self._random or os.urandom(SALT_BYTES * 64)  # One system call for many.
            salt, self._random = self._random[:SALT_BYTES], self._random[SALT_BYTES:]
            key = self._by_text[text] = text_hash(salt, text)
            self._fresh.append(SaltedText(key, salt, text))
        return key

    def get(self, key: str) -> str:
        for _ in range(len(self._replaced)):
            if key not in self._replaced:
                break
            key = self._replaced[key]
        if key not in self._by_hash:
            raise ValueError(f"the text {key} is missing")
        return self._by_hash[key]

    def replace(self, replaced: dict[str, str]) -> None:
        self._replaced |= replaced

    def take_fresh(self) -> list[SaltedText]:
        fresh, self._fresh = self._fresh, []
        return fresh


class Chain:
    """Reads a run's stored events, and writes the ones that follow them."""

    def __init__(self, bodies: Sequence[bytes] = (), texts: Iterable[SaltedText] = ()) -> None:
        self.texts = Texts(texts)
        self.count = len(bodies)
        self.head = digest(bodies[-1]) if bodies else ""

    def read(self, bodies: Sequence[bytes]) -> list[Event]:
        for body in bodies:
            if b'"type":"redacted"' in body:
                self.texts.replace(from_json(body)["event"]["replaced"])
        return [self._read(number, body) for number, body in enumerate(bodies, 1)]

    def _read(self, number: int, body: bytes) -> Event:
        if not body.startswith(b'{"format":%d,' % FORMAT):
            message = f"event {number} is not in format {FORMAT}"
            raise StoreError(message, "If a newer Concilio wrote this run, upgrade.")
        try:
            return _envelopes().validate_json(body, context=self.texts).event
        except ValidationError as error:
            message = f"event {number} cannot be read: {error.errors()[0]['msg']}"
            raise StoreError(message, "`concilio verify` says what is damaged.") from error

    def write(self, event: Event) -> bytes:
        self.count += 1
        fields = event.__pydantic_serializer__.to_json(event, context=self.texts, exclude_none=True)
        body = b'{"format":%d,"number":%d,"previous":"%s","event":%s}' % (
            FORMAT,
            self.count,
            self.head.encode(),
            fields,
        )
        self.head = digest(body)
        return body
