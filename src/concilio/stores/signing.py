"""Key files: the Ed25519 key that signs runs, and the public keys that the user trusts."""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from concilio.errors import StoreError, UsageError
from concilio.journal.texts import base64url
from concilio.text.decoding import read_bytes


class KeyFile:
    """The signing key. It is made if it is not there, readable by its owner alone."""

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


KEY = re.compile(r"[\w-]{43}", re.ASCII)
LARGEST_KEY_FILE = 2**20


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
    except UsageError, ValueError, TypeError, UnsupportedAlgorithm:
        key = None
    key = key.public_key() if isinstance(key, Ed25519PrivateKey) else key
    if not isinstance(key, Ed25519PublicKey):
        raise UsageError(f"`{given[:80]}` is neither a public key nor a file with one", fix)
    return base64url(key.public_bytes_raw())


def public_keys(listed: str) -> set[str]:
    """The keys in CONCILIO_TRUSTED_KEYS: each written out or in a file, with commas between."""
    keys = set()
    for entry in filter(None, map(str.strip, re.split(r"[,\n]", listed))):
        words = entry.split()
        try:
            keys |= set(words) if all(map(KEY.fullmatch, words)) else {public_key(entry)}
        except UsageError as error:
            raise UsageError(f"CONCILIO_TRUSTED_KEYS: {error.message}", error.fix) from None
    return keys
