"""Checking a run, stored or exported, with nothing but the run itself and a key to expect."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from pydantic import Field, ValidationError

from concilio.errors import ConcilioError
from concilio.journal import events as e
from concilio.journal import integrity
from concilio.journal.export import ExportedJournal, exported_record
from concilio.journal.export_fields import EXPORTS
from concilio.journal.record import Adoption, Record, Redaction
from concilio.journal.recorder import moment
from concilio.journal.stored import Stored
from concilio.journal.texts import (
    SaltedText,
    Texts,
    from_base64url,
)
from concilio.journal.values import FINISHED, RunStatus
from concilio.text.json_values import MAX_DEPTH, too_deep
from concilio.text.strings import count, excerpt, fix_surrogates, one_line
from concilio.values import CompactModel
from concilio.verify.replay import Replay

MOST_FAULTS = 10
_ABSENT = object()


class Seal(CompactModel):
    event: int
    at: datetime
    signer: str
    status: RunStatus
    """The run's status when it was sealed."""


class Verification(CompactModel):
    run: str | None = None
    verified: bool = False
    verdict: str = "not verified"
    faults: list[str] = []
    """What failed, each with the event or field where it was found."""
    events: int = 0
    seals: list[Seal] = []
    signers: list[str] = []
    """Every key that signed some of the events."""
    unsigned: int = 0
    """How many events no key signed."""
    finished: bool = False
    """Whether the last seal is of a finished run. If not, the run may have gone on since."""
    redactions: list[Redaction] = []
    adoptions: list[Adoption] = []
    recomputed: dict[str, int] = {}
    not_recomputed: list[str] = []
    record: Record | None = Field(default=None, exclude=True, repr=False)
    """As the replay rebuilt it, so that a reader need not fold the events again."""


class Known(NamedTuple):
    """The public keys of the machine that verifies."""

    own: str | None
    trusted: Collection[str]


class Claimed(NamedTuple):
    """The record as an export has it, and the export's format."""

    format: str
    record: Any


def verify(stored: Stored, trust: Collection[str] = (), known: Known | None = None) -> Verification:
    """Check a stored run.

    `trust` holds the public keys to expect: if there are any, they must have written every event.
    Otherwise the verdict only says whether the signers are among the `known` keys.
    """
    return _verify(stored, trust, None, known)


def verify_export(data: bytes | str, trust: Collection[str] = ()) -> Verification:
    return open_export(data, trust)[0]


def open_export(
    data: bytes | str, trust: Collection[str] = ()
) -> tuple[Verification, Stored | None]:
    """The verdict, and the run if that is good."""
    try:
        stored, claimed = _unpacked(data)
    except ValueError as error:
        return Verification(faults=[_printable(str(error))]), None
    result = _verify(stored, trust, claimed, None)
    return result, replace(stored, id=result.run or "") if result.verified else None


def _verify(
    stored: Stored, trust: Collection[str], claimed: Claimed | None, known: Known | None
) -> Verification:
    result = Verification(run=stored.id or None, events=len(stored.bodies))
    faults = islice(_faults(result, stored, trust, claimed), MOST_FAULTS)
    result.faults = list(map(_printable, faults))
    if not result.faults:
        last = result.seals[-1]
        state = "" if result.finished else f" up to event {last.event}, when it was {last.status}"
        signer = "signed by a trusted key" if trust else _signed_by(result, known)
        result.verified, result.verdict = True, f"intact{state}; {signer}"
    return result


def _signed_by(result: Verification, known: Known | None) -> str:
    if result.unsigned:
        return "adopted with events that nobody signed"
    if known is None:
        return "signer not checked"
    if not set(result.signers) <= set(known.trusted):
        if result.adoptions and result.seals[-1].signer in known.trusted:
            return "adopted with events that an untrusted key signed"
        return "signed by another key, which is not trusted here"
    return "signed by your key" if result.signers == [known.own] else "signed by a trusted key"


def _printable(fault: str) -> str:
    """It may quote the file, which can hold anything."""
    return one_line(fix_surrogates(fault))


