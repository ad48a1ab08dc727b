"""Adapters for the `Executor` port. The text that they carry is only ever data."""

import asyncio
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from typing import Any

lazy import aiohttp

from concilio.errors import causes_of
from concilio.ports import Executor, ExecutorResult, Job
from concilio.providers.function import as_text
from concilio.providers.process import as_output, head, run_program
from concilio.proxies import proxy_for
from concilio.threads import called

TIMED_OUT, KILLED_CHILD = 124, range(129, 160)
"""The exit statuses by which `timeout` and a shell say that they do not know what was done."""
CURL_GAVE_UP = (18, 28, 52, 55, 56)
_LOST = re.compile(
    r"timed.?out|TimeoutError|connection (?:was )?(?:reset|aborted)|empty reply|disconnected"
    r"|(?:error|status|HTTP\S*):? 5\d\d\b|\b5\d\d (?:server|internal|bad gateway|gateway|service)",
    re.IGNORECASE,
)
"""How a program or a function says that it sent its request, and cannot know what came of it."""


def command(arguments: Sequence[str], withheld: Collection[str]) -> Executor:
    """Runs a program, with no shell and without the `withheld` variables. Its input is the text."""

    async def run(job: Job) -> ExecutorResult:
        environment = {name: value for name, value in os.environ.items() if name not in withheld}
        environment |= {
            "CONCILIO_RUN": job.run,
            "CONCILIO_STEP": job.step,
            "CONCILIO_IDEMPOTENCY_KEY": job.idempotency_key,
        }
        try:
            done = await run_program(arguments, job.text, environment, may_leave_children=True)
        except OSError as error:
            return ExecutorResult(False, f"{arguments[0]} could not be started: {error.strerror}")
        if done.status == 0:
            return ExecutorResult(True, as_output(done.out))
        if done.status < 0:
            return ExecutorResult(None, f"it was killed by signal {-done.status}")
        unknown = done.status == TIMED_OUT or done.status in KILLED_CHILD
        unknown |= bool(_LOST.search(done.err[-2000:].decode(errors="replace")))
        unknown |= os.path.basename(arguments[0]) == "curl" and done.status in CURL_GAVE_UP
        said = f"exit status {done.status}: {as_output(done.err or done.out)}"
        return ExecutorResult(None if unknown else False, said)

    return run


def webhook(url: str, key: str | None) -> Executor:
    async def post(job: Job) -> ExecutorResult:
        headers = {"idempotency-key": job.idempotency_key}
        headers |= {"authorization": f"Bearer {key}"} if key else {}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
                session.post(
                    url,
                    json=asdict(job),
                    headers=headers,
                    allow_redirects=False,
                    proxy=proxy_for(url, secret=bool(key)),
                ) as reply,
            ):
                body = as_output(await head(reply.content.read))
        except aiohttp.ClientConnectorError as error:
            return ExecutorResult(False, f"cannot connect to {error.host}: {error.strerror}")
        except aiohttp.ClientError as error:
            return ExecutorResult(None, f"the connection broke ({type(error).__name__})")
        if reply.status < 300:
            return ExecutorResult(True, body)
        # Only a refusal says that nothing was done. A 409 may mean that it was done before.
        refused = 400 <= reply.status < 500 and reply.status not in (408, 409)
        return ExecutorResult(False if refused else None, f"status {reply.status}: {body}")

    return post


def function(work: Callable[[Job], Any]) -> Executor:
    async def run(job: Job) -> ExecutorResult:
        try:
            return ExecutorResult(True, as_text(await called(work, job)))
        except Exception as error:  # The operator's code, which may raise anything.
            return ExecutorResult(_took_effect(error), f"{type(error).__name__}: {error}")

    return run


def _took_effect(error: Exception) -> bool | None:
    """A function that lost its connection, gave up waiting or got a 5xx cannot know."""
    for cause in causes_of(error):
        if isinstance(cause, ConnectionRefusedError):
            return False
    for cause in causes_of(error):
        names = " ".join(kind.__name__ for kind in type(cause).__mro__)
        holders = cause, getattr(cause, "response", None)
        codes = [
            getattr(it, name, 0) for it in holders for name in ("code", "status", "status_code")
        ]
        if (
            re.search("Timeout|Connection|Disconnected|ReadError|Protocol", names)
            or _LOST.search(str(cause))
            or any(isinstance(code, int) and 500 <= code < 600 for code in codes)
        ):
            return None
    return False


def bounded(executor: Executor, timeout: float) -> Executor:
    async def run(job: Job) -> ExecutorResult:
        try:
            return await asyncio.wait_for(executor(job), timeout)
        except TimeoutError:
            return ExecutorResult(None, f"it gave no answer within {timeout:g} s")

    return run
