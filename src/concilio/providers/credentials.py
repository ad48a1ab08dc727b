"""An endpoint's key: a fixed one, or one that expires and is fetched again."""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Callable, Sequence

from concilio.errors import needs_extra
from concilio.ports import ProviderError
from concilio.providers.process import as_output, run_program
from concilio.text.secrets import MASK, masked_in_error
from concilio.text.strings import excerpt
from concilio.threads import in_a_thread

KEPT_SECONDS = 300
FETCH_SECONDS = 60
Fetch = Callable[[], Awaitable[str]]


class Key:
    """`known` is the engine's list of keys to mask, to which each fetched one is added."""

    def __init__(self, source: str | Fetch | None, known: list[str] | None = None) -> None:
        self._fetch = source if callable(source) else None
        self._value = None if callable(source) else source
        self._known = known if known is not None else list(filter(None, [self._value]))
        self._fetched_at, self._lock, self._doubted = float("-inf"), asyncio.Lock(), False

    def __bool__(self) -> bool:
        return bool(self._fetch or self._value)

    async def value(self) -> str | None:
        if self._fetch:
            async with self._lock:
                if time.monotonic() - self._fetched_at > KEPT_SECONDS:
                    self._value, self._fetched_at = await self._fetch(), time.monotonic()
                    self._known += {self._value} - set(self._known)
        return self._value

    def accepted(self) -> None:
        self._doubted = False

    def renew(self, refused: str | None) -> bool:
        """Whether there is another key to try. One that is refused twice running is just wrong."""
        if refused != self._value or self._fetched_at < 0:
            return bool(self._fetch)
        if self._doubted:
            return False
        self._fetched_at, self._doubted = float("-inf"), True
        return True

    def hidden_in(self, error: str) -> str:
        """An error may echo a key of any length, as a word of its own."""
        error = masked_in_error(error, self._known)
        if not self._value:
            return error
        return re.sub(rf"(?<![\w-]){re.escape(self._value)}(?![\w-])", MASK, error)


def from_command(arguments: Sequence[str]) -> Fetch:
    def failed(why: str) -> ProviderError:
        fix = "Run the endpoint's `key_command` yourself: you may need to sign in again."
        return ProviderError("unauthorized", f"{arguments[0]} gave no key: {why}", fix, free=True)

    async def fetch() -> str:
        try:
            running = run_program(arguments, "", os.environ, may_leave_children=True)
            done = await asyncio.wait_for(running, FETCH_SECONDS)
        except TimeoutError:
            raise failed(f"it did not end within {FETCH_SECONDS} s") from None
        except OSError as error:
            raise failed(str(error.strerror)) from None
        if done.status:
            raise failed(f"exit status {done.status}: {excerpt(as_output(done.err), 300)}")
        if not re.fullmatch(r"[!-~]+", key := as_output(done.out)):
            raise failed("it must print the key and nothing else")
        return key

    return fetch


def from_entra() -> Fetch:
    """A token from whichever Microsoft Entra ID sign-in this machine has."""
    try:
        from azure.core.exceptions import AzureError
        from azure.identity import DefaultAzureCredential
    except ImportError as error:
        raise needs_extra("cloud", error) from None
    credential = DefaultAzureCredential()

    def token() -> str:
        try:
            return credential.get_token("https://cognitiveservices.azure.com/.default").token
        except AzureError as error:
            cause = f"Entra ID gave no token: {excerpt(str(error), 300)}"
            fix = "Set AZURE_OPENAI_API_KEY, or sign in with `az login`."
            raise ProviderError("unauthorized", cause, fix, free=True) from None

    return lambda: in_a_thread(token)
