"""Named tokens, in a file that holds only their hashes."""

import logging
import secrets
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from concilio.errors import UsageError, suggest

log = logging.getLogger("concilio")
Right = Literal["read", "run", "approve", "metrics"]
Label = Annotated[str, Field(pattern=r"^\S([^\x00-\x1f]{0,98}\S)?$")]


class Token(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Label
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    rights: tuple[Right, ...]
    roles: tuple[Label, ...] = ()


class _Content(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tokens: list[Token] = []

    @field_validator("tokens")
    @classmethod
    def _distinct(cls, tokens: list[Token]) -> list[Token]:
        if not len(tokens) == len({t.name for t in tokens}) == len({t.sha256 for t in tokens}):
            raise ValueError("two tokens have the same name or hash")
        return tokens


def hashed(secret: str) -> str:
    """A fast hash is enough: a token has 256 random bits, so there is nothing to guess."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class TokenFile:
    """The tokens file. It is reloaded when it changes, so revoking a token needs no restart."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version: tuple[int, ...] | None = None
        self._current: dict[str, Token] | None = None

    def current(self) -> dict[str, Token] | None:
        """Tokens by hash. None if the file never existed; empty if it is now missing or invalid."""
        try:
            stat = self.path.stat()
            if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._version:
                self._version, self._current = version, {}
                self._current = {token.sha256: token for token in self.read()}
        except UsageError as error:
            log.error("no token is accepted until this is mended: %s", error)
        except OSError:
            self._version, self._current = None, None if self._current is None else {}
        return self._current

    def read(self) -> list[Token]:
        try:
            return _Content.model_validate_json(self.path.read_bytes()).tokens
        except FileNotFoundError:
            return []
        except OSError as error:
            raise UsageError(f"{self.path}: {error.strerror}") from None
        except ValidationError as error:
            raise UsageError(
                _describe_errors(f"{self.path}: ", error), "See docs/server.md."
            ) from None

    def create(self, name: str, rights: Sequence[Right], roles: Sequence[str]) -> str:
        """Add a token and return its secret, of which only the hash is stored."""
        secret = f"concilio_{secrets.token_urlsafe(32)}"
        try:
            token = Token(name=name, sha256=hashed(secret), rights=(*rights,), roles=(*roles,))
        except ValidationError:
            raise UsageError("a name or a role is one line of 1 to 100 characters") from None

        def add(tokens: list[Token]) -> list[Token]:
            if any(other.name == name for other in tokens):
                raise UsageError(f"there is already a token for `{name}`", "Revoke it first.")
            return [*tokens, token]

        self._change(add)
        return secret

    def revoke(self, name: str) -> None:
        def remove(tokens: list[Token]) -> list[Token]:
            if name not in (names := [token.name for token in tokens]):
                raise UsageError(f"there is no token for `{name}`", suggest(name, names))
            return [token for token in tokens if token.name != name]

        self._change(remove)

    def _change(self, change: Callable[[list[Token]], list[Token]]) -> None:
        draft = self.path.with_name(f".{self.path.name}.new")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(self.path.with_name(f".{self.path.name}.lock"), mode=0o600):
                content = _Content(tokens=change(self.read()))
                draft.touch(0o600)
                draft.write_text(content.model_dump_json(indent=2) + "\n", "utf-8")
                draft.replace(self.path)
        except OSError as error:
            raise UsageError(f"{self.path}: {error.strerror}") from None


def _describe_errors(prefix: str, error: ValidationError) -> str:
    return "\n".join(f"{prefix}{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
