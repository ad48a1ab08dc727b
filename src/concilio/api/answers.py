"""Taking people's answers to what a run waits for."""

from collections.abc import Collection
from contextlib import suppress
from typing import Unpack

from concilio.api.driver import Driver
from concilio.api.intake import AnswerOptions
from concilio.api.screening import Screen
from concilio.engine import people
from concilio.errors import Conflict
from concilio.journal.journal import Journal
from concilio.journal.record import Record
from concilio.journal.values import Person, QuestionKind

APPROVABLE: tuple[QuestionKind, ...] = ("approval", "tie", "execution", "confirmation")
SEAT: tuple[QuestionKind, ...] = ("seat",)


class AnswerTaker(Driver):
    """The part of `Engine` that records an answer and then carries the run on."""

    async def approve(
        self, run: str, reason: str, *, choose: str | None = None, **how: Unpack[AnswerOptions]
    ) -> Record:
        """Open a gate, settle a tie or confirm an execution, and carry the run on.

        `choose` names another proposal than the judge's, by its id or its author.
        """
        return await self._decide(run, APPROVABLE, True, reason, choose, **how)

    async def reject(self, run: str, reason: str, **how: Unpack[AnswerOptions]) -> Record:
        """Refuse what the run waits for. For a person's seat, that is to make no proposal."""
        return await self._decide(run, APPROVABLE + SEAT, False, reason, None, **how)

    async def answer(self, run: str, text: str, **how: Unpack[AnswerOptions]) -> Record:
        """Give the proposal of a person's seat, and carry the run on."""
        return await self._decide(run, SEAT, True, text, None, **how)

    async def _decide(
        self,
        run: str,
        kinds: Collection[QuestionKind],
        approved: bool,
        text: str,
        choice: str | None,
        *,
        by: str | Person | None = None,
        subject: str | None = None,
        shown: str | None = None,
        queue: bool = False,
    ) -> Record:
        who, screen = self.settings.person(by), Screen(self.settings.keys)
        text = screen(text, "the answer")

        def decide(journal: Journal, _attended: bool) -> None:
            question = people.question_meant(journal.record, kinds, subject, shown)
            answer = people.answered(journal.record, question, who, approved, text, choice)
            journal.add(answer.model_copy(update={"masked": bool(screen.masked) or None}))
            if journal.record.status == "waiting":  # Other answers are due, so seal it again.
                journal.seal(self.signer)

        record = await self.amend(run, decide, queue=queue)
        if record.status == "running" and not queue:
            with suppress(Conflict):  # A server on the same store was quicker.
                return await self.take_up(record.id)
        return record
