"""Driving a run from the command line: progress, signals, and questions at the terminal."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
lazy from rich.prompt import Prompt

from concilio.api.archive import within
from concilio.api.engine import Engine
from concilio.api.intake import AnswerOptions, Options
from concilio.cli import live
from concilio.cli.report import present, question_parts
from concilio.cli.terminal import emit, err, line, print_error, say
from concilio.errors import Forbidden, UsageError
from concilio.journal.events import Event
from concilio.journal.record import Question, Record

type EngineCall[T] = Callable[[Engine], Awaitable[T]]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CommonFlags:
    json: Annotated[bool, Parameter(help="Print the record as JSON.")] = False
    config: Annotated[Path | None, Parameter(help="A concilio.toml to use.")] = None

    def options(self) -> Options:
        return {}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LimitFlags(CommonFlags):
    budget: Annotated[
        float | None, Parameter(help="US dollars in all, in place of the ceiling. Then it waits.")
    ] = None
    max_calls: Annotated[int | None, Parameter(help="Calls in all. Then it waits.")] = None

    def options(self) -> Options:
        return {"budget": self.budget, "max_calls": self.max_calls}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunFlags(LimitFlags):
    model: Annotated[
        list[str],
        Parameter(
            help="Replaces every model. Given several times, seats take them in turn.",
            show_default=False,
        ),
    ] = field(default_factory=list)
    judge: Annotated[
        list[str], Parameter(help="Replaces the judge. Several make a panel.", show_default=False)
    ] = field(default_factory=list)
    fallback: Annotated[
        list[str], Parameter(help="A model to try when another gives no reply.", show_default=False)
    ] = field(default_factory=list)
    step_timeout: Annotated[
        float | None, Parameter(help="Seconds after which a step fails; 0 for no limit.")
    ] = None
    fast: Annotated[bool, Parameter(help="Fewer tokens: short critiques and bare verdicts.")] = (
        False
    )

    def options(self) -> Options:
        return super().options() | {
            "model": self.model,
            "judge": self.judge,
            "fallback": self.fallback,
            "step_timeout": self.step_timeout,
            "fast": self.fast or None,
        }


class _Latest:
    """Remembers the run in hand, to say how to go on with it after a signal."""

    record: Record | None = None

    def stored(self, record: Record, events: Sequence[Event], new: range) -> None:
        self.record = record

    def left(self, record: Record) -> None:
        pass


def with_engine[T](flags: CommonFlags, work: EngineCall[T], **settings: Any) -> T:
    """Ctrl-C, SIGTERM and a closed terminal cancel the work, and then raise `KeyboardInterrupt`."""

    def opened() -> Engine:
        task = asyncio.current_task()
        assert task
        with suppress(NotImplementedError, AttributeError):  # Windows has no such signals.
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
                    asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return Engine(config=flags.config, notify=say, **settings, **flags.options())

    try:
        return within(opened, work)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def someone_is_there() -> bool:
    return sys.stdin.isatty() and err.is_terminal


def drive_and_present(flags: CommonFlags, work: EngineCall[Record]) -> int:
    return present(drive_with_progress(flags, work), json=flags.json)


def drive_with_progress(flags: CommonFlags, work: EngineCall[Record]) -> Record:
    """Drive a run as far as it goes, showing progress and asking whoever is at the terminal."""
    latest = _Latest()

    def drive(work: EngineCall[Record]) -> Record:
        progress = live.View() if err.is_terminal else live.Lines()
        return with_engine(flags, work, watchers=[latest, progress], stream=err.is_terminal)

    try:
        record = drive(work)
        while record.waiting_for and someone_is_there():
            if not (decision := _ask(record, record.waiting_for[0])):
                break
            try:
                record = drive(decision)
            except (Forbidden, UsageError) as error:
                print_error(error)
                break
    except KeyboardInterrupt:
        if latest.record is None:
            raise
        record = latest.record
    return record


def _ask(record: Record, question: Question) -> EngineCall[Record] | None:
    """What the person at the terminal decides, or None if they leave it for later."""

    def asked(label: str, **how: Any) -> str:
        return str(Prompt.ask(line(label), console=err, **how)).strip()

    emit(question_parts(record, question), err)
    run = record.id
    about: AnswerOptions = {"subject": question.key, "shown": question.digest}
    try:
        if question.kind == "seat":
            say("Type the proposal and end it with an empty line. With none, the run waits.")
            text = "\n".join(iter(input, ""))
            return (lambda engine: engine.answer(run, text, **about)) if text else None
        agree = [] if question.kind == "tie" else ["approve"]
        others = question.options if len(question.options) > 1 else []
        act = asked("Decide", choices=[*agree, *others, "reject", "later"], default="later")
        reason = ""
        while act != "later" and not reason:
            reason = asked("Why")
    except EOFError:
        return None
    if act == "reject":
        return lambda engine: engine.reject(run, reason, **about)
    choose = act if act in question.options else None
    return (lambda engine: engine.approve(run, reason, choose=choose, **about)) if reason else None
