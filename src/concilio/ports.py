"""What the engine needs from the world. Adapters implement these; `wiring.py` chooses them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from concilio.errors import ConcilioError
from concilio.journal.events import Event
from concilio.journal.record import Record
from concilio.journal.stored import Batch, Stored
from concilio.journal.summary import Query, Summary
from concilio.journal.values import Calibration, Failure, FailureKind, RunStatus
from concilio.prompts.evidence import Tool
from concilio.prompts.prompt import Prompt
from concilio.values import Tokens

OnProgress = Callable[[int], None]
"""Told how many characters arrived, each time that some do, and 0 for any other sign of life."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    ending: Literal["complete", "truncated", "refused"] = "complete"
    reasoning: str | None = None
    served_by: str | None = None
    tokens: Tokens | None = None
    odds: dict[str, float] | None = None
    """The probability of each label at the prompt's `verdict`, where the server gives them."""
    sent: str | None = None
    """The request's settings, as JSON."""
    reasoning_tokens: int | None = None


class ProviderError(Exception):
    """A call that produced no reply."""

    def __init__(
        self,
        kind: FailureKind,
        cause: str,
        remedy: str = "",
        *,
        status: int | None = None,
        wait: float | None = None,
        free: bool = False,
    ) -> None:
        super().__init__(cause)
        self.failure = Failure(kind=kind, cause=cause, remedy=remedy, status=status)
        self.wait = wait
        """The seconds that the server asked us to wait."""
        self.free = free
        """It never reached a model, so it cannot have been billed."""
        self.sent: str | None = None


@runtime_checkable
class Model(Protocol):
    """One attempt at one prompt. Retries and limits belong to the caller."""

    async def ask(self, prompt: Prompt, heard: OnProgress | None = None) -> Reply:
        """Return what the model said, even if it refused or was cut short.

        Those replies were billed and belong in the record, so they arrive as `Reply.ending`.
        `ProviderError` is for calls that produced no reply. Stream if `heard` is given.
        """


UserModel = Model | Callable[[Any], Any]
"""What a caller may bring in a model's place."""
Price = Callable[[Tokens], float]


@dataclass(slots=True)
class Habits:
    """What a model's replies have shown of it so far."""

    thinks: bool = False
    longest: int = 0
    """The most tokens that it has written in one reply, reasoning included."""
    context: int | None = None
    """The limit that its server named in refusing a prompt."""


@dataclass(frozen=True, slots=True)
class Deployment:
    """A model, and what the engine must know to call it well."""

    name: str
    model: Model
    endpoint: str
    """Models with the same endpoint share one limit on concurrency."""
    concurrency: int = 512
    max_tokens: int = 4096
    timeout: float = 600
    price: Price | None = None
    remote: bool = False
    """A server is behind it, whose key or name may be wrong."""
    sentences: int | None = None
    """For a small model: how long an answer it can be trusted to finish."""
    drafts_only: bool = False
    """A plain function, which can neither object nor revise."""
    context: int | None = None
    """The most tokens in a call, where that is known."""
    fixed_cap: int | None = None
    """The cap on a reply that the operator's `extra` sends in place of ours."""
    least_cap: int = 1
    choices: int = 1
    """How many replies `extra` asks for, and pays for, in each call."""
    schemas: Literal["enforced", "unless_cached", "in_words"] = "enforced"
    """On some services a change of schema empties the cache, and each phase has its own."""
    habits: Habits = field(default_factory=Habits)


Check = Callable[..., Any]
"""Takes a proposal's text and any options. Returns True, False, or the reason why it fails."""


@dataclass(frozen=True)
class Job:
    """What an executor is handed."""

    run: str
    step: str
    text: str
    idempotency_key: str


@dataclass(frozen=True)
class ExecutorResult:
    ok: bool | None
    """None where nobody can tell whether it took effect."""
    output: str


Executor = Callable[[Job], Awaitable[ExecutorResult]]


class ToolFailed(Exception):
    """A tool's server gave no result. The message says why."""


