"""The Ed25519 key that seals runs. It is made on first use, readable by its owner alone."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from concilio.errors import StoreError
from concilio.journal.chain import base64url


class KeyFile:
    def __init__(self, path: Path) -> None:
        fix = "Set CONCILIO_SIGNING_KEY to an Ed25519 key in PEM, or to a place to make one."
        try:
            if not path.exists():
                _make(path)
            key = serialization.load_pem_private_key(path.read_bytes(), password=None)
        except (OSError, ValueError, TypeError) as error:
            raise StoreError(f"the signing key at {path} cannot be used: {error}", fix) from error
        if not isinstance(key, Ed25519PrivateKey):
            raise StoreError(f"the signing key at {path} is not an Ed25519 key", fix)
        self._key = key
        self.public_key = base64url(key.public_key().public_bytes_raw())

    def sign(self, message: bytes) -> str:
        return base64url(self._key.sign(message))


def _make(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(pem)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # Another process was first, and its key is the one.
            os.link(draft.name, path)
