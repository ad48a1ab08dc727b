"""Whether sources fit a model's context, and how that is shared out when they do not."""

import re
from dataclasses import dataclass

LARGEST_CONTEXT = 1_000_000
"""Tokens. More than this is not even tried on a model whose context is unknown."""
ASSUMED_CONTEXT = 32_000
"""For such a model, once the sources prove too long and its server names no limit."""
LEAST_CONTEXT = 2048
CHARACTERS = 3
"""To a token. Code and figures take more tokens than prose does."""
LOOK_UP_TURNS = 3
MOST_PARTS = 200
"""Of all that one step splits between its briefs."""
_STATED = re.compile(
    r"(?:context (?:length|size|window)(?: is| of)?|limit(?: of)?|allowed|read only)"
    r":? \(?([\d,]{4,})|(\d{4,}) maximum",
    re.IGNORECASE,
)


def fits(tokens: int, context: int | None) -> bool:
    """Whether that much shared text leaves room for drafts, objections and a reply."""
    if context is None:
        return tokens <= LARGEST_CONTEXT
    return tokens * 1.15 + min(context * 0.3, 16_000) <= context


def context_in(refusal: str) -> int | None:
    """The limit that a server names when it refuses a prompt."""
    found = _STATED.search(refusal)
    return int((found[1] or found[2]).replace(",", "") or 0) if found else None


@dataclass(frozen=True)
class Window:
    """Characters for each kind of text. They have limits, since every call pays for them."""

    context: int
    taken: int = 0
    """Tokens of inputs and earlier results."""

    def _share(self, part: float, most: int) -> int:
        return min(int(max(self.context - self.taken, self.context / 4) * CHARACTERS * part), most)

    @property
    def outline(self) -> int:
        return self._share(0.07, 8000)

    @property
    def opening(self) -> int:
        """The passages that every call of the step begins with."""
        return self._share(0.38, 40_000)

    @property
    def extra(self) -> int:
        """What one call looked up, and the passages that its drafts cite."""
        return self._share(0.2, 40_000)

    @property
    def part(self) -> int:
        """What one worker reads."""
        return self._share(0.65, 200_000)

    @property
    def examined(self) -> int:
        """What a seat searches for faults in one call. It would skim more, even if more fitted."""
        return self._share(0.5, 60_000)
