"""Log formatting, and the log entries about runs, which hold no prompt or reply."""

import json
import logging
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from concilio.errors import UsageError, suggest
from concilio.journal import events as e
from concilio.journal.clock import Clock
from concilio.journal.record import Record
from concilio.journal.values import Failure
from concilio.text.secrets import masked_in_error

log = logging.getLogger("concilio.runs")

LEVELS = ("debug", "info", "warning", "error")
FORMATS = ("json", "text")
NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
PASSWORD = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=password=)[^&\s]+")


def without_passwords(text: str) -> str:
    return PASSWORD.sub("[hidden]", text)


def configure(environment: Mapping[str, str], keys: Sequence[str] = ()) -> None:
    """Send the whole process's logs to standard error. Call it before opening an engine."""
    level = _choice(environment, "CONCILIO_LOG_LEVEL", LEVELS, "info").upper()
    form = _choice(environment, "CONCILIO_LOG_FORMAT", FORMATS, FORMATS[sys.stderr.isatty()])
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(keys, as_json=form == "json"))
    # Other packages' debug logs hold headers and bodies, so they stay at warnings.
    others = "ERROR" if level == "ERROR" else "WARNING"
    logging.basicConfig(level=others, handlers=[handler], force=True)
    logging.getLogger("concilio").setLevel(level)
    logging.captureWarnings(True)


def _choice(environment: Mapping[str, str], name: str, known: Sequence[str], default: str) -> str:
    value = environment.get(name, default).lower()
    if value not in known:
        raise UsageError(f"{name} cannot be `{value}`", suggest(value, known))
    return value


class Lines(logging.Formatter):
    """One line an entry, with newlines escaped and secrets masked. Each `extra` is a field."""

    def __init__(self, keys: Sequence[str], *, as_json: bool) -> None:
        super().__init__()
        self._keys, self._as_json = keys, as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), self._safe(record.getMessage())
        given = {k: v for k, v in vars(record).items() if k not in NOT_FIELDS and v is not None}
        if record.exc_info:
            given["exception"] = self.formatException(record.exc_info)
        fields = {k: v if isinstance(v, int | float) else self._safe(v) for k, v in given.items()}
        if self._as_json:
            head = {"time": time, "level": level, "logger": record.name, "message": message}
            trace = {"trace_id": fields["run_id"]} if "run_id" in fields else {}
            return json.dumps(head | fields | trace)
        pairs = [f"{name}={_plain(value)}" for name, value in fields.items()]
        return " ".join([time, f"{level:7}", json.dumps(message)[1:-1], *pairs])

    def _safe(self, value: object) -> str:
        return without_passwords(masked_in_error(str(value), self._keys))


def _plain(value: Any) -> str:
    quoted = json.dumps(value)
    return quoted if " " in quoted else quoted.removeprefix('"').removesuffix('"')


class RunLog:
    def __init__(self) -> None:
        self._clocks: dict[int, Clock] = defaultdict(Clock)

    def stored(self, record: Record, events: Sequence[e.Event], new: range) -> None:
        clock = self._clocks[id(record)]
        for index in new:
            if entry := _entry(record, events, index, clock):
                level, message, fields = entry
                run = {"run_id": record.id, "ceremony": record.ceremony}
                log.log(level, message, extra=run | fields)

    def left(self, record: Record) -> None:
        self._clocks.pop(id(record), None)


def _entry(
    record: Record, events: Sequence[e.Event], index: int, clock: Clock
) -> tuple[int, str, dict[str, Any]] | None:
    match event := events[index]:
        case e.RunStarted():
            return logging.INFO, "run started", {"correlation_id": event.correlation_id}
        case e.RunResumed():
            return logging.INFO, "run resumed", {}
        case e.RunStopped(status=status):
            level = logging.WARNING if status == "failed" else logging.INFO
            spent = {"calls": record.usage.calls, "cost": record.usage.cost}
            return level, f"run {status}", {"seconds": clock.took(events, index), **spent}
        case e.StepStarted():
            return logging.DEBUG, "step started", {"step": event.key}
        case e.StepEnded():
            seconds = clock.took(events, index)
            level, verb = (logging.WARNING, "failed") if event.failed else (logging.INFO, "ended")
            ending = {"step": event.key, "outcome": event.outcome, "seconds": seconds}
            return level, f"step {verb}", ending
        case e.CallEnded(failure=failure) if failure and failure.kind != "abandoned":
            return logging.INFO, "call failed", _failure_fields(event.key, failure)
        case e.GaveUp(failure=failure):
            return (
                logging.WARNING,
                "call given up",
                _failure_fields(event.key, failure) | {"model": event.model},
            )
        case e.Answered():
            return (
                logging.INFO,
                "person answered",
                {"question": event.key, "approved": event.approved},
            )
    return None


def _failure_fields(key: str, failure: Failure) -> dict[str, Any]:
    """A failed call's log fields. The cause is left out, as it may quote a prompt or a reply."""
    return {"call": key, "error_kind": failure.kind, "status": failure.status}
