"""What happened to a run between its steps, and what people were asked and did."""

from datetime import datetime
from hashlib import sha256
from typing import Any

from pydantic import Field, computed_field

from concilio.journal.keys import Key
from concilio.journal.values import (
    Person,
    QuestionKind,
    RunStatus,
)
from concilio.values import CompactModel


class Decision(CompactModel):
    by: Person
    at: datetime
    approved: bool
    text: str
    choice: str | None
    attributed: bool = True
    """False if no trusted key recorded it, or what it approved may have been changed since.

    Then it opens nothing, and is asked again.
    """


class Question(CompactModel):
    """Something put to a person, and their decision once there is one."""

    key: Key
    kind: QuestionKind
    subject: str
    state: str
    visit: int
    prompt: str
    shown: str
    options: list[str]
    options_of: str | None
    asked: datetime
    repeats: Key | None = None
    """The key of the question that it asks again, after an adoption."""
    decision: Decision | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def digest(self) -> str:
        """Of what is shown, on this visit. An answer that carries another is refused."""
        return sha256(f"{self.key}\n{self.shown}".encode()).hexdigest()


class Move(CompactModel):
    """A transition that was taken."""

    index: int
    source: str
    target: str
    trigger: str | None
    at: datetime


class Stop(CompactModel):
    status: RunStatus
    reason: str | None
    by: Person | None
    at: datetime


class Resumption(CompactModel):
    by: Person | None
    """None where a server or a worker took the run up by itself."""
    at: datetime
    changed: dict[str, Any]
    """The new value of each field of `setup` that it changed, such as `budget`."""


class Adoption(CompactModel):
    """A person took the run over, although no trusted key wrote some of its events."""

    by: Person
    at: datetime
    since: int
    through: int
    """The numbers of the first and the last of those events."""
    nonce: str = Field(default="", exclude=True)
    position: tuple[str, int] = Field(default=("", 0), exclude=True)
    """The state that the run was in, and the visit to it."""
    questions: int = Field(default=0, exclude=True)
    """How many of the record's questions came before it."""


class Redaction(CompactModel):
    by: Person
    reason: str | None
    texts: int
    at: datetime
