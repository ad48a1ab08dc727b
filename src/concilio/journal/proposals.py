"""Folds a deliberation's events into its proposals and positions."""

from bisect import insort
from typing import Any

from concilio.journal import events as e
from concilio.journal import record as r
from concilio.journal.record import seat_order
from concilio.journal.values import Ranking
from concilio.text.json_values import comparable
from concilio.text.strings import excerpt

LONGEST_POSITION = 120
"""Characters of a text that stand for its position, where its seat stated none."""


def comparison_order(comparison: r.Comparison) -> tuple[Any, ...]:
    first, second = ((seat_order(name), name) for name in (comparison.first, comparison.second))
    return min(first, second), max(first, second), comparison.panel, first


def _add(step: r.Step, proposal: r.Proposal) -> None:
    insort(step.proposals, proposal, key=lambda it: (seat_order(it.id), it.id))


def _new_version(step: r.Step, proposal: r.Proposal, text: str, origin: r.Origin) -> None:
    proposal.versions.append(text)
    proposal.origins.append(origin)
    proposal.valid = False
    if step.comparisons:  # Only where a resumed step makes up a revision.
        step.comparisons = [c for c in step.comparisons if proposal.id not in (c.first, c.second)]


def _note_false_citations(proposal: r.Proposal) -> None:
    """They are blockers of the text as it now stands, whatever anyone says of them."""
    proposal.objections = [it for it in proposal.objections if it.from_a_critic]
    version = len(proposal.versions) - 1
    proposal.objections += r.citation_blockers(proposal.id, proposal.origins[-1].citations, version)


def proposed(step: r.Step, event: e.Proposed) -> None:
    if all(proposal.id != event.proposal for proposal in step.proposals):
        seat = step.seat_of(event.proposal)
        author = f"{event.by} (for {seat.name})" if event.by else seat.name
        _add(
            step,
            r.Proposal(id=seat.id, author=author, persona=seat.persona, model=None, versions=[]),
        )
    proposal = step.proposal(event.proposal)
    origin = r.Origin(event.key, event.stance, citations=event.citations or ())
    _new_version(step, proposal, event.text, origin)
    proposal.model = event.model
    _answer_objections(step, proposal, event)
    _note_false_citations(proposal)


def _answer_objections(step: r.Step, proposal: r.Proposal, event: e.Proposed) -> None:
    version = len(proposal.versions) - 1
    if event.reactions is None:
        for objection in (it for it in proposal.objections if it.confirmed):
            objection.confirmed, objection.open = None, True  # A repair may have undone the fix.
        return
    _made_up(proposal, "case")
    answered = proposal.objections[len(proposal.objections) - len(event.reactions) :]
    if event.answers is not None:
        for other in map(step.proposal, event.draws_on or ()):
            proposal.draws_on.append(other.id)
            proposal.unreviewed |= other.unreviewed
            proposal.objections += [
                o.model_copy(update={"version": version - 1}) for o in other.unfixed
            ]
        carried = {objection.id for objection in proposal.objections}
        raised = step.objections if set(event.answers) - carried else {}
        proposal.objections += [  # The blockers of drafts that it was not written from.
            raised[name].model_copy(update={"version": version - 1})
            for name in event.answers
            if name not in carried
        ]
        by_id = {objection.id: objection for objection in proposal.objections}
        answered = [by_id[name] for name in event.answers]
        represented(step, proposal.id)
    for objection, reaction in zip(answered, event.reactions, strict=True):
        objection.answer, objection.note, objection.confirmed = reaction.answer, reaction.note, None
        objection.revised, objection.answered_in = True, version
        objection.open = reaction.answer != "fixed" or event.answers is not None


def skipped(proposal: r.Proposal, event: e.Skipped) -> None:
    proposal.skipped.append(event.reason)
    if event.lost:
        proposal.lost.append((event.key.phase, event.reason))
        proposal.unreviewed |= event.key.phase == "round"


def _made_up(proposal: r.Proposal, phase: str) -> None:
    """A later critique or revision takes the place of one that was lost."""
    for lost in [lost for lost in proposal.lost if lost[0] == phase]:
        proposal.lost.remove(lost)
        proposal.skipped.remove(lost[1])


def grouped(step: r.Step, event: e.Grouped) -> None:
    step.grouping, step.groups, step.seats_then = event.grouping, event.groups, event.seats
    step.positions = [
        r.Position(
            text=group.text,
            seats=list(group.seats),
            proposal=group.case or (group.drafts[0] if len(group.drafts) == 1 else None),
            drafts=list(group.drafts),
            vetoed_by=list(group.vetoed_by),
            veto=group.veto,
        )
        for group in event.groups
    ]


def reopened(step: r.Step) -> None:
    """Until something is built on the groups, they are made anew: an absent seat may be back."""
    if not (step.seats_then or any(p.revised or p.copy_of for p in step.proposals)):
        step.grouping, step.groups, step.positions = None, (), []
        step.pairings = [pairing for pairing in step.pairings if pairing.same is not None]
    elif step.grouping is None:
        step.positions = []


def represented(step: r.Step, proposal: str) -> None:
    if held := step.position_of(proposal):
        held.proposal = proposal


def _alone(proposal: r.Proposal) -> r.Position:
    veto = proposal.stance.veto if proposal.stance else None
    return r.Position(
        text=proposal.position or excerpt(proposal.text, LONGEST_POSITION),
        seats=[proposal.author],
        proposal=proposal.id,
        drafts=[proposal.id],
        vetoed_by=[] if veto is None else [proposal.author],
        veto=veto,
    )


