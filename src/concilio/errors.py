"""What can go wrong, in words that name the place, the cause and the remedy."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

Location = tuple[str | int, ...]
"""The keys and list indexes that lead to a value in a ceremony."""


class ConcilioError(Exception):
    """An error meant for the user: `message` says what happened and `fix` what to do.

    `remote_fix` replaces `fix` for the caller of a server, who has fields in place of flags and
    must not learn the server's paths.
    """

    def __init__(self, message: str, fix: str = "", remote_fix: str | None = None) -> None:
        super().__init__(f"{message}\n  {fix}" if fix else message)
        self.message, self.fix = message, fix
        self.remote_fix = fix if remote_fix is None else remote_fix


class UsageError(ConcilioError):
    """The request cannot be run as it was given. No model has been called."""


class NoSuchRun(UsageError):
    """No stored run has that id, or several start with that prefix."""


class Conflict(ConcilioError):
    """The run is not in a state that allows this, or someone else acted first."""


class Forbidden(ConcilioError):
    """This person may not decide this question."""


class Untrusted(ConcilioError):
    """No trusted key vouches for this run, so nothing may act on it."""


class Damaged(Untrusted):
    """The stored run is not as its writer left it."""


class StoreError(ConcilioError):
    """The store could not be read or written. What it had committed is intact."""


@dataclass(frozen=True)
class Problem:
    """One mistake in a ceremony."""

    at: Location
    message: str
    fix: str = ""
    line: int | None = None
    column: int | None = None

    def describe(self, file: str) -> str:
        path = ".".join(map(str, self.at))
        place = f"{file}:{self.line}:{self.column}" if self.line else f"{file}: {path}".rstrip(": ")
        return f"{place}: {self.message}" + (f"\n  {self.fix}" if self.fix else "")


class BadCeremony(UsageError):
    """A ceremony with mistakes, all of which are in `problems`."""

    def __init__(self, file: str, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(problem.describe(file) for problem in problems))
        self.file, self.problems = file, tuple(problems)


def suggest(name: str, known: Collection[str]) -> str:
    """The fix for a name that is not among those known."""
    by_case = {option.lower(): option for option in known}
    if near := get_close_matches(name.lower()[:100], by_case, n=1):
        return f"Did you mean `{by_case[near[0]]}`?"
    return f"Use one of: {', '.join(list(known)[:25])}." if known else "None is declared."


def needs_extra(extra: str, error: ImportError) -> UsageError:
    return UsageError(
        f"this needs the `{extra}` extra, and {error.name} is not installed",
        f'In a clone of Concilio, run: pip install ".[{extra}]"',
    )


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and then each one that led to it."""
    while error:
        yield error
        error = error.__cause__ or error.__context__
