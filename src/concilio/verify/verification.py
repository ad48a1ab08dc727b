"""Checking a run, stored or exported, with nothing but the run itself and a key to expect."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from pydantic import ValidationError

from concilio.errors import ConcilioError, StoreError
from concilio.journal import events as e
from concilio.journal.chain import Chain, SaltedText
from concilio.journal.export import FORMAT, ExportedJournal
from concilio.journal.journal import Stored
from concilio.journal.record import Record, Redaction
from concilio.journal.recorder import moment
from concilio.journal.values import FINISHED, RunStatus
from concilio.text.strings import count, excerpt, fix_surrogates, one_line
from concilio.values import CompactModel
from concilio.verify import integrity
from concilio.verify.replay import Replay

MOST_FAULTS = 10
_ABSENT = object()


class Seal(CompactModel):
    event: int
    at: datetime
    signer: str
    status: RunStatus
    """The run's, when it was sealed."""


class Verification(CompactModel):
    run: str | None = None
    verified: bool = False
    verdict: str = "not verified"
    faults: list[str] = []
    """Each says where."""
    events: int = 0
    seals: list[Seal] = []
    """Those whose signatures hold."""
    finished: bool = False
    """Else the last seal is of an earlier state, from which the run may have gone on."""
    redactions: list[Redaction] = []
    recomputed: dict[str, int] = {}
    not_recomputed: list[str] = []


def verify(stored: Stored, trust: Collection[str] = ()) -> Verification:
    """`trust` holds the public keys to expect. If there are any, every seal must be by one."""
    return _verify(stored, trust, _ABSENT)


def verify_export(data: bytes | str, trust: Collection[str] = ()) -> Verification:
    try:
        stored, claimed = _unpacked(data)
    except ValueError as error:
        return Verification(faults=[_printable(str(error))])
    return _verify(stored, trust, claimed)


def _verify(stored: Stored, trust: Collection[str], claimed: Any) -> Verification:
    result = Verification(run=stored.id or None, events=len(stored.bodies))
    faults = islice(_faults(result, stored, trust, claimed), MOST_FAULTS)
    result.faults = list(map(_printable, faults))
    if not result.faults:
        last = result.seals[-1]
        state = "" if result.finished else f" up to event {last.event}, when it was {last.status}"
        signer = "signed by a trusted key" if trust else "signer not checked"
        result.verified, result.verdict = True, f"intact{state}; {signer}"
    return result


def _printable(fault: str) -> str:
    """It may quote the file, which can hold anything."""
    return one_line(fix_surrogates(fault))


def _faults(
    result: Verification, stored: Stored, trust: Collection[str], claimed: Any
) -> Iterator[str]:
    """Fills in the result on the way. It stops where nothing further could be believed."""
    if broken := [*integrity.chain_faults(stored.bodies), *integrity.text_faults(stored)]:
        yield from broken
        return
    try:
        events = Chain(stored.bodies, stored.texts).read(stored.bodies)
        if not (events and isinstance(start := events[0], e.RunStarted)):
            raise StoreError("event 1 is not the start of a run")
        replay = Replay(events)
    except Exception as error:  # A chain that holds may still be made of anything.
        yield error.message if isinstance(error, ConcilioError) else "the events do not make a run"
        return
    if stored.id not in ("", start.id):
        yield f"event 1 starts another run, {excerpt(start.id, 40)}"
    result.run, result.redactions = start.id, replay.record.redactions
    result.recomputed, result.not_recomputed = dict(replay.recomputed), replay.not_recomputed
    yield from _seal_faults(result, stored, events, trust)
    yield from replay.faults
    if claimed is not _ABSENT:
        yield from _record_faults(result, claimed, replay.record)
    yield from integrity.stray_texts(stored, events)


