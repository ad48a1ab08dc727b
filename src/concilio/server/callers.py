"""Who is calling, by a bearer token or a browser's session, and what they may do."""

import hmac
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from starlette.requests import HTTPConnection

from concilio.api.archive import Archive
from concilio.errors import ConcilioError, Forbidden, UsageError
from concilio.journal.values import Person
from concilio.server.tokens import Right, Token, TokenFile, hashed
from concilio.text.strings import fix_surrogates

COOKIE = "concilio_session"
SESSION_SECONDS = 12 * 3600


class Unauthenticated(ConcilioError):
    """The request carries no token, or one that is not in the file."""


@dataclass(frozen=True)
class Caller:
    person: Person
    rights: tuple[Right, ...]

    def may(self, right: Right) -> bool:
        return right in self.rights or (right == "metrics" and "read" in self.rights)

    def must(self, right: Right) -> None:
        if not self.may(right):
            fix = "Ask the operator for a token that has it."
            raise Forbidden(f"the token of {self.person.name} lacks the right `{right}`", fix)

    def stating(self, name: str | None, roles: Sequence[str]) -> Person:
        """Without tokens people say who they are, as on the command line. The record shows it."""
        if not self.person.authenticated:
            stated = fix_surrogates((name or "").strip()) or self.person.name
            return Person(name=stated, roles=tuple(map(fix_surrogates, roles)))
        if name or roles:
            raise UsageError("the token says who you are", "Leave out `by` and `roles`.")
        return self.person


class Callers:
    """A session is a signed cookie, which any replica with the signing key accepts until it
    expires or the store lists it as signed out."""

    def __init__(
        self, tokens: TokenFile, archive: Archive, now: Callable[[], float] = time.time
    ) -> None:
        self._tokens, self._archive, self._now = tokens, archive, now
        self._whoever = Caller(archive.settings.person(), get_args(Right))

    @property
    def open(self) -> bool:
        return self._tokens.current() is None

    def people(self) -> set[str]:
        """The name and the roles of everyone who has a token, case-folded."""
        tokens = (self._tokens.current() or {}).values()
        return {name.casefold() for token in tokens for name in (token.name, *token.roles)}

    async def of(self, request: HTTPConnection) -> Caller | None:
        if (tokens := self._tokens.current()) is None:
            return self._whoever
        if header := request.headers.get("authorization"):
            scheme, _, secret = header.partition(" ")
            token = tokens.get(hashed(secret.strip())) if scheme.lower() == "bearer" else None
        else:
            token = self._in_session(cookie := request.cookies.get(COOKIE, ""), tokens.values())
            if token and await self._archive.store.is_signed_out(hashed(cookie)):
                return None
        if token is None:
            return None
        return Caller(Person(name=token.name, roles=token.roles, authenticated=True), token.rights)

    def sign_in(self, secret: str) -> str:
        """The cookie's value. It does not hold the token, and dies with it."""
        if not (token := (self._tokens.current() or {}).get(hashed(secret.strip()))):
            raise Unauthenticated(
                "that token is not known here", "Copy it again, or ask for a new one."
            )
        if "read" not in token.rights:
            raise Forbidden("that token lacks the right `read`, which every page needs")
        return self._session(token, str(int(self._now()) + SESSION_SECONDS), secrets.token_hex(8))

    async def sign_out(self, request: HTTPConnection) -> None:
        cookie = request.cookies.get(COOKIE, "")
        if self._in_session(cookie, (self._tokens.current() or {}).values()):
            await self._archive.store.sign_out(hashed(cookie), self._now() + SESSION_SECONDS)

    def _in_session(self, cookie: str, tokens: Iterable[Token]) -> Token | None:
        hint, ends, nonce, *_ = f"{cookie}..".split(".")
        for token in tokens:
            if (
                token.sha256[:8] == hint
                and hmac.compare_digest(self._session(token, ends, nonce).encode(), cookie.encode())
                and int(ends) > self._now()
            ):
                return token
        return None

    def _session(self, token: Token, ends: str, nonce: str) -> str:
        proof = hmac.digest(self._key, f"{token.sha256} {ends} {nonce}".encode(), "sha256").hex()
        return f"{token.sha256[:8]}.{ends}.{nonce}.{proof}"

    @cached_property
    def _key(self) -> bytes:
        """Derive the cookie key by signing a fixed message, as Ed25519 is deterministic."""
        return self._archive.signer.sign(b"concilio browser sessions").encode()
