"""A proposal's history and fate: who objected, what that changed, and why it won or lost."""

from collections.abc import Iterator
from typing import Literal

from concilio.audit.changes import Piece, changes, extent
from concilio.journal.phrases import holders, is_weighed, listed, margin
from concilio.journal.record import Confirmation, Objection, Proposal, Step, Verdict
from concilio.rules.v1.ranking import Duels, duels_of
from concilio.values import CompactModel


class HistoryEntry(CompactModel):
    """One line of the ledger: a review, the check of a revision, its undoing, or a repair."""

    kind: Literal["review", "check", "restore", "repair"]
    title: str
    objections: list[Objection] = []
    failed: list[Verdict] = []
    effect: str
    changes: list[Piece] = []
    """From the version that was reviewed to the next. Empty if the words stayed the same."""


class ProposalHistory(CompactModel):
    id: str
    author: str
    model: str | None
    position: str | None
    won: bool
    valid: bool
    score: float | None
    """None where it was not judged, or by nothing but bare verdicts."""
    fate: str
    reasons: list[str]
    """What the judge said when it set this proposal against the leader, or rated it."""
    verdicts: list[Verdict]
    """On the last version."""
    ledger: list[HistoryEntry]
    skipped: list[str]
    text: str

    @property
    def eventful(self) -> bool:
        """Its history holds more than reviews that found nothing."""
        return bool(self.skipped) or any(e.objections or e.changes or e.failed for e in self.ledger)


def duels_in(step: Step) -> Duels:
    return duels_of(step.comparisons, step.ranking.same_as if step.ranking else {})


def checked(verdict: Verdict) -> str:
    end = {True: "passed", False: "failed", None: "could not be checked"}[verdict.passed]
    return f"{verdict.validator} {end}" + (f": {verdict.reason}" if verdict.reason else "")


def standings(step: Step) -> list[ProposalHistory]:
    """The winner, then the rest by score."""
    duels = duels_in(step)
    ranked = sorted(
        step.proposals, key=lambda p: (p.id != step.winner, not p.valid, -(p.score or 0))
    )
    return [
        ProposalHistory(
            id=proposal.id,
            author=proposal.author,
            model=proposal.model,
            position=proposal.position,
            won=proposal.id == step.winner,
            valid=proposal.valid,
            score=proposal.score if is_weighed(step) else None,
            fate=_fate(step, proposal, duels),
            reasons=list(_reasons(step, proposal, duels)),
            verdicts=proposal.final_verdicts,
            ledger=list(_ledger(step, proposal)),
            skipped=proposal.skipped,
            text=proposal.text,
        )
        for proposal in ranked
    ]


def _ledger(step: Step, proposal: Proposal) -> Iterator[HistoryEntry]:
    reviews = {critique.round: critique for critique in proposal.critiques}
    latest = step.objections

    def review(number: int, objections: list[Objection]) -> HistoryEntry:
        by = f", reviewed by {reviews.pop(number).by}" if number in reviews else ""
        raised = [it for it in objections if it.round == number]
        effect = "not revised" if raised else "no objection"
        effect = "answered in its position's case" if any(o.revised for o in raised) else effect
        title = f"Round {number}{by}"
        return HistoryEntry(kind="review", title=title, objections=raised, effect=effect)

    for version, origin in enumerate(proposal.origins):
        if origin.kind == "revise":
            number = int(origin.key.details[0])
            yield from [review(n, proposal.objections) for n in list(reviews) if n < number]
            entry = review(number, proposal.objections)
            if proposal.draws_on and version == 1:
                others = listed([step.proposal(name).author for name in proposal.draws_on])
                entry.title += f", and merged with the work of {others}"
            yield _with_changes(entry, proposal, version - 1)
            yield from (_check(step, it) for it in proposal.confirmations if it.version == version)
        elif origin.kind == "restore":
            yield HistoryEntry(kind="restore", title="Revision undone", effect=origin.reason)
        elif origin.kind == "repair":
            before = [n for n, it in reviews.items() if it.version < version]
            yield from [review(n, proposal.objections) for n in before]
            failed = [v for v in proposal.verdicts if v.version == version - 1 and not v.passed]
            title = "Repaired after a failed check"
            entry = HistoryEntry(kind="repair", title=title, failed=failed, effect="")
            yield _with_changes(entry, proposal, version - 1)
    yield from [review(n, [latest[o.id] for o in proposal.objections]) for n in list(reviews)]
    if false := [it for it in proposal.objections if not it.from_a_critic]:
        yield HistoryEntry(
            kind="check", title="Citations", objections=false, effect="not all found"
        )


