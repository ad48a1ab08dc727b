"""Reading a stored journal: whether it is as it was written, and which keys wrote it."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from pydantic import ValidationError
from pydantic_core import from_json

from concilio.errors import Damaged, Untrusted
from concilio.journal import events as e
from concilio.journal.formats import FORMATS, Format1, format_of
from concilio.journal.signatures import Signature
from concilio.journal.stored import Stored
from concilio.journal.texts import SALT_BYTES, Texts, digest, text_hash
from concilio.text.strings import excerpt


class Stretch(NamedTuple):
    """The events from number `first` to `last`, and the key that signed them, if one did."""

    first: int
    last: int
    signer: str | None = None

    def __str__(self) -> str:
        return (
            f"event {self.last}"
            if self.first == self.last
            else f"events {self.first} to {self.last}"
        )


def _first_uses(bodies: Sequence[bytes]) -> dict[bytes, int]:
    """The number of the first event that holds each string, and so each text's hash."""
    return {s: n for n, body in reversed(list(enumerate(bodies, 1))) for s in body.split(b'"')}


def text_faults(stored: Stored) -> Iterator[str]:
    # With a salt of any other length, letters could move between it and the text unseen.
    changed = [
        text.hash
        for text in stored.texts
        if len(text.salt) != SALT_BYTES or text_hash(text.salt, text.text) != text.hash
    ]
    uses = _first_uses(stored.bodies) if changed else {}
    for key in changed:
        where = f" of event {number}" if (number := uses.get(key.encode())) else ""
        yield f"the text {key[:43]}{where} was changed: it does not match its hash"


def unused_texts(stored: Stored) -> list[str]:
    """The hashes of the texts that no event points to."""
    used = set(b"".join(stored.bodies).split(b'"'))
    return [text.hash for text in stored.texts if text.hash.encode() not in used]


def chain_faults(bodies: Sequence[bytes]) -> Iterator[str]:
    """The first break in the hash chain, if any. Later links cannot be judged after it."""
    head = ""
    for number, body in enumerate(bodies, 1):
        try:
            entry = from_json(body)
            claimed, previous = entry["number"], entry["previous"]
        except ValueError, KeyError, TypeError:
            yield f"event {number} was changed: it is no longer an event"
            return
        if claimed != number:
            yield (
                f"place {number} holds event {str(claimed)[:20]}: "
                "events were removed, added or reordered"
            )
            return
        if previous != head:
            suspects = f"event {number - 1}, or its hash in event {number},"
            yield f"{suspects if number > 1 else 'event 1'} was changed"
            return
        head = digest(body)


def read_events(stored: Stored, texts: Texts) -> list[e.Event]:
    """Parse events whose hash chain was checked. Raises `Damaged` if they are not a valid run."""
    replacing = {
        number: from_json(body)["event"]["replaced"]
        for number, body in enumerate(stored.bodies, 1)
        if b'"type":"redacted"' in body
    }
    for replaced in replacing.values():
        texts.replace(replaced)
    events, newest = [], 0
    for number, body in enumerate(stored.bodies, 1):
        if (version := format_of(body) or 0) > max(FORMATS):
            message = f"event {number} is in format {version}, which this release cannot read"
            raise Untrusted(message, "If a newer Concilio wrote this run, upgrade.")
        if version < newest or version not in FORMATS:  # No writer goes back to an older one.
            raise Damaged(f"the format of event {number} was changed")
        newest = version
        try:
            events.append(event := FORMATS[version].event(body, texts))
        except ValidationError as error:
            raise Damaged(f"event {number} cannot be read: {error.errors()[0]['msg']}") from error
        if (number in replacing) != isinstance(event, e.Redacted):
            raise Damaged(f"event {number} replaces texts in a way that no redaction does")
    if not (events and isinstance(start := events[0], e.RunStarted)):
        raise Damaged("event 1 is not the start of a run")
    if stored.id not in ("", start.id):
        raise Damaged(f"event 1 starts another run, {excerpt(start.id, 40)}")
    return events


def authors(stored: Stored, events: Sequence[e.Event], *, every: bool = False) -> list[Stretch]:
    """Who wrote which events. Raises `Damaged` if a signature is false or was taken away.

    A signature covers all that came before it, and a writer checks a run before it adds to it. So
    only the last of one key's signatures in a row is checked, unless `every` is set.
    """
    start = events[0]
    assert isinstance(start, e.RunStarted)
    signed: list[tuple[Stretch, Signature | None]] = []
    first, formats = 1, [FORMATS[format_of(body) or 0] for body in stored.bodies]
    for number, (body, event, form) in enumerate(
        zip(stored.bodies, events, formats, strict=True), 1
    ):
        if isinstance(event, e.Sealed):
            _check_seal(start.id, stored.bodies, number, event, form, every)
        signature = form.signature(start.id, body)
        # What an older format left unsigned is not covered by the next format's signature.
        if signature or number == len(events) or formats[number] is not form:
            stretch = Stretch(first, number, signature.signer if signature else None)
            closing = (
                isinstance(it, e.RunStopped | e.Redacted) for it in events[first - 1 : number]
            )
            if not signature and (form.signs_commits or any(closing)):
                raise Damaged(f"no signature covers {stretch}: the run was cut short or added to")
            signed.append((stretch, signature))
            first = number + 1
    stretches = []
    for signer, group in groupby(signed, key=lambda each: each[0].signer):
        run = list(group)
        for stretch, signature in run if every else run[-1:]:
            if signature and not signature.valid:
                raise Damaged(f"the signature at event {stretch.last} is not valid")
        stretches.append(Stretch(run[0][0].first, run[-1][0].last, signer))
    return stretches


def _check_seal(
    run: str, bodies: Sequence[bytes], number: int, seal: e.Sealed, form: Format1, every: bool
) -> None:
    if (seal.count, seal.head) != (number - 1, digest(bodies[number - 2])):
        raise Damaged(f"the seal at event {number} is not for the {number - 1} events before it")
    if not (signature := form.seal(run, bodies[number - 1])):
        raise Damaged(f"the seal at event {number} was changed")
    if every and not signature.valid:
        raise Damaged(f"the signature of the seal at event {number} is not valid")


def first_unattributed(
    stretches: Sequence[Stretch], events: Sequence[e.Event], trusted: Collection[str]
) -> Stretch | None:
    """The first events that no trusted key wrote, unless a trusted key has since adopted them."""
    found = None
    for stretch in stretches:
        if stretch.signer not in trusted:
            found = found or stretch
        elif found:
            own = events[stretch.first - 1 : stretch.last]
            if any(isinstance(event, e.Adopted) and event.since <= found.first for event in own):
                found = None
    return found
