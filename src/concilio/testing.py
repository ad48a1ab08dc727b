"""Scripted models, for testing ceremonies and the programs around them without a server."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from concilio.journal.values import FailureKind
from concilio.ports import OnProgress, ProviderError, Reply
from concilio.prompts.prompt import Prompt
from concilio.prompts.stances import NO_CHOICE, POSITION_LABEL
from concilio.values import Tokens

Line = str | dict[str, Any] | Reply | Exception | Callable[[Prompt], Any]
"""A reply's text, its JSON, the whole `Reply`, an error to raise, or a function that gives one."""


class Scripted:
    """A model that says what it was told to for each phase, and keeps the prompts that it got.

    A list gives one line for each call of that phase, and its last line for any more. Unless told
    otherwise it raises no objections, groups and refutes nothing, confirms every fix, and keeps
    its text if there is nothing to answer. Any other phase that it has no line for is an error.
    """

    def __init__(
        self,
        draft: Line | list[Line] | None = None,
        *,
        name: str = "scripted",
        delay: float = 0,
        **phases: Line | list[Line],
    ) -> None:
        self.name, self.delay = name, delay
        self.prompts: list[Prompt] = []
        self._script = {
            "critique": objections(),
            "group": {"agree": "no"},
            "confirm": confirmation(),
            "merge": lambda prompt: dict.fromkeys(prompt.schema["required"], "none"),
            "refute": {"reason": "As scripted.", "verdict": "stands"},
            **({} if draft is None else {"draft": draft}),
            **phases,
        }

    async def ask(self, prompt: Prompt, heard: OnProgress | None = None) -> Reply:
        turn = sum(earlier.phase == prompt.phase for earlier in self.prompts)
        self.prompts.append(prompt)
        await asyncio.sleep(self.delay)
        lines = self._script.get(prompt.phase)
        if lines is None and prompt.phase == "revise" and not prompt.subject.objections:
            lines = revision(prompt.subject.text)
        if lines is None:
            raise LookupError(f"{self.name} has no line for the phase `{prompt.phase}`")
        line: Any = lines[min(turn, len(lines) - 1)] if isinstance(lines, list) else lines
        line = line(prompt) if callable(line) else line
        if isinstance(line, Exception):
            raise line
        if isinstance(line, Reply):
            return line
        text = line if isinstance(line, str) else json.dumps(line)
        words = Tokens(input=len(prompt.text.split()), output=len(text.split()), cached=0)
        return Reply(text, served_by=self.name, tokens=words)


def taking(position: str | None, text: str) -> str:
    """A line for `draft` that takes a position or an option. None: the task is no choice."""
    return f"{text}\n{POSITION_LABEL} {position or NO_CHOICE}"


def confirmation(
    *, met: bool = True, worse: bool = False, left: bool = False, agrees: bool = True
) -> Callable[[Prompt], dict[str, Any]]:
    """A line for `confirm`. `met` and `agrees` go for every objection and every other draft."""

    def line(prompt: Prompt) -> dict[str, Any]:
        case, word = prompt.subject, {True: "yes", False: "no"}
        return {
            "reason": "As scripted.",
            "as_good": word[not worse],
            "same_position": word[not left],
            "met": {f"o{n + 1}": word[met] for n in range(len(case.fixed))},
            "agrees": {f"d{n + 1}": word[agrees] for n in range(len(case.drafts))},
        }

    return line


def objections(*texts: str, severity: str = "major") -> dict[str, Any]:
    """A line for `critique`."""
    return {"objections": [{"text": text, "severity": severity} for text in texts]}


def findings(*found: tuple[str, str, str], severity: str = "major") -> dict[str, Any]:
    """A line for `find`, from each finding's source, quotation and text."""
    fields = (dict(zip(("source", "quote", "text"), it, strict=True)) for it in found)
    return {"findings": [it | {"severity": severity} for it in fields]}


def revision(text: str, *answers: str, position: str | None = None) -> dict[str, Any]:
    """A line for `revise`: the new text, and `fixed`, `rebutted` or `accepted` for each one."""
    numbered = {f"o{n}": {"answer": answer, "note": ""} for n, answer in enumerate(answers, 1)}
    return {"responses": numbered, "rewritten": text} | ({"position": position} if position else {})


def failure(kind: FailureKind, cause: str = "scripted failure") -> ProviderError:
    """A line for a call that gives no reply. Retries of it do not wait."""
    return ProviderError(kind, cause, wait=0)


def always(side: str) -> Scripted:
    """A judge that names the same side, "A" or "B", whatever stands there."""
    return Scripted(name=f"always-{side}", compare={"winner": side, "reason": "It stood there."})


def prefers(*favourites: str) -> Scripted:
    """A judge that ranks texts by the first of these words that each holds, best first."""

    def rank(text: str) -> int:
        return next((n for n, word in enumerate(favourites) if word in text), len(favourites))

    def compare(prompt: Prompt) -> dict[str, str]:
        a, b = rank(prompt.subject.a), rank(prompt.subject.b)
        return {"winner": "A" if a <= b else "B", "reason": "It ranks higher in the script."}

    def rate(prompt: Prompt) -> dict[str, Any]:
        return {"score": max(1, 9 - 3 * rank(prompt.subject)), "reason": "Its rank in the script."}

    return Scripted(name="prefers", compare=compare, rate=rate)
