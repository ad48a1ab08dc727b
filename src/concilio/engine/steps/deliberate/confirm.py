"""Checking a new case, in one call to someone other than its author."""

from collections.abc import Sequence

from concilio.engine.steps.deliberate.leaving import fork_if_it_left, has_left, was_forked
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.record import Objection, Proposal
from concilio.prompts.deliberation import NewCase
from concilio.prompts.replies import ReplyText, says_yes
from concilio.text.json_values import comparable, read_object, words
from concilio.text.strings import same_words


async def confirm(visit: Deliberation, case: e.Proposed, number: int) -> bool:
    """Acts on what the check finds, and says whether a fix that was claimed is still open."""
    proposal, key = visit.step.proposal(case.proposal), visit.key("confirm", number, case.proposal)
    found = visit.find(e.Confirmed, key)
    if proposal.origins[-1].key == case.key:  # Else a resumed run has finished this round.
        found = found or await _check_case(visit, key, proposal, case, number)
        before = len(proposal.versions) - 2
        # A check made up after an outage may come when the case already holds another position.
        if found and found.worse and not was_forked(visit, proposal):
            reason = f"{found.by} found the revision worse. {found.reason}".strip()
            key = visit.key("restore", number, proposal.id)
            visit.run.add(e.Restored(key=key, proposal=proposal.id, version=before, reason=reason))
        else:
            fork_if_it_left(visit, proposal, found)
    return bool(found and (found.worse or not all(found.met.values())))


async def confirm_again(visit: Deliberation, proposal: Proposal, repair: Key) -> None:
    """A repair rewrites the whole text, so the fixes in it are checked anew."""
    key = visit.key("confirm", "repair", *repair.details)
    fixed = [o for o in proposal.unfixed if o.answer == "fixed" and o.confirmed is None]
    if (
        fixed
        and visit.grouped
        and proposal.origins[-1].key == repair
        and not visit.find(e.Confirmed, key)
    ):
        before = proposal.versions[fixed[0].version]
        if comparable(before) != comparable(proposal.text) and (
            found := await _check(visit, key, proposal, before, fixed)
        ):
            visit.run.add(found.model_copy(update={"worse": False}))


async def _check_case(
    visit: Deliberation, key: Key, proposal: Proposal, case: e.Proposed, number: int
) -> e.Confirmed | None:
    step, before = visit.step, proposal.versions[-2]
    if same_words(before, proposal.text):
        return None
    by_line = (
        step.grouping == "positions"
        and not (case.stance and case.stance.value)
        and not visit.form.by_value
    )
    fixed = [o for o in proposal.unfixed if o.answer == "fixed" and o.id in (case.answers or ())]
    # A line or an option is stated apart from its draft, which may argue for something else.
    stated = by_line or (step.grouping == "positions" and bool(visit.form.options))
    drafts = [step.proposal(name) for name in case.draws_on or () if stated]
    found = await _check(visit, key, proposal, before, fixed, drafts, stated, number)
    if found and has_left(visit, proposal, found):
        # The drafts are right to contradict a case that has left them, whatever the checker saw.
        found = found.model_copy(update={"contradicted_by": ()})
    return found and visit.run.add(found)


async def _check(
    visit: Deliberation,
    key: Key,
    proposal: Proposal,
    before: str,
    fixed: Sequence[Objection],
    drafts: Sequence[Proposal] = (),
    stated: bool = False,
    number: int = 1,
) -> e.Confirmed | None:
    step = visit.step
    prompt = visit.prompts.confirm(
        NewCase(before, proposal.text, [o.text for o in fixed], [d.text for d in drafts], stated)
    )
    author = step.seat_of(proposal.id)
    seats = sorted(visit.others(author, number), key=lambda seat: seat.model == author.model)
    checkers = [(seat.id, seat.name, seat.model or "") for seat in seats]
    judges = [
        judge for judge in step.council.judges if visit.debates(judge) and judge != author.model
    ]
    for checker, name, model in checkers or [("judge", "the judge", judge) for judge in judges[:1]]:

        def read(reply: ReplyText, model: str, name: str = name) -> e.Confirmed:
            fields = read_object(reply.text)
            worse, left = (
                not says_yes(fields, "as_good"),
                stated and not says_yes(fields, "same_position"),
            )
            against = [
                d.id for n, d in enumerate(drafts, 1) if not says_yes(fields.get("agrees"), f"d{n}")
            ]
            return e.Confirmed(
                key=key,
                proposal=proposal.id,
                by=name,
                model=model,
                met={o.id: says_yes(fields.get("met"), f"o{n}") for n, o in enumerate(fixed, 1)},
                worse=worse,
                left=left and not worse,
                contradicted_by=() if worse or left else tuple(against),
                reason=words(fields, "reason", required=False),
            )

        if found := await visit.call(Key.of(key, checker), name, model, prompt, read):
            return found
    return None
