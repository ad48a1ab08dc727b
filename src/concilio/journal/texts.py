"""A run's texts, which events point to by salted hash so that a text can be erased."""

import os
from base64 import urlsafe_b64decode
from binascii import URLSAFE_BASE64_ALPHABET, b2a_base64
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

SALT_BYTES = 16


class SaltedText(NamedTuple):
    hash: str
    salt: bytes
    text: str


def base64url(raw: bytes) -> str:
    return b2a_base64(raw, padded=False, newline=False, alphabet=URLSAFE_BASE64_ALPHABET).decode()


def digest(data: bytes) -> str:
    return base64url(sha256(data).digest())


def text_hash(salt: bytes, text: str) -> str:
    return digest(salt + text.encode())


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


def from_base64url(text: str) -> bytes:
    """The inverse of `base64url`. Other spellings of the same bytes are edits, and refused."""
    data = urlsafe_b64decode(text + "==")
    if base64url(data) != text:
        raise ValueError("it is not in base64url")
    return data
