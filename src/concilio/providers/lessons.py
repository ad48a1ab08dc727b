"""What a server's refusals teach: the fields that it does not take, and its largest cap."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from concilio.ceremony.window import context_in
from concilio.prompts.prompt import Prompt
from concilio.providers.faults import Rejected
from concilio.text.strings import min_token_count

LEAST_ROOM = 256
MOST_CEILINGS = 10_000
_CAP = re.compile(
    r"max.?(completion|output|new)?.?tokens|in the completion|output tokens|maximum tokens", re.I
)
_TOO_MUCH = re.compile(r"too large|at most|maximum|exceed|less than|supported range", re.I)
_OVER_THE_LIMIT = re.compile(r"Limit:? (\d+), Requested:? (\d+)")
"""Groq and OpenAI count the cap in their limit of tokens a minute."""
_AFFORDABLE = re.compile(r"can only afford (\d+)")
_UNKNOWN = re.compile(
    r"unsupported|n(?:o|')t (?:currently )?(?:support|permit|allow|avail|implement|compatible)"
    r"|unknown|unrecogni[sz]ed|unexpected|extra.(?:inputs|forbidden)|must be verified|unavailable",
    re.I,
)
_INVALID = re.compile(r"invalid|fail|cannot|unable|must|required|too (?:complex|many|large)", re.I)


class Lessons:
    def __init__(self) -> None:
        self.refused: set[str] = set()
        self._ceilings: dict[int | None, int] = {}
        """The most room for a reply: after a prompt of this size, or under None after any."""

    def capped(self, prompt: Prompt) -> Prompt:
        sizes = (None, _size(prompt)) if self._ceilings else ()
        if ceilings := [self._ceilings[size] for size in sizes if size in self._ceilings]:
            return replace(prompt, max_tokens=min(prompt.max_tokens or LEAST_ROOM, *ceilings))
        return prompt

    def lower_cap(self, error: Rejected, prompt: Prompt) -> bool:
        """Whether the error asks for a lower cap, and there is one to try."""
        said, cap = error.said, prompt.max_tokens or 0
        for_any_prompt = False
        if (over := _OVER_THE_LIMIT.search(said)) and int(over[2]) > int(over[1]):
            room = cap - (int(over[2]) - int(over[1])) - LEAST_ROOM
        elif affordable := _AFFORDABLE.search(said):
            room = min(int(affordable[1]), cap) // 2
        elif not (
            error.failure.status in (400, 422) and _CAP.search(said) and _TOO_MUCH.search(said)
        ):
            return False
        elif "context" in said:
            too_long = min_token_count(prompt.text) > (context_in(said) or math.inf)
            room = 0 if too_long else cap // 2
        else:
            # Gemini names the first number that it refuses.
            stated = (
                int(n) - ("exclusive" in said) for n in re.findall(r"(?<![\w-])\d{3,7}\b", said)
            )
            room, for_any_prompt = (
                max((n for n in stated if 1024 <= n < cap), default=cap // 2),
                True,
            )
        if room >= LEAST_ROOM:
            if len(self._ceilings) > MOST_CEILINGS:
                self._ceilings.clear()
            self._ceilings[None if for_any_prompt else _size(prompt)] = room
        return room >= LEAST_ROOM


def _size(prompt: Prompt) -> int:
    return sum(map(len, prompt.parts))


def field_refused(
    error: Rejected, fields: Mapping[str, str], also_if_invalid: Collection[str] = ()
) -> str | None:
    """The one of these fields that the error turns down. Each has a pattern that names it.

    An error may echo the whole request, so a field's name anywhere in it proves nothing.
    """
    if error.failure.status not in (400, 403, 422):
        return None
    said = re.sub(r"""['"]input['"]: ?[{\[].*""", "", error.said, flags=re.DOTALL)
    param = error.error.get("param")
    named = param if isinstance(param, str) and param and "[" not in param else said
    places = {name: it.start() for name, sign in fields.items() if (it := re.search(sign, named))}
    first = min(places, key=places.__getitem__, default=None)
    complaint = f"{said} {error.error.get('code')}"
    invalid = first in also_if_invalid and _INVALID.search(complaint)
    return first if invalid or _UNKNOWN.search(complaint) else None