def _faults(
    result: Verification, stored: Stored, trust: Collection[str], claimed: Claimed | None
) -> Iterator[str]:
    """Yield each fault, filling in `result`. Stops early if a hash or a signature is broken."""
    if broken := [*integrity.chain_faults(stored.bodies), *integrity.text_faults(stored)]:
        yield from broken
        return
    try:
        events = integrity.read_events(stored, Texts(stored.texts))
        replay = Replay(events)
        authors = integrity.authors(stored, events, every=True)
    except Exception as error:  # Valid hashes do not mean valid events.
        yield error.message if isinstance(error, ConcilioError) else "the events do not make a run"
        return
    result.record = record = replay.record
    result.run, result.redactions, result.adoptions = record.id, record.redactions, record.adoptions
    result.recomputed, result.not_recomputed = dict(replay.recomputed), replay.not_recomputed
    result.signers = list(dict.fromkeys(stretch.signer for stretch in authors if stretch.signer))
    result.unsigned = sum(last - first + 1 for first, last, signer in authors if not signer)
    for stretch in (stretch for stretch in authors if trust and stretch.signer not in trust):
        by = f"the signature on {stretch} is by {stretch.signer}, which is not a trusted key"
        yield by if stretch.signer else f"nobody signed {stretch}"
    yield from _seal_faults(result, stored, events)
    yield from replay.faults
    if claimed:
        yield from _record_faults(result, claimed, replay)
    yield from stray_texts(stored, events)


def _seal_faults(result: Verification, stored: Stored, events: list[e.Event]) -> Iterator[str]:
    status: RunStatus = "running"
    for number, event in enumerate(events, 1):
        if isinstance(event, e.RunStopped):
            status = event.status
        elif isinstance(event, e.Sealed):
            seal = Seal(event=number, at=moment(event.at), signer=event.signer, status=status)
            result.seals.append(seal)
    sealed = result.seals[-1].event if result.seals else 0
    result.finished = sealed == len(events) and status in FINISHED
    if sealed < len(events):
        cause = "the run goes on" if stored.attended else "the tail was cut, or it never stopped"
        yield f"no seal covers {integrity.Stretch(sealed + 1, len(events))}: {cause}"


def _record_faults(result: Verification, claimed: Claimed, replay: Replay) -> Iterator[str]:
    record = replay.record
    length = claimed.record.get("events") if isinstance(claimed.record, dict) else None
    if isinstance(length, int) and length > record.events:
        sealed = result.seals and result.seals[-1].event == record.events
        state = f", the earlier seal at which the run was {record.status}" if sealed else ""
        missing = count(length - record.events, "later event")
        yield f"the journal ends at event {record.events}{state}; the record tells of {missing}"
    else:
        true = exported_record(record, replay.start.definition, claimed.format)
        yield from _differences("record", claimed.record, true)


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


def _unpacked(data: bytes | str) -> tuple[Stored, Claimed]:
    """The journal, and the record as the file has it. A `ValueError` says where it is wrong."""
    try:
        file = json.loads(data, object_pairs_hook=_once)
        if too_deep(file, 3 * MAX_DEPTH):  # A record holds replies and a definition at their limit.
            raise RecursionError
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"the file is cut or damaged at {place}: {error.msg}") from None
    except RecursionError:
        raise ValueError("the file is nested deeper than any export") from None
    if not isinstance(file, dict) or str(file.get("format")) not in EXPORTS:
        raise ValueError("its `format` is unknown; a newer Concilio may have written it")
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
            texts.append(SaltedText(given.hash, from_base64url(given.salt), given.text))
        except ValueError as error:
            raise ValueError(f"journal.texts[{index}] was changed: {error}") from None
        if index and given.hash <= texts[-2].hash:
            raise ValueError(f"journal.texts[{index}] is out of order, or a hash was changed")
    bodies = [event.encode(errors="surrogatepass") for event in journal.events]
    return Stored("", bodies, texts, attended=False), Claimed(file["format"], file["record"])


def stray_texts(stored: Stored, events: Sequence[e.Event]) -> Iterator[str]:
    erased = {key for event in events if isinstance(event, e.Redacted) for key in event.replaced}
    for text in stored.texts:
        if text.hash in erased:
            yield f"the text {text.hash} is still here, though a redaction erased it"
    stray = integrity.unused_texts(stored)
    if stray and not stored.attended:
        yield (
            f"no event points to {count(len(stray), 'text')}, such as {stray[0]}: "
            f"texts were added, or the events after {len(events)} were cut"
        )