def _check(step: Step, found: Confirmation) -> HistoryEntry:
    against = listed([step.proposal(name).author for name in found.contradicted_by])
    effect = "it is worse" if found.worse else "it left its position" if found.left else "it stands"
    effect += f", but the draft of {against} contradicts it" if against else ""
    title = f"Revision checked by {found.by}"
    return HistoryEntry(kind="check", title=title, effect=f"{effect}. {found.reason}".strip())


def _with_changes(entry: HistoryEntry, proposal: Proposal, version: int) -> HistoryEntry:
    pieces = changes(*proposal.versions[version : version + 2])
    entry.effect = extent(pieces)
    entry.changes = pieces if any(p.kind != "same" and p.text.strip() for p in pieces) else []
    return entry


def _fate(step: Step, proposal: Proposal, duels: Duels) -> str:
    ranking, chosen = step.ranking, step.chosen
    if failed := [v.validator for v in proposal.final_verdicts if v.passed is False]:
        return f"could not win, as it failed {listed(failed)}"
    if unchecked := [v.validator for v in proposal.final_verdicts if v.passed is None]:
        return f"could not win, as {listed(unchecked)} could not be checked"
    if ranking is None or ranking.winner is None:
        return "not ranked" if step.ended else "not ranked yet"
    if chosen and proposal.id == chosen.proposal:
        return f"chosen by {chosen.by}: {chosen.reason}"
    held = step.position_of(proposal.id) if step.agreement else None
    if held and held.proposal not in (None, proposal.id) and proposal.id != ranking.winner:
        return f"holds the position for which {step.proposal(held.proposal or '').author} speaks"
    if proposal.id in ranking.same_as:
        return f"had the same text as {step.proposal(ranking.same_as[proposal.id]).author}"
    if proposal.id in ranking.tied or ranking.outcome == "unjudged":
        level = "tied for first" if ranking.tied else "not judged"
        if step.winner is None:
            return level
        picker = chosen.by if chosen else "the tie rule"
        picked = "it" if proposal.id == step.winner else step.proposal(step.winner).author
        return f"{level}; {picker} picked {picked}"
    if proposal.id == ranking.winner:
        if chosen:
            return f"the council's result, which {chosen.by} overrode"
        if ranking.ground == "veto":
            return "won as a veto"
        if ranking.ground in ("only", "seats") and held:
            return f"held by {holders(step, held)}"
        if ranking.rival is None:
            return "won with no rival"
        rival = step.proposal(ranking.rival).author
        return f"beat its closest rival, {rival}, {margin(step, ranking.preference or 0)}"
    if ranking.ground == "veto":
        return "lost to a veto"
    if rival_id := _beaten_by(step, proposal, duels):
        by = margin(step, duels[rival_id][proposal.id].preference)
        return f"lost to {step.proposal(rival_id).author} {by}"
    if held and ranking.ground == "seats":
        return f"held by {holders(step, held)}, and did not clearly beat the winner"
    if proposal.score is None:
        return "not ranked"
    if not is_weighed(step):
        return "won fewer comparisons"
    best = max(ranking.scores.values())
    return f"lost on score: {proposal.score:.2f} against {best:.2f}"


def _beaten_by(step: Step, proposal: Proposal, duels: Duels) -> str | None:
    """The winner if it beat this proposal; else the rival that beat it most heavily."""
    lost = {
        rival: duel.preference
        for rival, duel in duels.get(proposal.id, {}).items()
        if duel.preference < 0.5
    }
    return step.winner if step.winner in lost else min(lost, key=lost.__getitem__, default=None)


def _reasons(step: Step, proposal: Proposal, duels: Duels) -> Iterator[str]:
    panel = len(step.council.judges) > 1
    for rating in proposal.final_ratings:
        yield f"{rating.judge} rated it {rating.rating:.2f}. {rating.reason}".strip()
    if step.ranking is None or proposal.id == step.ranking.winner:
        return
    rival = _beaten_by(step, proposal, duels) or step.ranking.winner
    for c in step.comparisons:
        if {c.first, c.second} == {proposal.id, rival}:
            first, second = step.proposal(c.first).author, step.proposal(c.second).author
            side = "A" if c.preference > 0.5 else "B" if c.preference < 0.5 else "neither"
            judge = c.judge if panel else "the judge"
            yield f"With {first} as A and {second} as B, {judge} chose {side}. {c.reason}".strip()
