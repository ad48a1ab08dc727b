"""A run as one JSON file: the record for readers, and the journal that proves it."""

import json
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from concilio.journal.export_fields import EXPORTS, FORMAT, with_fields
from concilio.journal.record import Record
from concilio.values import CompactModel, among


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


class ExportedRecord(Record):
    definition: dict[str, Any] = Field(description="The ceremony as the journal holds it.")  # type: ignore[assignment]


class Export(Exact):
    """A Concilio run, whole: the record for readers, and the journal from which it follows."""

    format: Annotated[str, among({FORMAT: None})]
    record: ExportedRecord
    journal: ExportedJournal


def exported_record(record: Record, definition: str, format: str = FORMAT) -> dict[str, Any]:
    """The record as that version of the export has it. `definition` is the stored ceremony."""
    whole = json.loads(record.model_dump_json(exclude={"definition"}))
    whole["definition"] = {"sources": {}} | json.loads(definition)
    fields: dict[str, Any] = with_fields(whole, "record", EXPORTS[format])
    return fields
