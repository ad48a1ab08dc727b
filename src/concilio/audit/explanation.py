"""Why a run decided as it did, from its record alone. Every view of that is made from this."""

from collections.abc import Iterator
from datetime import datetime

from concilio.audit.history import ProposalHistory, standings
from concilio.ceremony.steps import DeliberateConfig
from concilio.errors import UsageError, suggest
from concilio.journal import phrases
from concilio.journal.confidence import above_chance
from concilio.journal.figures import judges_of, seconds_of
from concilio.journal.record import Brief, Execution, Objection, Question, Record, Step, Usage
from concilio.journal.summary import about
from concilio.journal.values import Citation, RunStatus
from concilio.text.strings import count
from concilio.values import CompactModel, Method, Outcome


class Note(CompactModel):
    text: str
    doubt: bool
    """It is a reason to trust the result less."""
    routine: bool = False
    """It is true of nearly every run, and so is not shown as a warning."""


class StepExplanation(CompactModel):
    """One visit to one step, explained."""

    key: str
    name: str
    task: str | None
    outcome: Outcome | None
    position: str | None
    firmness: str
    dissent: list[str]
    untaken: list[str]
    """The step's options that no seat took."""
    reason: str | None
    """Why it failed."""
    text: str | None
    winner: str | None
    """The author of the winning proposal."""
    decisive: bool
    """Its result is the run's decision."""
    citations: list[Citation]
    lookups: list[str]
    """What each seat searched for, read or asked of a tool, and what it got."""
    notes: list[Note]
    better_answers: list[str]
    """The baselines that the judge preferred to the result."""
    open_objections: list[Objection]
    reviewed: bool
    """The result was critiqued, and no review that was due is missing."""
    standings: list[ProposalHistory]
    briefs: list[Brief]
    executions: list[Execution]
    gaps: list[str]
    seconds: float | None
    usage: Usage


class Explanation(CompactModel):
    id: str
    ceremony: str
    about: str
    status: RunStatus
    reason: str | None
    started: datetime
    requested_by: str | None
    caveats: list[str]
    path: list[str]
    """The states that the run went through, in order."""
    steps: list[StepExplanation]
    questions: list[Question]
    acts: list[str]
    """Who resumed, adopted or cancelled the run, and when."""
    seconds: float | None
    usage: Usage
    models: list[str]

    @property
    def decision(self) -> StepExplanation | None:
        return next((account for account in self.steps if account.decisive), None)


def explain(record: Record, step: str | None = None) -> Explanation:
    """`step` narrows it to every visit to that step, or as `STEP/2` to one visit."""
    steps, questions = record.steps, record.questions
    if step is not None:
        steps = [visit for visit in steps if step in (visit.id, visit.key)]
        if not steps:
            ran = dict.fromkeys(visit.key if "/" in step else visit.id for visit in record.steps)
            fix = suggest(step, ran) if ran else "No step has started."
            raise UsageError(f"run {record.id[:8]} did not run a step `{step[:100]}`", fix)
        places = {(visit.state, visit.visit) for visit in steps}
        questions = [q for q in questions if (q.state, q.visit) in places]
    decisive = record.decisive
    again = [f"This run judges the proposals of run {record.rejudges} again."]
    return Explanation(
        id=record.id,
        ceremony=record.ceremony,
        about=about(record),
        status=record.status,
        reason=record.reason,
        started=record.started,
        requested_by=record.requested_by.name if record.requested_by else None,
        caveats=[*phrases.caveats(record), *(again if record.rejudges else ())],
        path=[record.definition.initial.id, *(move.target for move in record.transitions)],
        steps=[_account(record, visit, visit is decisive) for visit in steps],
        questions=questions,
        acts=[
            f"{a.at:%Y-%m-%d %H:%M} UTC: {a.by} {a.what}"
            for a in phrases.acts(record)
            if step is None
        ],
        seconds=seconds_of(record),
        usage=record.usage,
        models=record.models,
    )


def _account(record: Record, step: Step, decisive: bool) -> StepExplanation:
    return StepExplanation(
        key=step.key,
        name=phrases.step_name(step),
        task=step.task,
        outcome=step.outcome,
        position=step.position,
        firmness=phrases.firmness(step),
        dissent=phrases.dissent(step),
        untaken=untaken(record, step),
        reason=step.reason,
        text=step.text,
        winner=step.winning.author if step.winning else None,
        decisive=decisive,
        citations=step.citations,
        lookups=list(map(phrases.looked_up, step.lookups)),
        notes=sorted(_notes(record, step), key=lambda note: (note.routine, not note.doubt)),
        better_answers=[it.text for it in step.baselines if it.outcome == "worse"],
        open_objections=step.open_objections,
        reviewed=step.reviewed,
        standings=standings(step),
        briefs=step.briefs,
        executions=step.executions,
        gaps=[] if step.reason else phrases.gaps(step.gaps),  # A failure's reason has them.
        seconds=seconds_of(record, step),
        usage=step.usage,
    )


def untaken(record: Record, step: Step) -> list[str]:
    config = record.definition.step(step.id).config
    options = config.options if isinstance(config, DeliberateConfig) and step.agreement else ()
    held = [it for it in step.positions if it.seats or it is step.winning_position]
    drafts = (step.proposal(name).stance for it in held for name in it.drafts)
    taken = {it.text for it in held} | {stance.choice for stance in drafts if stance}
    return [it for it in options if it not in taken]


def _notes(record: Record, step: Step) -> Iterator[Note]:
    checked = step.ranking.robustness if step.ranking else None
    if checked and (said := phrases.robustness(step)):
        yield Note(text=said, doubt=not checked.holds)
    if not (step.chosen and step.chosen.override):
        for baseline, said in zip(step.baselines, phrases.baselines(step), strict=True):
            yield Note(text=said, doubt=baseline.outcome != "better")
    if step.judge_is_a_seat:
        text = "the judge's model also wrote a proposal, and may favour it"
        yield Note(text=text, doubt=True, routine=True)
    yield from (_calibration(record, judge, step.council.method) for judge in judges_of(step))
    for origin in step.winning.origins[-1:] if step.winning else ():
        if origin.kind == "restore":
            yield Note(
                text=f"an earlier version stands: {origin.reason}", doubt=False, routine=True
            )
    for skipped in step.winning.skipped if step.winning else ():
        yield Note(
            text=f"the winner{' in' if skipped.startswith('round') else ' was'} {skipped}",
            doubt=True,
        )
    if step.reopened:
        yield Note(text=f"the step was reopened {count(step.reopened, 'time')}", doubt=False)


def _calibration(record: Record, judge: str, method: Method | None) -> Note:
    for result in record.calibrations:
        if (result.judge, result.method) == (judge, method):
            text = (
                f"{judge} was right on {result.accuracy:.0%} ({result.low:.0%} to "
                f"{result.high:.0%}) of {count(result.pairs, 'pair')} in {result.exam}"
            )
            return Note(text=text, doubt=not above_chance(result.low))
    return Note(text=f"{judge} has no calibration result", doubt=True, routine=True)


def decided(question: Question) -> str:
    """What a person did with a question, such as "approved by ana"."""
    if (decision := question.decision) is None:
        return "not answered"
    words = ("answered", "declined") if question.kind == "seat" else ("approved", "rejected")
    roles = f" ({', '.join(decision.by.roles)})" if decision.by.roles else ""
    checked = "signed in" if decision.by.authenticated else "name not checked"
    checked = checked if decision.attributed else "but no trusted key vouches for it"
    return f"{words[not decision.approved]} by {decision.by.name}{roles}, {checked}"
