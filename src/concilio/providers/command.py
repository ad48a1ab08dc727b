"""A program as a model: the prompt on its standard input, and the reply on its standard output."""

import re
from collections.abc import Mapping, Sequence
from tempfile import TemporaryDirectory

from concilio.journal.values import FailureKind
from concilio.ports import OnProgress, ProviderError, Reply
from concilio.prompts.prompt import Prompt
from concilio.providers.process import MAX_OUTPUT_BYTES, as_output, run_program
from concilio.text.strings import excerpt

_CAUSES: dict[FailureKind, tuple[str, str]] = {
    "out_of_quota": (
        r"(usage|session|weekly|daily).limit|hit your .{0,20}limit|quota|credit balance",
        "Resume the run once its allowance is renewed.",
    ),
    "rate_limited": (
        r"rate.limit|\b429\b|too many requests",
        "Try again later, or lower the endpoint's `concurrency`.",
    ),
    "unauthorized": (
        r"\blog.?in\b|logged in|sign.?in\b|authenticat|unauthori[sz]ed|api.key|\b401\b",
        "Sign in to that program as the user that runs Concilio. It gets none of our keys.",
    ),
    "context": (r"too long|context.(length|window)", "Shorten it, or use another model."),
    "upstream_error": (
        r"overloaded|\b50[0234]\b|\b529\b|timed out|connection|network",
        "Check that its service is up, or name a `fallback` model.",
    ),
}
"""What the end of a failed program's output may say, and what to do about it."""
RUN_IT = "Run the endpoint's `command` yourself, with a prompt on its standard input."


class Command:
    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self._arguments, self._environment = arguments, environment

    async def ask(self, prompt: Prompt, heard: OnProgress | None = None) -> Reply:
        name = self._arguments[0]
        with TemporaryDirectory(prefix="concilio-", ignore_cleanup_errors=True) as folder:
            environment = {**self._environment, "PWD": folder}
            try:
                done = await run_program(self._arguments, prompt.text, environment, folder=folder)
            except OSError as error:
                cause = f"{name} could not be started: {error.strerror}"
                raise ProviderError("unknown_model", cause, RUN_IT, free=True) from None
        if done.status == 0:
            whole = len(done.out) <= MAX_OUTPUT_BYTES
            return Reply(as_output(done.out), "complete" if whole else "truncated")
        # Some programs echo the prompt to standard error, so only the last lines can be trusted.
        said = " ".join(line for it in (done.out, done.err) for line in _last_lines(it, prompt))
        cause = f"{name} ended with status {done.status}: {excerpt(said, 400) or 'it said nothing'}"
        for kind, (sign, remedy) in _CAUSES.items():
            if re.search(sign, said, re.IGNORECASE):
                raise ProviderError(kind, cause, remedy)
        raise ProviderError("transport" if done.status < 0 else "bad_request", cause, RUN_IT)


def _last_lines(output: bytes, prompt: Prompt) -> list[str]:
    return [line for line in as_output(output).splitlines()[-3:] if line not in prompt.text]
