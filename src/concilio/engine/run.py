"""A run that this process drives, with everything that its steps need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from concilio.engine.calls.budget import Budget, spent_by
from concilio.engine.journal_writer import JournalWriter
from concilio.engine.waiting import Waiting
from concilio.journal import events as e
from concilio.journal.journal import Journal
from concilio.journal.record import Record
from concilio.ports import Check, Deployment, Executor, ToolServer
from concilio.rules.versions import rules_of
from concilio.text.secrets import masked, masked_in_error
from concilio.text.strings import fix_surrogates
lazy from concilio.engine.evidence.library import Library
lazy from concilio.journal.citations import Evidence
lazy from concilio.prompts.evidence import Tool


@dataclass(frozen=True)
class Adapters:
    """The adapters that one run uses, by the names that its ceremony and cast give them."""

    deployments: Mapping[str, Deployment]
    checks: Mapping[str, Check]
    executors: Mapping[str, Executor]
    tools: Mapping[str, ToolServer] = field(default_factory=dict)
    keys: Sequence[str] = ()
    """Every configured key, to be masked in whatever comes back."""
    stream: bool = False
    """Someone is watching. Streaming costs CPU, so it is otherwise used only where needed."""
    budget: Budget | None = None
    """One that several runs share, in place of the run's own."""


class Run:
    def __init__(self, writer: JournalWriter, adapters: Adapters) -> None:
        self.writer, self.adapters = writer, adapters
        self.journal: Journal = writer.journal
        self.record: Record = writer.journal.record
        self.rules = rules_of(self.record)
        self.budget = adapters.budget or Budget(
            self.record.setup, self.record.usage.calls, spent_by(self.record)
        )
        self.tools: dict[str, list[Tool]] = {}
        """What their servers said of them, by the names that steps give under `tools`."""
        self.libraries: dict[tuple[str, ...], Library] = {}
        """By the ids of their sources, so that steps which see the same ones share an index."""

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.record)

    def add[Added: e.Event](self, event: Added) -> Added:
        self.writer.add(event)
        return event

    def storable(self, text: str) -> str:
        """Text from outside, with no key and no lone surrogate in it."""
        return masked(fix_surrogates(text), self.adapters.keys)

    def storable_error(self, text: str) -> str:
        return masked_in_error(fix_surrogates(text), self.adapters.keys)

    def ask_person(self, question: e.Asked) -> e.Answered:
        """The answer if it has been given; until then the run waits."""
        if answer := self.journal.find(e.Answered, question.key):
            return answer
        if not self.journal.find(e.Asked, question.key):
            self.add(question)
        raise Waiting(question.prompt)
