"""Running a program with no shell, so that nothing it started outlives a stop."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

MAX_OUTPUT_BYTES = 2**20


@dataclass(frozen=True)
class Finished:
    status: int
    out: bytes
    err: bytes


def as_output(data: bytes) -> str:
    text = data[:MAX_OUTPUT_BYTES].decode(errors="replace").strip()
    return f"{text}\n[cut at 1 MiB]" if len(data) > MAX_OUTPUT_BYTES else text


async def head(read: Callable[[int], Awaitable[bytes]]) -> bytes:
    """The start of a stream, a byte more than is kept. The rest is read and dropped."""
    kept = b""
    while chunk := await read(2**16):
        kept += chunk[: MAX_OUTPUT_BYTES + 1 - len(kept)]
    return kept


async def run_program(
    arguments: Sequence[str],
    text: str,
    environment: Mapping[str, str],
    *,
    folder: str | None = None,
    may_leave_children: bool = False,
) -> Finished:
    """Its input is the text. Raises `OSError` if it cannot be started."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *arguments,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=environment,
        cwd=folder,
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    status = None
    try:
        process.stdin.write(text.encode())
        process.stdin.close()
        out, err = await asyncio.gather(head(process.stdout.read), head(process.stderr.read))
        return Finished(status := await process.wait(), out, err)
    finally:
        if status != 0 or not may_leave_children:
            _end_session(process.pid)
        if status is None:
            with suppress(TimeoutError):  # A child that left the session may hold its pipes.
                await asyncio.wait_for(process.wait(), 1)


def _end_session(leader: int) -> None:
    """A shell or `timeout` may put its children in other process groups of the same session."""
    groups = {leader}
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        with suppress(OSError):
            if name.isdigit() and os.getsid(int(name)) == leader:
                groups.add(os.getpgid(int(name)))
    for group in sorted(groups, key=lambda group: group != leader):
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
