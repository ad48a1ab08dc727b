"""Starting runs for an assistant and waiting for them, never for longer than it will wait."""

import asyncio
import os
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from concilio.errors import Forbidden, Untrusted, UsageError
from concilio.hosting.admission import Admission, run_id
from concilio.hosting.following import Feeds
from concilio.hosting.requests import Revisiting, RunRequest
from concilio.journal.record import Record
from concilio.journal.values import GOING, SkippedFile, Source
from concilio.mcp.progress import WAIT, Progress
from concilio.sources.change import Change, read_change
from concilio.sources.files import read_sources
from concilio.sources.folders import reason_to_skip
from concilio.sources.git import repository_of

ASSISTANT = "assistant"
"""The role of a run's requester. The name stays the user's, so `not_requester` still binds them."""
LONGEST_WAIT = 40
TO_BE_ADMITTED = 20.0
"""Seconds. It takes longer only while a local model is fetched and loaded."""
Moved = Callable[[Record], Awaitable[None]]


class Runs:
    def __init__(self, admission: Admission, longest_wait: float = LONGEST_WAIT) -> None:
        self._longest_wait = longest_wait
        self.admission, self.engine = admission, admission.engine
        self.person = self.engine.settings.person().model_copy(update={"roles": (ASSISTANT,)})
        self._feeds = Feeds(self.engine)
        self._starting: dict[str, asyncio.Task[object]] = {}
        self._root = None
        if folder := self.engine.settings.environment.get("CONCILIO_MCP_FILES"):
            self._root = Path(folder).expanduser().resolve()
            if not self._root.is_dir():
                raise UsageError(f"{folder} is not a folder", "--files names a project's folder.")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._starting.values():
            task.cancel()
        await asyncio.gather(*self._starting.values(), return_exceptions=True)

    async def start(self, request: RunRequest | Revisiting) -> Progress:
        run = run_id(self.person.name, key := secrets.token_hex(16))
        submitting = self.admission.submit(request, self.person, key=key)
        self._starting[run] = asyncio.create_task(submitting)
        stored = await self._stored(run, TO_BE_ADMITTED)
        return Progress(id=run, status="running" if stored else "starting", next=WAIT)

    def deadline(self, seconds: float) -> float:
        return time.monotonic() + min(seconds, self._longest_wait)

    async def wait(self, run: str, until: float, moved: Moved) -> Progress:
        if not await self._stored(run, until - time.monotonic()):
            return Progress(id=run, status="starting", next=WAIT)
        record = await self.engine.record(run)
        run, ours = record.id, self._is_ours(record)
        await self._require_trust(record)
        if record.status == "interrupted" and not ours:
            stopped = f"Someone else's run was stopped. They go on with: concilio resume {run}"
            return Progress.of(record).model_copy(update={"next": stopped})
        if (
            ours
            and record.status in GOING
            and not (await self.engine.store.driver_status(run)).driven
        ):
            if run not in self._starting:
                self._starting[run] = asyncio.create_task(self._take_up(record))
            await self._stored(run, until - time.monotonic())
        if record.status in GOING:
            await self._require_trust(record := await self._follow(record, until, moved))
        return Progress.of(record)

    async def _require_trust(self, record: Record) -> None:
        """An assistant would act on what it is told."""
        if record.attribution == "unattributed":
            await self.engine.trusted_record(record.id)
            raise Untrusted(f"run {record.id[:8]} was changed by someone whose key is not trusted")

    async def _follow(self, record: Record, until: float, moved: Moved) -> Record:
        await moved(record)
        async with self._feeds.of(record.id) as feed:
            while record.status in GOING and (left := until - time.monotonic()) > 0:
                if snapshot := await feed.beyond(record.events, left):
                    await moved(record := snapshot.record)
        return record

    async def _take_up(self, record: Record) -> None:
        """Requeue an interrupted run. Load its models first, so that errors reach the caller."""
        for model in {model for council in record.cast.values() for model in council.models}:
            await self.engine.wiring.deploy(model, {})
        await self.admission.dispatcher.queued(record.id)

    def _is_ours(self, record: Record) -> bool:
        return record.requested_by == self.person

    async def cancel(self, run: str, reason: str) -> Progress:
        record = await self.engine.record(run)
        if not self._is_ours(record):
            raise Forbidden(f"someone else started run {record.id[:8]}, so a person must cancel it")
        return Progress.of(await self.engine.cancel(record.id, reason, by=self.person))

    async def _stored(self, run: str, seconds: float) -> bool:
        """Raises what refused the run, if anything did."""
        if task := self._starting.get(run):
            await asyncio.wait([task], timeout=seconds)
            if not task.done():
                return False
            self._starting.pop(run, None)
            task.result()
        return True

    def read(self, paths: Sequence[str]) -> list[Source | SkippedFile]:
        """From the one folder that the user opened to the assistant."""
        found: dict[str, Source | SkippedFile] = {}
        for file, name in dict.fromkeys(map(self._inside, paths)):
            sources, skipped = read_sources(file, name)
            found |= {it.id: it for it in sources} | {it.path: it for it in skipped}
        return list(found.values())

    def may_read(self, path: Path) -> bool:
        with suppress(Forbidden):
            return bool(self._inside(str(path)))
        return False

    def change(self, base: str | None) -> Change:
        if repository_of(root := self._opened) not in (root, None):
            fix = "The user can open the repository's top folder, or run `concilio review`."
            raise Forbidden("the folder that was opened is only part of its repository", fix)
        return read_change(root, base)

    @property
    def _opened(self) -> Path:
        if self._root is None:
            fix = (
                "Pass the text in `sources`, or have the user start `concilio mcp --files FOLDER`."
            )
            raise Forbidden("no folder was opened for `files`", fix)
        return self._root

    def _inside(self, path: str) -> tuple[Path, str | None]:
        root = self._opened
        try:
            inside = (root / path).resolve().relative_to(root)
        except OSError, RuntimeError, ValueError:
            raise Forbidden(f"{path!r} is not inside {root}") from None
        if any(part.startswith(".") for part in inside.parts):
            raise Forbidden(f"{path!r} is hidden, and hidden files often hold secrets")
        file = root / inside
        if os.path.exists(file) and not (file.is_file() or file.is_dir()):
            raise UsageError(f"{path!r} is not a regular file")  # Reading a pipe may never end.
        if inside.parts and (reason := reason_to_skip(root, inside)):
            raise Forbidden(f"{path!r} is not to be read: {reason}", "The user can pass it on.")
        return file, inside.as_posix() if inside.parts else None
