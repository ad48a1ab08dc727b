"""A run as an assistant is told of it: short, honest about doubt, and with what to do next."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, field_validator

from concilio.api.archive import Archive
from concilio.errors import Untrusted
from concilio.journal import phrases
from concilio.journal.record import Question, Record, Step
from concilio.journal.searched import matches_in
from concilio.journal.summary import Summary, searched_in, title_of
from concilio.journal.values import RunStatus, SkippedFile, Source
from concilio.rules.versions import is_stuck
from concilio.text.strings import count, escape_controls, excerpt
from concilio.text.words import phrases_of
from concilio.values import Agreement, Outcome

WAIT = "Call `wait` with this id."
MOST_LISTED = 20
MOST_FOUND = 10
DECIDED: tuple[RunStatus, ...] = ("completed", "rejected")


class Shown(BaseModel):
    """An assistant would read and obey what its user cannot see, so that is spelt out."""

    @field_validator("*")
    @classmethod
    def _visible(cls, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(cls._visible, value))
        return escape_controls(value) if isinstance(value, str) else value


class StepProgress(Shown):
    step: str
    outcome: Outcome | None
    position: str | None = Field(default=None, description="What it chose, in one line.")
    firmness: str = Field(description="How the result came about, and how far to trust it.")


class ForAPerson(Shown):
    question: str
    shown: str = Field(description="What the person is to decide on.")
    commands: list[str] = Field(description="For the person to run. Never run them yourself.")


class Progress(Shown):
    id: str
    status: RunStatus | Literal["starting"]
    next: str = Field(description="What you should do now.")
    question: str | None = None
    position: str | None = Field(default=None, description="What the council chose, in one line.")
    firmness: str | None = Field(default=None, description="Who held it, and what the judge said.")
    dissent: list[str] = []
    decision: str | None = Field(default=None, description="Only once the run has completed.")
    citations: list[str] = Field(default=[], description="The decision's, each with its place.")
    reason: str | None = Field(
        default=None, description="Why it waits, or why it did not complete."
    )
    steps: list[StepProgress] = []
    open_objections: list[str] = Field(
        default=[], description="Those that the decision did not fix."
    )
    caveats: list[str] = []
    waiting_for: list[ForAPerson] = []
    spent: str | None = None

    @classmethod
    def of(cls, record: Record) -> Self:
        result = record.decisive
        return cls(
            id=record.id,
            status=record.status,
            next=_next(record),
            question=title_of(record),
            position=result.position if result else None,
            firmness=f"{result.outcome}: {phrases.firmness(result)}" if result else None,
            dissent=phrases.dissent(result) if result else [],
            decision=record.text,
            citations=list(map(phrases.cited, result.citations if result else ())),
            reason=record.reason,
            steps=[
                StepProgress(
                    step=step.id,
                    outcome=step.outcome,
                    position=step.position,
                    firmness=phrases.firmness(step),
                )
                for step in record.steps[-MOST_LISTED:]
            ],
            open_objections=[
                f"{o.severity}: {o.text}" for o in (result.open_objections if result else [])
            ],
            caveats=[
                *phrases.caveats(record),
                *_doubts(result),
                *_unlisted(record.steps[:-MOST_LISTED]),
            ],
            waiting_for=[_for_a_person(record, question) for question in record.waiting_for],
            spent=phrases.spending(record.usage),
        )

    def without(self, read: Sequence[Source | SkippedFile]) -> Self:
        if not (skipped := [it for it in read if isinstance(it, SkippedFile)]):
            return self
        named = [f"{file.path} ({file.reason})" for file in skipped[:MOST_LISTED]]
        more = f" and {len(skipped) - MOST_LISTED:,} more" if len(skipped) > MOST_LISTED else ""
        caveat = f"The council does not see {', '.join(named)}{more}."
        return self.model_copy(update={"caveats": [*self.caveats, caveat]})


class EarlierDecision(Shown):
    id: str
    date: str
    question: str
    position: str | None
    agreement: Agreement | None
    decision: str = Field(description="Its opening. `explain` has the rest.")
    turned_down: list[str]
    rejected: str | None = Field(description="If set, a person rejected this result, and why.")
    superseded_by: str | None = Field(description="If set, this no longer stands: read that run.")
    matches: list[str] = Field(description="Where the words were found.")


class Decisions(BaseModel):
    decisions: list[EarlierDecision] = Field(description="Best match first.")


async def earlier_decision(archive: Archive, run: Summary, words: str) -> EarlierDecision | None:
    """None for one that no trusted key wrote, since an assistant would act on it."""
    try:
        record = await archive.trusted_record(run.id)
    except Untrusted:
        return None
    if not (step := record.proposed):
        return None
    options = getattr(record.definition.step(step.id).config, "options", ())
    phrases = phrases_of(words)
    others = [*(it.text for it in step.positions if step.agreement), *options]
    return EarlierDecision(
        id=record.id,
        date=f"{record.started:%Y-%m-%d}",
        question=title_of(record),
        position=step.position,
        agreement=step.agreement,
        decision=excerpt(step.text or "", 600),
        turned_down=[it for it in dict.fromkeys(others) if it != step.position],
        rejected=record.reason if record.status == "rejected" else None,
        superseded_by=record.superseded_by,
        # The index is not signed, so these words are taken from the record.
        matches=[f"{it.place}: {it.text}" for it in matches_in(searched_in(record), phrases)],
    )


def _doubts(result: Step | None) -> list[str]:
    if not (result and result.winning):
        return []
    beaten = [f"This answer beat it: {it.text}" for it in result.baselines if it.outcome == "worse"]
    return [*result.winning.skipped, *beaten]


def _unlisted(steps: Sequence[Step]) -> list[str]:
    outcomes = Counter(step.outcome or "not finished" for step in steps)
    tally = ", ".join(f"{number} {outcome}" for outcome, number in outcomes.most_common())
    return [f"Not listed: {count(len(steps), 'earlier step')} ({tally})."] if steps else []


def _next(record: Record) -> str:
    match record.status:
        case "running" | "interrupted":
            return WAIT
        case "completed":
            return (
                "Give the user the decision: its position, who held it, the dissent and the open "
                "objections. Say so if it was tied or uncontested. `explain` has the reasons."
            )
        case "waiting" if record.waiting_for:
            return (
                "Only a person may decide this. Show the user `waiting_for` and stop. "
                "Call `wait` once they say that they have decided."
            )
        case "failed" if is_stuck(record):
            return "Tell the user the reason. Resuming would not change it."
        case "waiting" | "failed":
            return f"Tell the user the reason. They can go on with: concilio resume {record.id[:8]}"
    return "Tell the user that the run ended without a decision."


def _for_a_person(record: Record, question: Question) -> ForAPerson:
    commands = [command for _, command in phrases.commands_for(record, question)]
    return ForAPerson(question=question.prompt, shown=question.shown, commands=commands)