def _leave(step: r.Step, held: r.Position, proposal: r.Proposal) -> None:
    held.drafts.remove(proposal.id)
    held.seats.remove(proposal.author)
    alone = _alone(proposal)
    insort(step.positions, alone, len(step.groups), key=lambda it: seat_order(it.drafts[0]))
    if comparable(alone.text) == comparable(held.text):  # Its text says otherwise than its line.
        alone.text = excerpt(proposal.text, LONGEST_POSITION)


def confirmed(step: r.Step, event: e.Confirmed) -> None:
    proposal = step.proposal(event.proposal)
    proposal.confirmations.append(r.Confirmation(**vars(event), version=len(proposal.versions) - 1))
    for objection in proposal.objections:
        if objection.id in event.met:
            objection.confirmed = event.met[objection.id]
            objection.open = not objection.confirmed
    for name in event.contradicted_by:
        if held := step.position_of(name):
            _leave(step, held, step.proposal(name))


def _objections_at(proposal: r.Proposal, version: int) -> list[r.Objection]:
    """Its objections without what later versions brought in from other drafts, or answered."""
    kept = []
    for objection in proposal.objections:
        undone = (objection.answered_in or 0) > version
        if objection.id.startswith(f"{proposal.id}.") or objection.version < version:
            again = {"open": True, "confirmed": False if objection.answer == "fixed" else None}
            kept.append(objection.model_copy(update=again if undone else {}))
    return kept


def restored(step: r.Step, event: e.Restored) -> None:
    proposal = step.proposal(event.proposal)
    origin = proposal.origins[event.version]._replace(key=event.key, reason=event.reason)
    _new_version(step, proposal, proposal.versions[event.version], origin)
    proposal.objections = _objections_at(proposal, event.version)
    _note_false_citations(proposal)
    if not any(origin.kind == "revise" for origin in proposal.origins[: event.version + 1]):
        proposal.draws_on = []


def forked(step: r.Step, event: e.Forked) -> None:
    later, version = step.proposal(event.proposal), event.version
    as_raised = {"version": 0, "revised": False, "answer": "ignored", "note": "", "confirmed": None}
    earlier = r.Proposal(
        id=event.id,
        author=f"{later.author} ({'draft' if version == 0 else f'version {version + 1}'})",
        persona=later.persona,
        model=later.model,
        versions=[later.versions[version]],
        origins=[later.origins[version]._replace(key=event.key, reason="")],
        objections=[
            objection.model_copy(update=as_raised)
            for objection in _objections_at(later, version)
            if objection.open and objection.version <= version
        ],
        copy_of=later.id,
        unreviewed=later.unreviewed,
    )
    _note_false_citations(earlier)
    _add(step, earlier)
    if held := step.position_of(later.id):
        held.drafts.insert(0, earlier.id)
        if event.left:
            held.proposal = earlier.id if held.proposal == later.id else held.proposal
            _leave(step, held, later)


def objected(step: r.Step, event: e.Objected) -> None:
    proposal = step.proposal(event.proposal)
    by, proposal.unreviewed = step.seat_of(event.critic).name, False
    _made_up(proposal, "round")
    proposal.critiques.append(
        r.Critique(
            round=event.round,
            by=by,
            model=event.model,
            objections=len(event.objections),
            version=len(proposal.versions) - 1,
        )
    )
    earlier = sum(it.from_a_critic for it in proposal.objections)
    for number, raised in enumerate(event.objections, earlier + 1):
        proposal.objections.append(
            r.Objection(
                id=f"{proposal.id}.o{number}",
                by=by,
                model=event.model,
                round=event.round,
                severity=raised.severity,
                text=raised.text,
                version=len(proposal.versions) - 1,
            )
        )


def validated(proposal: r.Proposal, event: e.Validated) -> None:
    proposal.verdicts = [verdict for verdict in proposal.verdicts if verdict.key != event.key]
    verdict = r.Verdict(**vars(event), version=len(proposal.versions) - 1)
    insort(proposal.verdicts, verdict, key=lambda v: (v.version, int(v.key.details[-1])))
    proposal.valid = all(verdict.passed for verdict in proposal.final_verdicts)


def ranked(step: r.Step, ranking: Ranking, rules: int) -> None:
    step.ranking = ranking
    if rules > 1 and step.grouping is None:  # With `positions: false`.
        step.positions = list(map(_alone, step.proposals))
    for held in step.positions if step.grouping == "positions" else ():
        case = step.proposal(held.proposal) if held.proposal else None
        # A case that restated its line goes by the new one, so that no heading belies its text.
        if (
            case
            and case.stance
            and case.stance.value is None
            and ((case.copy_of and case.position) or case.stance != case.origins[0].stance)
        ):
            held.text = case.stance.text
    stands_for = ranking.same_as.get
    for proposal in step.proposals:
        proposal.score = ranking.scores.get(stands_for(proposal.id, proposal.id))
    # Whichever of two identical texts arrived first was compared; name the earlier seat's.
    for comparison in step.comparisons:
        comparison.first = stands_for(comparison.first, comparison.first)
        comparison.second = stands_for(comparison.second, comparison.second)
    step.comparisons.sort(key=comparison_order)