class ToolServer(Protocol):
    """The tools of one server that the operator lets seats call. Both raise `ToolFailed`."""

    async def tools(self) -> list[Tool]: ...

    async def call(self, tool: str, arguments: dict[str, Any]) -> str: ...


class Watcher(Protocol):
    """Is told of whatever this process commits, as a run's driver or not.

    It is called on the event loop: be quick. What it raises is logged and fails no run.
    """

    def stored(self, record: Record, events: Sequence[Event], new: range) -> None:
        """`events[i]` for each i in `new` is committed. `events` and `record` may be further on."""

    def left(self, record: Record) -> None:
        """This process no longer drives the run, whether or not it could record why."""


class Stale(ConcilioError):
    """Someone else has claimed, cancelled or amended the run. Its driver must stop."""


@dataclass(frozen=True, eq=False)
class Claim:
    """The right to drive a run, until its epoch is raised."""

    run: str
    number: int
    epoch: int
    lost: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True)
class DriverStatus:
    """What to know of a run before taking it up."""

    status: RunStatus
    driven: bool
    """A live process holds it. A queued run is not driven."""
    crashes: int
    """How many of its drivers have died in a row without getting any further."""


@dataclass(frozen=True)
class Backlog:
    """Numbers of runs."""

    queued: int
    """Those that should be going on, but that no live process drives."""
    running: int
    waiting: int


@dataclass(frozen=True)
class UnpublishedEvents:
    """A stretch of a run's journal that the bus has yet to hear of."""

    run: str
    after: int
    through: int


class Outbox(Protocol):
    async def take(self, most: int, seconds: float) -> list[UnpublishedEvents]:
        """The oldest stretches, which others are not given for the next `seconds`."""

    async def published(self, stretch: UnpublishedEvents) -> None: ...


class Store(Protocol):
    @property
    def place(self) -> str:
        """Where it is, for messages. It holds no password."""

    @property
    def outbox(self) -> Outbox: ...

    def connections(self) -> tuple[int, int] | None:
        """How many are in use, and the most that there can be. None where there is no limit."""

    async def create(self, run: str, batch: Batch) -> Claim:
        """Store a new run and claim it. `Conflict` if the id is taken."""

    async def enqueue(self, run: str, batch: Batch) -> None:
        """Store a new run for any process to claim. `Conflict` if the id is taken."""

    async def claim(self, run: str) -> tuple[Claim, Stored]:
        """Take a run over. `Conflict` while a live process drives it."""

    async def append(self, claim: Claim, batch: Batch) -> None:
        """Commit, in the transaction that checks the epoch. `Stale` if it was raised."""

    async def release(self, claim: Claim) -> None:
        """Let go of a run, if its last batch has not. Never raises."""

    async def amend(self, run: str, decide: Callable[[Stored], Batch], *, queue: bool) -> None:
        """Read, decide and append in one transaction, with no claim. Any driver becomes stale."""

    async def read(self, run: str) -> Stored: ...

    async def count(self, run: str) -> int:
        """How many events the run has: a cheap way to see that it has moved."""

    async def find(self, reference: str) -> str:
        """The id for a unique prefix, or for `last`."""

    async def summaries(self, query: Query) -> list[Summary]: ...

    async def figures(self, query: Query) -> list[Mapping[str, Any]]:
        """Each matching run's `Index.figures`, with its `id`, `ceremony`, `title` and `status`."""

    async def ceremonies(self) -> list[str]:
        """The name of every ceremony of which a run is stored, in order."""

    async def unattended(self, most: int | None = None) -> list[str]:
        """Runs that should be going on but that no live process drives, oldest first."""

    async def driver_status(self, run: str) -> DriverStatus: ...

    async def backlog(self) -> Backlog: ...

    async def delete(self, run: str) -> None: ...

    async def calibrated(self, result: Calibration) -> None: ...

    async def calibrations(self, judges: Sequence[str]) -> list[Calibration]:
        """The latest result of each of these judges, for each method."""

    async def sign_out(self, session: str, until: float) -> None:
        """Remember that a browser's session has ended, up to the time when it would expire."""

    async def is_signed_out(self, session: str) -> bool: ...

    async def close(self) -> None: ...
