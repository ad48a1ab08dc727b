"""Whether a journal is as it was sealed: its texts, its chain of hashes and its signatures."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Iterator, Sequence
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic_core import from_json

from concilio.errors import UsageError
from concilio.journal import events as e
from concilio.journal.chain import SALT_BYTES, Chain, base64url, digest, seal_message, text_hash
from concilio.journal.journal import Stored
from concilio.text.decoding import read_bytes
from concilio.text.strings import count

KEY = re.compile(r"[\w-]{43}", re.ASCII)
LARGEST_KEY_FILE = 2**20


def from_base64url(text: str) -> bytes:
    """The inverse of `printable`. Other spellings of the same bytes are edits, and refused."""
    data = urlsafe_b64decode(text + "==")
    if base64url(data) != text:
        raise ValueError("it is not in base64url")
    return data


def first_uses(bodies: Sequence[bytes]) -> dict[bytes, int]:
    """The number of the first event that holds each string, and so each text's hash."""
    return {s: n for n, body in reversed(list(enumerate(bodies, 1))) for s in body.split(b'"')}


def text_faults(stored: Stored) -> Iterator[str]:
    # With a salt of any other length, letters could move between it and the text unseen.
    changed = [
        text.hash
        for text in stored.texts
        if len(text.salt) != SALT_BYTES or text_hash(text.salt, text.text) != text.hash
    ]
    uses = first_uses(stored.bodies) if changed else {}
    for key in changed:
        where = f" of event {number}" if (number := uses.get(key.encode())) else ""
        yield f"the text {key[:43]}{where} was changed: it does not match its hash"


def stray_texts(stored: Stored, events: Sequence[e.Event]) -> Iterator[str]:
    uses = first_uses(stored.bodies)
    erased = {key for event in events if isinstance(event, e.Redacted) for key in event.replaced}
    for text in stored.texts:
        if text.hash in erased:
            yield f"the text {text.hash} is still here, though a redaction erased it"
    stray = [text.hash for text in stored.texts if text.hash.encode() not in uses]
    if stray and not stored.attended:
        yield (
            f"no event points to {count(len(stray), 'text')}, such as {stray[0]}: "
            f"texts were added, or the events after {len(events)} were cut"
        )


def chain_faults(bodies: Sequence[bytes]) -> Iterator[str]:
    """Only the first, since every later link depends on it."""
    head = ""
    for number, body in enumerate(bodies, 1):
        try:
            entry = from_json(body)
            claimed, previous = entry["number"], entry["previous"]
        except (ValueError, KeyError, TypeError):
            yield f"event {number} was changed: it is no longer an event"
            return
        if claimed != number:
            yield (
                f"place {number} holds event {str(claimed)[:20]}: "
                "events were removed, added or reordered"
            )
            return
        if previous != head:
            suspects = f"event {number - 1}, or its hash in event {number},"
            yield f"{suspects if number > 1 else 'event 1'} was changed"
            return
        head = digest(body)


def seal_faults(run: str, bodies: Sequence[bytes], number: int, seal: e.Sealed) -> Iterator[str]:
    before = Chain(bodies[: number - 1])
    if (seal.count, seal.head) != (before.count, before.head):
        yield f"the seal at event {number} is not for the {before.count} events before it"
    elif before.write(seal) != bodies[number - 1]:  # No hash covers the last event's own bytes.
        yield f"the seal at event {number} was changed"
    else:
        message = seal_message(run, seal.count, seal.head, seal.at)
        try:
            Ed25519PublicKey.from_public_bytes(from_base64url(seal.signer)).verify(
                from_base64url(seal.signature), message
            )
        except (InvalidSignature, ValueError):
            yield f"the signature of the seal at event {number} is not valid"


def public_key(given: str) -> str:
    """A key as `verify` prints it, or a file that holds one: in that form, or in PEM."""
    if KEY.fullmatch(given) and not Path(given).is_file():
        return given
    fix = "Give the 43 characters that `concilio verify` prints, or an Ed25519 key's PEM file."
    try:
        data = read_bytes(Path(given).expanduser(), LARGEST_KEY_FILE).strip()
        if KEY.fullmatch(written := data.decode()):
            return written
        key = (
            serialization.load_pem_private_key(data, None)
            if b"PRIVATE KEY" in data
            else serialization.load_pem_public_key(data)
        )
    except (UsageError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    key = key.public_key() if isinstance(key, Ed25519PrivateKey) else key
    if not isinstance(key, Ed25519PublicKey):
        raise UsageError(f"`{given[:80]}` is neither a public key nor a file with one", fix)
    return base64url(key.public_bytes_raw())
