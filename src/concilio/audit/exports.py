"""A stored run as a file: minutes, a page, or JSON that can be verified."""

from collections.abc import Collection
from typing import Literal

from pydantic_core import to_json

from concilio.api.archive import record_in
from concilio.journal.export import ExportedJournal, ExportedText, exported_record
from concilio.journal.export_fields import FORMAT
from concilio.journal.integrity import unused_texts
from concilio.journal.journal import Journal
from concilio.journal.stored import Stored
from concilio.journal.texts import base64url

Format = Literal["md", "adr", "html", "json"]
MEDIA_TYPES: dict[Format, str] = {
    "md": "text/markdown; charset=utf-8",
    "adr": "text/markdown; charset=utf-8",
    "html": "text/html; charset=utf-8",
    "json": "application/json",
}


def export(stored: Stored, format: Format, trusted: Collection[str] | None = None) -> str:
    """Raises `Untrusted` for a damaged run. Given `trusted` keys, a view says if none wrote it."""
    match format:
        case "md":
            from concilio.audit.minutes import minutes

            return minutes(record_in(stored, trusted))
        case "adr":
            from concilio.audit.adr import decision_record

            return decision_record(record_in(stored, trusted))
        case "html":
            from concilio.audit.pages import page

            return page(record_in(stored, trusted))
    journal = Journal.open(stored)
    # While a run goes on, a read may bring the texts of events that it did not see.
    unseen = set(unused_texts(stored) if stored.attended else ())
    texts = [
        ExportedText(hash=text.hash, salt=base64url(text.salt), text=text.text)
        for text in sorted(stored.texts, key=lambda text: text.hash)
        if text.hash not in unseen
    ]
    whole = {
        "format": FORMAT,
        "record": exported_record(journal.record, journal.start.definition),
        "journal": ExportedJournal(events=[body.decode() for body in stored.bodies], texts=texts),
    }
    return to_json(whole, indent=1, ensure_ascii=True).decode() + "\n"
