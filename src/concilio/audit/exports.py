"""A stored run as a file: minutes, a page, or JSON that can be verified."""

from typing import Literal

from pydantic_core import to_json

from concilio.api.archive import record_in
from concilio.journal.chain import base64url
from concilio.journal.export import FORMAT, Export, ExportedJournal, ExportedText
from concilio.journal.journal import Journal, Stored
from concilio.verify.integrity import first_uses

Format = Literal["md", "html", "json"]
MEDIA_TYPES: dict[Format, str] = {
    "md": "text/markdown; charset=utf-8",
    "html": "text/html; charset=utf-8",
    "json": "application/json",
}


def export(stored: Stored, format: Format) -> str:
    match format:
        case "md":
            from concilio.audit.minutes import minutes

            return minutes(record_in(stored))
        case "html":
            from concilio.audit.pages import page

            return page(record_in(stored))
    # While a run goes on, a read may bring the texts of events that it did not see.
    uses = first_uses(stored.bodies)
    texts = [
        ExportedText(hash=text.hash, salt=base64url(text.salt), text=text.text)
        for text in sorted(stored.texts, key=lambda text: text.hash)
        if text.hash.encode() in uses or not stored.attended
    ]
    whole = Export(
        format=FORMAT,
        record=Journal.open(stored).record,
        journal=ExportedJournal(events=[body.decode() for body in stored.bodies], texts=texts),
    )
    return to_json(whole, indent=1, ensure_ascii=True).decode() + "\n"
