"""A journal as a store takes and gives it."""

from collections.abc import Sequence
from dataclasses import dataclass

from concilio.journal.summary import Index, Link
from concilio.journal.texts import SaltedText


@dataclass(frozen=True)
class Stored:
    """A run's journal, as the store holds it."""

    id: str
    bodies: list[bytes]
    texts: list[SaltedText]
    attended: bool
    """A live process drives it, or it is queued for one."""
    later: Sequence[Link] = ()
    """The runs that build on it, oldest first."""


@dataclass(frozen=True)
class Batch:
    """Events to commit together, with the texts that they bring."""

    first: int
    """The number of the first event, which must follow the last one stored."""
    bodies: list[bytes]
    texts: list[SaltedText]
    index: Index | None = None
    erased: Sequence[str] = ()
    """The hashes of texts to destroy."""
    last: bool = False
    """The driver lets go of the run with this batch."""
