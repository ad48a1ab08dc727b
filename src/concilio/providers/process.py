"""Running a program with no shell, so that nothing it started outlives a stop."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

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
    loop, pipe = asyncio.get_running_loop(), asyncio.subprocess.PIPE
    transport, program = await loop.subprocess_exec(
        _Program,
        *arguments,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=environment,
        cwd=folder,
        start_new_session=True,
    )
    try:
        stdin = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
        stdin.write(text.encode())
        stdin.close()
        await program.exited.wait()
    finally:
        if transport.get_returncode() != 0 or not may_leave_children:
            _end_all(transport.get_pid())
        try:
            with suppress(TimeoutError):  # A child that lives on may hold its pipes.
                await asyncio.wait_for(program.closed.wait(), 1)
        finally:
            transport.close()
    return Finished(transport.get_returncode() or 0, *map(bytes, program.output.values()))


class _Program(asyncio.SubprocessProtocol):
    """Unlike `Process.wait`, this tells a program's exit from the closing of its pipes."""

    def __init__(self) -> None:
        self.output = {1: bytearray(), 2: bytearray()}
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output[fd] += data[: MAX_OUTPUT_BYTES + 1 - len(self.output[fd])]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


def _end_all(leader: int) -> None:
    """Kill its session, and any descendant that made one of its own."""
    family: dict[int, tuple[int, int, int]] = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError):
            parent, group, session = map(int, file.read_bytes().rpartition(b") ")[2].split()[1:4])
            family[int(file.parent.name)] = parent, group, session
    ours = {process for process, (_, _, session) in family.items() if session == leader}
    while children := {it for it, (parent, _, _) in family.items() if parent in ours} - ours:
        ours |= children
    for group in dict.fromkeys([leader, *(family[process][1] for process in ours)]):
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
