"""A run as one JSON file: the record for readers, and the journal that proves it."""

import json
from typing import Annotated, Any

from pydantic import ConfigDict, Field
from pydantic_core import from_json

from concilio.journal.export_fields import EXPORTS, FORMAT, with_fields
from concilio.journal.record import Call, Record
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


class ExportedPrompt(Exact):
    """Indexes into the record's `texts`: the first `kept` of an earlier prompt's, then `rest`."""

    kept: int
    kept_from: int | None = Field(description="The index of that prompt's call in `calls`.")
    rest: list[int]


class ExportedCall(Call):
    """One attempt at one prompt."""

    prompt: ExportedPrompt  # type: ignore[assignment]


class ExportedRecord(Record):
    calls: list[ExportedCall]  # type: ignore[assignment]
    definition: dict[str, Any] = Field(description="The ceremony as the journal holds it.")  # type: ignore[assignment]


class Export(Exact):
    """A Concilio run, whole: the record for readers, and the journal from which it follows."""

    format: Annotated[str, among({FORMAT: None})]
    record: ExportedRecord
    journal: ExportedJournal


def exported_record(record: Record, definition: str, format: str = FORMAT) -> dict[str, Any]:
    """The record as that version of the export has it. `definition` is the stored ceremony."""
    fields = EXPORTS[format]
    # Each prompt repeats every earlier result, so whole ones grow as the square of the steps.
    left_out: Any = {"definition": True, "calls": {"__all__": {"prompt"}}}
    whole = from_json(record.model_dump_json(exclude=left_out))
    whole["definition"] = {"sources": {}} | json.loads(definition)
    for written, call in zip(whole["calls"], record.calls, strict=True):
        written["prompt"] = _shortened(call) if "prompt" in fields else call.prompt
    exported: dict[str, Any] = with_fields(whole, "record", fields)
    return exported


def _shortened(call: Call) -> dict[str, Any]:
    return {"kept": call.kept, "kept_from": call.kept_from, "rest": call.prompt[call.kept :]}
