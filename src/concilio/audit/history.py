"""A proposal's history and fate: who objected, what that changed, and why it won or lost."""

from collections.abc import Iterator
from typing import Literal

from concilio.audit.changes import Piece, changes, extent
from concilio.journal.phrases import listed
from concilio.journal.record import Objection, Proposal, Step, Verdict
from concilio.rules.v1.ranking import Duels, duels_of
from concilio.values import CompactModel


class HistoryEntry(CompactModel):
    """One line of the ledger: a round's review, or a repair after failed checks."""

    kind: Literal["review", "repair"]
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
    won: bool
    valid: bool
    score: float | None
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
        return bool(self.skipped) or any(e.objections or e.kind == "repair" for e in self.ledger)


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
            won=proposal.id == step.winner,
            valid=proposal.valid,
            score=proposal.score,
            fate=_fate(step, proposal, duels),
            reasons=list(_reasons(step, proposal, duels)),
            verdicts=proposal.final_verdicts,
            ledger=list(_ledger(proposal)),
            skipped=proposal.skipped,
            text=proposal.text,
        )
        for proposal in ranked
    ]


def _ledger(proposal: Proposal) -> Iterator[HistoryEntry]:
    revised = 0
    for critique in proposal.critiques:
        raised = [o for o in proposal.objections if o.round == critique.round]
        entry = HistoryEntry(
            kind="review",
            title=f"Round {critique.round}, reviewed by {critique.by}",
            objections=raised,
            effect="not revised" if raised else "no objection",
        )
        if raised and raised[0].revised:
            revised = raised[0].version + 1
            entry = _with_changes(entry, proposal, raised[0].version)
        yield entry
    for version in range(revised, len(proposal.versions) - 1):
        failed = [v for v in proposal.verdicts if v.version == version and v.passed is False]
        entry = HistoryEntry(
            kind="repair", title="Repaired after a failed check", failed=failed, effect=""
        )
        yield _with_changes(entry, proposal, version)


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
            return f"the judge's winner, which {chosen.by} overrode"
        if ranking.rival is None:
            return "won with no rival"
        rival = step.proposal(ranking.rival).author
        return f"beat its closest rival, {rival} (preference {ranking.preference:.2f})"
    if rival_id := _beaten_by(step, proposal, duels):
        preference = duels[proposal.id][rival_id].preference
        return f"lost to {step.proposal(rival_id).author} (preference {preference:.2f})"
    if proposal.score is None:
        return "not ranked"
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
