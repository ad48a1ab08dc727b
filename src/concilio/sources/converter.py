"""Documents are parsed in a process of their own, with limits on its time and its memory.

A parser that hangs, swells or crashes on a damaged file then takes nothing else with it.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from threading import BoundedSemaphore
from typing import Literal, Self

from msgspec import msgpack

from concilio.errors import UsageError
from concilio.sources.document import Document
from concilio.text.strings import excerpt
lazy from concilio.sources import office, pdf, webpage

SECONDS = 120
MEMORY = 2 * 2**30
Kind = Literal["PDF", "an Office file", "a workbook", "HTML"]
_AT_ONCE = BoundedSemaphore(2)


class Converter:
    """One such process for any number of files. It is started when the first needs it."""

    _child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            with suppress(OSError):
                child.communicate()

    def convert(self, kind: Kind, data: bytes, file: str) -> Document:
        with _AT_ONCE:
            answer = self._ask(kind, data)
        if isinstance(answer, str):
            fix = "Check that it opens and has no password, or save it as text."
            raise UsageError(f"{file} cannot be read as {kind}: {excerpt(answer, 200)}", fix)
        return answer

    def _ask(self, kind: Kind, data: bytes) -> Document | str:
        child = self._child = self._child or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: it for name, it in os.environ.items() if name.startswith(("PYTHON", "LD_"))},
        )
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError):
            pickle.dump((kind, data), child.stdin)
            child.stdin.flush()
        if size := int.from_bytes(child.stdout.read(8)):
            answer: Document | str = msgpack.decode(child.stdout.read(size), type=Document | str)
            return answer
        late = child.wait() == -signal.SIGALRM
        self.__exit__()
        return f"it takes over {SECONDS} s" if late else "it is damaged, or takes too much memory"


def _converted(kind: Kind, data: bytes) -> Document | str:
    try:
        if kind == "HTML":
            return webpage.read(data.decode())
        if kind == "a workbook":
            return office.read_cells(data)
        return pdf.read(data) if kind == "PDF" else office.read(data)
    except Exception as error:  # A damaged document can make its parser raise anything.
        return str(error) or type(error).__name__


def _serve() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a parser prints must not pass for an answer.
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        signal.alarm(SECONDS)
        answer = msgpack.encode(_converted(*request))
        signal.alarm(0)
        answers.write(len(answer).to_bytes(8) + answer)
        answers.flush()


if __name__ == "__main__":
    _serve()
