"""What a seat does: draft, object to another's proposal, revise its own, and repair it."""

import json
from collections.abc import Sequence
from contextlib import suppress

from concilio.ceremony.council import Seat
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.prompts.prompt import Prompt
from concilio.prompts.replies import ReplyText, read_objections, read_revision
from concilio.text.json_values import Unreadable, read_document

CRITICS_TRIED = 3


async def draft(visit: Deliberation, seat: Seat) -> bool:
    return await _write(visit, seat, visit.key("draft", seat.id), visit.prompts.draft(seat.persona))


async def repair(visit: Deliberation, seat: Seat, key: Key, reasons: Sequence[str]) -> bool:
    text = visit.step.proposal(seat.id).text
    return await _write(visit, seat, key, visit.prompts.repair(seat.persona, text, reasons))


async def _write(visit: Deliberation, seat: Seat, key: Key, prompt: Prompt) -> bool:
    def read(reply: ReplyText, model: str | None) -> e.Proposed:
        text = reply.text
        if visit.config.output_contract:
            with suppress(Unreadable):  # Validation says what is wrong with it.
                text = json.dumps(read_document(text), ensure_ascii=False, indent=2)
        return e.Proposed(key=key, proposal=seat.id, text=text, model=model)

    if seat.model:
        return bool(
            await visit.recall_or_call(e.Proposed, key, seat.name, seat.model, prompt, read)
        )
    if visit.find(e.Proposed, key):
        return True
    ask = f"{seat.name} is to write a proposal for `{visit.step.id}`"
    for turn in range(visit.step.reopened + 1):  # One who declined is asked again on resuming.
        answer = visit.run.ask_person(
            e.Asked(
                key=Key.of(key, turn) if turn else key,
                kind="seat",
                subject=seat.id,
                prompt=ask,
                shown=prompt.text,
            )
        )
        if answer.approved:
            return bool(visit.run.add(read(ReplyText(answer.text), None)))
    return False


def _debates(visit: Deliberation, seat: Seat) -> bool:
    return seat.model is not None and not visit.run.adapters.deployments[seat.model].drafts_only


def _critics(visit: Deliberation, author: Seat, number: int) -> list[Seat]:
    """The round's critic, then those who stand in for it. The pairing rotates by round."""
    seats = visit.step.council.seats
    place = seats.index(author)
    others = [seat for seat in seats[place + 1 :] + seats[:place] if _debates(visit, seat)]
    turn = (number - 1) % len(others) if others else 0
    return (others[turn:] + others[:turn])[:CRITICS_TRIED]


async def critique(visit: Deliberation, author: Seat, number: int) -> e.Objected | None:
    for seat in visit.step.council.seats:
        if review := visit.find(e.Objected, visit.key("critique", number, author.id, seat.id)):
            return review
    if visit.find(e.Skipped, visit.key("round", number, author.id)):
        return None
    for critic in _critics(visit, author, number):
        if review := await _critique_by(visit, critic, author, number):
            return review
    return None


async def _critique_by(
    visit: Deliberation, critic: Seat, author: Seat, number: int
) -> e.Objected | None:
    key = visit.key("critique", number, author.id, critic.id)
    proposal = visit.step.proposal(author.id)
    standing = [objection.text for objection in proposal.unfixed]
    prompt = visit.prompts.critique(critic.persona, proposal.text, standing)

    def read(reply: ReplyText, model: str) -> e.Objected:
        return e.Objected(
            key=key,
            proposal=author.id,
            round=number,
            critic=critic.id,
            model=model,
            objections=read_objections(reply),
        )

    assert critic.model
    return await visit.recall_or_call(e.Objected, key, critic.name, critic.model, prompt, read)


def _no_call(visit: Deliberation, author: Seat, review: e.Objected) -> str | None:
    """Why these objections get no revision call, if they get none."""
    if not _debates(visit, author):
        return "its author does not revise"
    if visit.run.record.setup.fast and all(o.severity == "minor" for o in review.objections):
        return "the fast protocol leaves minor objections"
    return None


async def revise(
    visit: Deliberation, author: Seat, review: e.Objected
) -> e.Proposed | e.Objected | None:
    """The revision; or the review itself if it raised nothing; or None if there is no answer."""
    if not review.objections:
        return review
    key = visit.key("revise", review.round, author.id)
    if revision := visit.find(e.Proposed, key):
        return revision
    skipped = visit.find(e.Skipped, visit.key("round", review.round, author.id))
    if skipped or _no_call(visit, author, review):
        return None
    before = visit.step.proposal(author.id).text
    prompt = visit.prompts.revise(author.persona, before, review.objections)

    def read(reply: ReplyText, model: str) -> e.Proposed:
        text, reactions = read_revision(reply, len(review.objections), before)
        return e.Proposed(key=key, proposal=author.id, text=text, model=model, reactions=reactions)

    assert author.model
    return await visit.recall_or_call(e.Proposed, key, author.name, author.model, prompt, read)


def skip(visit: Deliberation, author: Seat, number: int, review: e.Objected | None) -> None:
    """Record that a round ended without its critique, or without its revision."""
    key = visit.key("round", number, author.id)
    if visit.find(e.Skipped, key):
        return
    if review:
        reason = f"not revised: {_no_call(visit, author, review) or 'its author gave no reply'}"
    else:
        reason = "not critiqued: no other seat gave a review"
    visit.run.add(e.Skipped(key=key, proposal=author.id, reason=f"round {number}, {reason}"))
