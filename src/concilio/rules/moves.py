"""What the rules may decide once a state's steps are over."""

from dataclasses import dataclass
from typing import Literal

from concilio.ceremony.model import Transition
from concilio.journal.record import Step


@dataclass(frozen=True)
class Take:
    index: int
    transition: Transition


@dataclass(frozen=True)
class Ask:
    guard: str
    transition: Transition


@dataclass(frozen=True)
class Settle:
    """A guard reads the result of a divided council, which a person must first settle."""

    step: Step
    why: str


@dataclass(frozen=True)
class Unknown:
    """A guard reads something that could not be found out."""

    reason: str


@dataclass(frozen=True)
class Halt:
    status: Literal["failed", "rejected"]
    reason: str


Move = Take | Ask | Settle | Halt
