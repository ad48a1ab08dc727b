"""Adapters for the `Executor` port. The text that they carry is only ever data."""

import asyncio
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from typing import Any

from concilio.ports import Executor, ExecutorResult, Job
from concilio.providers.function import as_text
from concilio.threads import called

MAX_OUTPUT_BYTES = 2**20


def _output(data: bytes) -> str:
    text = data[:MAX_OUTPUT_BYTES].decode(errors="replace").strip()
    return f"{text}\n[cut at 1 MiB]" if len(data) > MAX_OUTPUT_BYTES else text


async def _head(read: Callable[[int], Any]) -> bytes:
    """The start of a stream, a byte more than is kept. The rest is read and dropped."""
    kept = b""
    while chunk := await read(2**16):
        kept += chunk[: MAX_OUTPUT_BYTES + 1 - len(kept)]
    return kept


def command(arguments: Sequence[str], withheld: Collection[str]) -> Executor:
    """Runs a program, with no shell and without the `withheld` variables. Its input is the text."""

    async def run(job: Job) -> ExecutorResult:
        environment = {name: value for name, value in os.environ.items() if name not in withheld}
        environment |= {
            "CONCILIO_RUN": job.run,
            "CONCILIO_STEP": job.step,
            "CONCILIO_IDEMPOTENCY_KEY": job.idempotency_key,
        }
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *arguments, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
            )
        except OSError as error:
            return ExecutorResult(False, f"{arguments[0]} could not be started: {error.strerror}")
        assert process.stdin and process.stdout and process.stderr
        try:
            process.stdin.write(job.text.encode())
            process.stdin.close()
            out, err = await asyncio.gather(_head(process.stdout.read), _head(process.stderr.read))
            status = await process.wait()
        finally:
            if process.returncode is None:
                process.kill()
        if status == 0:
            return ExecutorResult(True, _output(out))
        if status < 0:
            return ExecutorResult(None, f"it was killed by signal {-status}")
        return ExecutorResult(False, f"exit status {status}: {_output(err or out)}")

    return run


def webhook(url: str, key: str | None) -> Executor:
    async def post(job: Job) -> ExecutorResult:
        import aiohttp

        headers = {"idempotency-key": job.idempotency_key}
        headers |= {"authorization": f"Bearer {key}"} if key else {}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), trust_env=True) as session,
                session.post(
                    url, json=asdict(job), headers=headers, allow_redirects=False
                ) as reply,
            ):
                body = _output(await _head(reply.content.read))
        except aiohttp.ClientConnectorError as error:
            return ExecutorResult(False, f"cannot connect to {error.host}: {error.strerror}")
        except aiohttp.ClientError as error:
            return ExecutorResult(None, f"the connection broke ({type(error).__name__})")
        if reply.status < 300:
            return ExecutorResult(True, body)
        # A gateway that gave up cannot say what the service behind it did.
        return ExecutorResult(
            None if reply.status in (502, 504) else False, f"status {reply.status}: {body}"
        )

    return post


def function(work: Callable[[Job], Any]) -> Executor:
    async def run(job: Job) -> ExecutorResult:
        try:
            return ExecutorResult(True, as_text(await called(work, job)))
        except Exception as error:  # The operator's code, which may raise anything.
            return ExecutorResult(False, f"{type(error).__name__}: {error}")

    return run


def bounded(executor: Executor, timeout: float) -> Executor:
    async def run(job: Job) -> ExecutorResult:
        try:
            return await asyncio.wait_for(executor(job), timeout)
        except TimeoutError:
            return ExecutorResult(None, f"it gave no answer within {timeout:g} s")

    return run
