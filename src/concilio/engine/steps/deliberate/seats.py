"""What a seat does: draft, object to another's proposal, write a case, and repair its own."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from concilio.ceremony.council import Seat
from concilio.engine.steps.deliberate.person import proposal_of, stand_in
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.record import Objection, Proposal, fault_in
from concilio.journal.values import Raised, Stance
from concilio.prompts.deliberation import Revision
from concilio.prompts.prompt import Prompt
from concilio.prompts.refusals import raise_if_refusal
from concilio.prompts.replies import ReplyText, read_objections, read_revision
from concilio.prompts.stances import split_position, stance_of
from concilio.text.json_values import Unreadable, read_json
from concilio.text.strings import same_words, stems

MOST_RIVALS = 5


async def draft(visit: Deliberation, seat: Seat) -> bool:
    key = visit.key("draft", seat.id)
    if visit.step.grouping:  # A seat that comes back after the cases were written is too late.
        return bool(visit.find(e.Proposed, key))
    return await _write(visit, seat, key, visit.prompts.draft(seat.persona), None)


async def repair(visit: Deliberation, proposal: Proposal, key: Key, reasons: Sequence[str]) -> bool:
    seat = visit.step.seat_of(proposal.id)
    prompt = visit.prompts.repair(seat.persona, proposal.text, reasons)
    return await _write(visit, seat, key, prompt, proposal.stance, reasons)


def _as_proposed(visit: Deliberation, text: str, model: str | None) -> str:
    """A contract's JSON is laid out anew, so that whatever acts on it gets bare, valid JSON."""
    if model:
        raise_if_refusal(text)
    if visit.config.output_contract:
        with suppress(Unreadable):  # Validation says what is wrong with it.
            return json.dumps(read_json(text), ensure_ascii=False, indent=2)
    return text


async def _write(
    visit: Deliberation,
    seat: Seat,
    key: Key,
    prompt: Prompt,
    before: Stance | None,
    failed: Sequence[str] = (),
) -> bool:
    contract, form = visit.config.output_contract, visit.form

    def read(reply: ReplyText, model: str | None) -> e.Proposed:
        text, stated = split_position(reply.text, form, bool(contract))
        text = _as_proposed(visit, text, model)
        stance = stance_of(text, stated, form)
        if before and not (form.by_value or stated or (stance and stance.value)):
            stance = before  # A repair is not asked for its line again.
        cited = visit.citations_in(text)
        return e.Proposed(
            key=key, proposal=seat.id, text=text, model=model, stance=stance, citations=cited
        )

    if seat.model:
        return bool(
            await visit.recall_or_call(e.Proposed, key, seat.name, seat.model, prompt, read)
        )
    if visit.find(e.Proposed, key):
        return True
    if not (answer := proposal_of(visit, seat, key, failed)):
        return False
    proposed = read(ReplyText(answer.text), None)
    return bool(visit.run.add(proposed.model_copy(update={"by": stand_in(seat, answer.by)})))


async def critique(visit: Deliberation, proposal: Proposal, number: int) -> e.Objected | None:
    """The review of a proposal in this round, by the first other seat that gives one."""
    for seat in visit.step.council.seats:
        if review := visit.find(e.Objected, visit.key("critique", number, proposal.id, seat.id)):
            return review
    if visit.find(e.Skipped, visit.key("round", number, proposal.id)):
        return None
    for critic in visit.others(visit.step.seat_of(proposal.id), number):
        if review := await _critique_by(visit, critic, proposal, number):
            return review
    return None


async def _critique_by(
    visit: Deliberation, critic: Seat, proposal: Proposal, number: int
) -> e.Objected | None:
    key = visit.key("critique", number, proposal.id, critic.id)
    standing = [objection.text for objection in proposal.unfixed]
    prompt = visit.prompts.critique(critic.persona, as_shown(visit, proposal), standing)

    def read(reply: ReplyText, model: str) -> e.Objected:
        return e.Objected(
            key=key,
            proposal=proposal.id,
            round=number,
            critic=critic.id,
            model=model,
            objections=read_objections(reply),
        )

    assert critic.model
    return await visit.recall_or_call(e.Objected, key, critic.name, critic.model, prompt, read)


def as_shown(visit: Deliberation, proposal: Proposal) -> str:
    """Its text as critics and judges get it: with its option, and its false citations named."""
    option = proposal.position if visit.config.options else None
    named = not option or re.search(rf"(?i)(?<!\w){re.escape(option)}(?!\w)", proposal.text)
    notes = [f"Looked up: {fault_in(it)}" for it in proposal.citations if not it.found]
    return "\n\n".join([proposal.text, *([] if named else [f"Option taken: {option}"]), *notes])


def _is_stray(line: str, texts: Sequence[str]) -> bool:
    """Most of its words are in none of the texts, as when a model writes "fixed" for a position.

    A line with a figure in it, or in a script that may have no spaces, is taken at its word.
    """
    words = {word for word in stems(line) if len(word) > 2}
    unknown = words - stems(" ".join([*texts, "yes not none neither both"]))
    return line.isascii() and not re.search(r"\d", line) and len(unknown) > len(words) / 2


async def revise(
    visit: Deliberation, key: Key, drafts: Sequence[Proposal], objections: Sequence[Objection]
) -> e.Proposed | None:
    """A new version of the first of these drafts, from all of them and their objections."""
    own, *others = drafts
    author, before, step = visit.step.seat_of(own.id), own.text, visit.step
    choice, held = step.grouping == "positions", step.position_of(own.id)
    raised_to = {
        it.id: n for n, draft in reversed(list(enumerate(drafts))) for it in draft.objections
    }
    revision = Revision(
        before,
        [Raised(severity=objection.severity, text=objection.text) for objection in objections],
        [other.text for other in others],
        [it.text for it in step.groups if choice and held and it.text != held.text][:MOST_RIVALS],
        [raised_to.get(objection.id) for objection in objections],
    )

    def read(reply: ReplyText, model: str) -> e.Proposed:
        text, stated, reactions = read_revision(reply, len(objections), before)
        text = _as_proposed(visit, text, model)
        kept = own.position if visit.form.line or visit.form.options else None
        if visit.form.line and stated and _is_stray(stated, [text, kept or "", *revision.rivals]):
            stated = None
        stance = stance_of(text, (stated if choice else None) or kept, visit.form)
        unmoved = same_words(text, before) or (stance and stance.no_choice)
        return e.Proposed(
            key=key,
            proposal=own.id,
            text=text,
            model=model,
            reactions=reactions,
            stance=own.stance if unmoved else stance,
            answers=tuple(objection.id for objection in objections) if visit.grouped else None,
            draws_on=tuple(other.id for other in others) or None,
            citations=visit.citations_in(text),
        )

    assert author.model
    prompt = visit.prompts.revise(author.persona, revision, choice=choice)
    return await visit.recall_or_call(e.Proposed, key, author.name, author.model, prompt, read)
