"""A run as one JSON file: the record for readers, and the journal that proves it."""

from typing import Final, Literal

from pydantic import ConfigDict, Field

from concilio.journal.record import Record
from concilio.values import CompactModel

FORMAT: Final = "concilio-export-1"


class Exact(CompactModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ExportedText(Exact):
    hash: str = Field(description="SHA-256 of the salt followed by the text in UTF-8; base64url.")
    salt: str = Field(description="16 bytes; base64url.")
    text: str


class ExportedJournal(Exact):
    events: list[str] = Field(
        min_length=1, description="Each event's stored bytes, which are JSON in UTF-8."
    )
    texts: list[ExportedText] = Field(description="What the events point to, sorted by hash.")


class Export(Exact):
    """A Concilio run, whole: the record for readers, and the journal from which it follows."""

    # `verify` demands the very record that the journal gives. Once exports are in users' hands,
    # a change to the record's fields needs a new format, and the old one must still be checked.
    format: Literal["concilio-export-1"]
    record: Record
    journal: ExportedJournal