def _seal_faults(
    result: Verification, stored: Stored, events: list[e.Event], trust: Collection[str]
) -> Iterator[str]:
    status: RunStatus = "running"
    sealed = 0
    for number, event in enumerate(events, 1):
        if isinstance(event, e.RunStopped):
            status = event.status
        if not isinstance(event, e.Sealed):
            continue
        sealed = number
        if faults := list(integrity.seal_faults(result.run or "", stored.bodies, number, event)):
            yield from faults
            continue
        seal = Seal(event=number, at=moment(event.at), signer=event.signer, status=status)
        result.seals.append(seal)
        if trust and event.signer not in trust:
            yield f"the seal at event {number} is by {event.signer}, which is not a trusted key"
    result.finished = sealed == len(events) and status in FINISHED
    if sealed < len(events):
        cause = "the run goes on" if stored.attended else "the tail was cut, or it never stopped"
        yield f"no seal covers events {sealed + 1} to {len(events)}: {cause}"


def _record_faults(result: Verification, claimed: Any, record: Record) -> Iterator[str]:
    length = claimed.get("events") if isinstance(claimed, dict) else None
    if isinstance(length, int) and length > record.events:
        sealed = result.seals and result.seals[-1].event == record.events
        state = f", the earlier seal at which the run was {record.status}" if sealed else ""
        missing = count(length - record.events, "later event")
        yield f"the journal ends at event {record.events}{state}; the record tells of {missing}"
    else:
        yield from _differences("record", claimed, json.loads(record.model_dump_json()))


def _differences(path: str, claimed: Any, true: Any) -> Iterator[str]:
    if isinstance(claimed, dict) and isinstance(true, dict):
        for key in {**true, **claimed}:
            inner = f"{path}.{excerpt(key, 60)}"
            yield from _differences(inner, claimed.get(key, _ABSENT), true.get(key, _ABSENT))
    elif isinstance(claimed, list) and isinstance(true, list):
        if len(claimed) != len(true):
            yield f"{path} has {count(len(claimed), 'item')}, but the journal gives {len(true)}"
            return
        for index, pair in enumerate(zip(claimed, true, strict=True)):
            yield from _differences(f"{path}[{index}]", *pair)
    elif claimed != true or isinstance(claimed, bool) != isinstance(true, bool):
        same = 0
        if isinstance(claimed, str) and isinstance(true, str):
            pairs = enumerate(zip(claimed, true, strict=False))
            same = next((n for n, (a, b) in pairs if a != b), min(len(claimed), len(true)))
        yield f"{path} is {_shown(claimed, same)}, but the journal gives {_shown(true, same)}"


def _shown(value: Any, same: int) -> str:
    """A long text is shown from just before its first `same` characters end."""
    if value is _ABSENT:
        return "absent"
    value = f"…{value[same - 20 : same + 60]}" if same > 30 else value
    return excerpt(json.dumps(value, ensure_ascii=False), 70)


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With a key given twice, a reader could see one value and this check another."""
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key `{excerpt(key, 60)}` is given twice in one object")
    return fields


def _unpacked(data: bytes | str) -> tuple[Stored, Any]:
    """The journal, and the record as the file has it. A `ValueError` says where it is wrong."""
    try:
        file = json.loads(data, object_pairs_hook=_once)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"the file is cut or damaged at {place}: {error.msg}") from None
    except RecursionError:
        raise ValueError("the file is nested deeper than any export") from None
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise ValueError(f"its `format` is not {FORMAT}; a newer Concilio may have written it")
    if odd := file.keys() ^ {"format", "record", "journal"}:
        raise ValueError(f"the key `{excerpt(min(odd), 60)}` was added or removed")
    try:
        journal = ExportedJournal.model_validate(file["journal"])
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(map(str, ("journal", *first["loc"])))
        raise ValueError(f"{excerpt(path, 80)}: {first['msg']}") from None
    texts: list[SaltedText] = []
    for index, given in enumerate(journal.texts):
        try:
            f"{given.hash}{given.text}".encode()
            texts.append(SaltedText(given.hash, integrity.from_base64url(given.salt), given.text))
        except ValueError as error:
            raise ValueError(f"journal.texts[{index}] was changed: {error}") from None
        if index and given.hash <= texts[-2].hash:
            raise ValueError(f"journal.texts[{index}] is out of order, or a hash was changed")
    bodies = [event.encode(errors="surrogatepass") for event in journal.events]
    return Stored("", bodies, texts, attended=False), file["record"]
