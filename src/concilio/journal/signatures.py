"""Ed25519 signatures: over each commit, and over the state of a run at each stop."""

from typing import NamedTuple, Protocol

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from concilio.journal.texts import from_base64url


class Signer(Protocol):
    @property
    def public_key(self) -> str: ...

    def sign(self, message: bytes) -> str: ...


class Signature(NamedTuple):
    """A signature as a stored event claims it, and the bytes that it must hold for."""

    signer: str
    value: str
    message: bytes

    @property
    def valid(self) -> bool:
        try:
            key = Ed25519PublicKey.from_public_bytes(from_base64url(self.signer))
            key.verify(from_base64url(self.value), self.message)
        except InvalidSignature, ValueError:
            return False
        return True


def seal_message(run: str, count: int, head: str, at: str) -> bytes:
    """The 1 is the version of this message, whichever format the events are in."""
    return f"concilio seal 1\n{run}\n{count}\n{head}\n{at}".encode()


def commit_message(body: bytes) -> bytes:
    """`body` holds the hash of the event before it, so this covers the whole run so far."""
    return b"concilio commit 1\n" + body
