"""Concilio: councils of models for decisions that someone must later defend."""

# Each is imported on first use, so that `concilio --help` does not wait for the engine.
lazy from concilio.api.adhoc import Seat
lazy from concilio.api.archive import Archive
lazy from concilio.api.blocking import ask, run
lazy from concilio.api.engine import Engine
lazy from concilio.api.following import Update
lazy from concilio.api.typed import TypedRecord
lazy from concilio.errors import (
    BadCeremony,
    ConcilioError,
    Conflict,
    Forbidden,
    StoreError,
    Untrusted,
    UsageError,
)
lazy from concilio.journal.record import Record
lazy from concilio.journal.summary import Query
lazy from concilio.journal.values import Person
lazy from concilio.ports import Job, Model, ProviderError, Reply
lazy from concilio.prompts.delegation import Work
lazy from concilio.prompts.prompt import Prompt

__version__ = "0.2.0"
__all__ = [
    "Archive",
    "BadCeremony",
    "ConcilioError",
    "Conflict",
    "Engine",
    "Forbidden",
    "Job",
    "Model",
    "Person",
    "Prompt",
    "ProviderError",
    "Query",
    "Record",
    "Reply",
    "Seat",
    "StoreError",
    "TypedRecord",
    "Untrusted",
    "Update",
    "UsageError",
    "Work",
    "ask",
    "run",
]
