"""A run between its checks and its store."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from concilio.api.intake import UserObjects
from concilio.ceremony.model import Ceremony
from concilio.journal import events as e
from concilio.journal.journal import Journal


@dataclass(frozen=True)
class Prepared:
    """A run that passed every check and has yet to be stored."""

    start: e.RunStarted
    ceremony: Ceremony
    objects: UserObjects
    given: Sequence[e.Event] = ()
    """Facts that it starts with, such as proposals that are only to be judged."""

    def journal(self) -> Journal:
        """A new journal that starts now, so that loading a model is not counted as run time."""
        now = {"at": e.now()}
        journal = Journal.begin(self.start.model_copy(update=now))
        for event in self.given:
            journal.add(event.model_copy(update=now))
        return journal

    def with_start(self, **fields: Any) -> Prepared:
        """With another `id`, a `traceparent` and so on."""
        return replace(self, start=self.start.model_copy(update=fields))
