"""What the rules may decide once a state's steps are over."""

from dataclasses import dataclass
from typing import Literal

from concilio.ceremony.model import Transition


@dataclass(frozen=True)
class Take:
    index: int
    transition: Transition


@dataclass(frozen=True)
class Ask:
    guard: str
    transition: Transition


@dataclass(frozen=True)
class Halt:
    status: Literal["failed", "rejected"]
    reason: str
