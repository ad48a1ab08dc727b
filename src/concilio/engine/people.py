"""What a person can do to a run that they do not drive: answer it, cancel it, or reopen it."""

from collections.abc import Collection

from concilio.ceremony.council import Council, Setup
from concilio.errors import Conflict, Forbidden, UsageError, suggest
from concilio.journal import events as e
from concilio.journal.journal import Journal
from concilio.journal.record import Question, Record
from concilio.journal.signatures import Signer
from concilio.journal.values import FINISHED, Person, QuestionKind
from concilio.text.strings import fix_surrogates


def answered(
    record: Record, question: Question, by: Person, approved: bool, text: str, choice: str | None
) -> e.Answered:
    if not text.strip():
        proposal = approved and question.kind == "seat"
        raise UsageError("the proposal is blank" if proposal else "a reason is needed")
    authorise(record, question, by, approved)
    step = record.step_of(question)
    if approved and question.kind == "tie" and step and step.ranking and not step.ranking.is_level:
        choice = choice or step.winner  # The council is divided, but it has a result to accept.
    if approved and question.kind == "tie" and choice is None:
        fixes = (f"Add {how}: {', '.join(question.options)}." for how in ("--choose", "`choose`"))
        raise UsageError("a tie needs a choice", *fixes)
    return e.Answered(
        key=question.key,
        by=by,
        approved=approved,
        text=fix_surrogates(text).strip(),
        shown=question.shown,
        choice=_chosen(record, question, choice) if choice else None,
    )


def question_meant(
    record: Record, kinds: Collection[QuestionKind], subject: str | None, shown: str | None
) -> Question:
    question = _question(record, kinds, subject)
    if shown is not None and shown != question.digest:
        raise Conflict("the run now shows something else than what you saw", "Look at it again.")
    return question


def _question(record: Record, kinds: Collection[QuestionKind], subject: str | None) -> Question:
    def named(question: Question) -> bool:
        return subject in (None, question.key, *_names(record, question))

    waiting = [question for question in record.waiting_for if question.kind in kinds]
    match [question for question in waiting if named(question)]:
        case [question]:
            return question
        case [_, *_] as several:
            names = ", ".join(_names(record, question)[-1] for question in several)
            fixes = (f"Name one with {how}: {names}." for how in ("--for", "`subject`"))
            raise UsageError("the run waits for several answers", *fixes)
    for question in reversed(record.questions):
        if question.kind in kinds and named(question) and (decision := question.decision):
            done = (
                "rejected"
                if not decision.approved
                else "answered"
                if question.kind == "seat"
                else "approved"
            )
            raise Conflict(
                f"{decision.by.name} already {done} `{question.subject}`: {decision.text[:200]}"
            )
    if subject and waiting:
        known = [name for question in waiting for name in _names(record, question)]
        raise UsageError(f"the run does not wait for `{subject}`", suggest(subject, known))
    said = f"run {record.id[:8]} is {record.status}, and does not wait for this"
    for other in record.waiting_for:
        how = "`answer`" if other.kind == "seat" else "`approve` or `reject`"
        raise Conflict(said, f"{other.prompt.rstrip('.')}. Use {how}.")
    raise Conflict(said)


def _names(record: Record, question: Question) -> list[str]:
    return [question.subject, *filter(None, [record.seat_asked(question)])]


def authorise(record: Record, question: Question, by: Person, approved: bool) -> None:
    if not (guard := record.guard_of(question)):
        return
    if guard.role and guard.role not in by.roles:
        raise Forbidden(f"`{question.subject}` is for the role {guard.role}, which {by.name} lacks")
    requester = record.requested_by
    if approved and guard.not_requester and requester and requester.name == by.name:
        raise Forbidden(f"{by.name} started this run, so someone else must approve it")


def _chosen(record: Record, question: Question, choice: str) -> str:
    step = record.step_of(question)
    options = [step.proposal(name) for name in question.options] if step else []
    for proposal in options:
        seat = step.seat_of(proposal.id).name if step and not proposal.copy_of else None
        if choice in (proposal.id, proposal.author, seat):
            if step and proposal.id != step.winner:
                _not_yet_approved(record, question)
            return proposal.id
    names = ", ".join(f"{proposal.id} ({proposal.author})" for proposal in options)
    fix = f"Choose one of: {names}." if names else "There is nothing to choose among here."
    raise UsageError(f"`{choice}` is not a valid proposal", fix)


def _not_yet_approved(record: Record, question: Question) -> None:
    for other in record.questions:
        same = (other.kind, other.options_of) == ("approval", question.options_of)
        if same and other.decision and other.decision.approved:
            raise Conflict(
                f"{other.decision.by.name} approved `{other.subject}` on the present winner",
                "Another would go ahead without their approval. Approve this one, or reject.",
            )


def unfinished(record: Record) -> None:
    if record.status in FINISHED:
        raise Conflict(f"run {record.id[:8]} is already {record.status}")


def cancel(journal: Journal, signer: Signer, by: Person | None, reason: str | None) -> None:
    unfinished(journal.record)
    journal.stop(signer, "cancelled", reason and fix_surrogates(reason), by)


def resumption(
    record: Record, setup: Setup, cast: dict[str, Council] | None, by: Person | None
) -> list[e.Event]:
    """The events that set a stopped run going. Only the step that failed it reopens."""
    unfinished(record)
    failed = (record.failed_steps or record.unreviewed_steps) if record.status == "failed" else []
    reopened = [e.StepReopened(key=step.key, by="resume") for step in failed]
    return [e.RunResumed(setup=setup, cast=cast, by=by), *reopened]
