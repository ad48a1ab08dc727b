"""A second opinion: a new run that shows a stored run's proposals to other judges."""

from collections.abc import Sequence
from typing import Any, Unpack

from concilio.api.engine import Engine
from concilio.api.intake import Options
from concilio.assess.contests import Candidate, Contest, ContestInputs, prepare_contests
from concilio.errors import NoSuchRun, UsageError
from concilio.journal.events import Grouped
from concilio.journal.keys import Key
from concilio.journal.record import Record, Step
from concilio.journal.values import Group
from concilio.prompts.context import shared_text
from concilio.rules.v1.ranking import distinct
from concilio.rules.v2.selection import merged_case, vetoed
from concilio.values import CompactModel, Method, Outcome


class Result(CompactModel):
    outcome: Outcome | None
    winner: str | None
    """The author."""
    position: str | None
    preference: float | None


class Change(CompactModel):
    step: str
    visit: int
    before: Result
    after: Result
    same_tie: bool
    """Both judges tie the same proposals. Only the first run has objections to break that."""

    @property
    def winner_changed(self) -> bool:
        return not self.same_tie and self.after.winner not in (None, self.before.winner)


def _contested(record: Record) -> list[Step]:
    """Not a step that a veto decided, which no judge can change."""
    judged = (step for step in record.steps if step.ended and not vetoed(step))
    return [step for step in judged if len(distinct(step.proposals)[0]) > 1]


async def rejudge(
    engine: Engine, run: str, method: Method | None = None, **options: Unpack[Options]
) -> Record:
    """Each step is judged on what its seats saw, so a new winner does not reach later steps."""
    old = await engine.trusted_record(run)
    if first := old.rejudges:  # Its steps no longer hold what the seats saw; the first run's do.
        try:
            old = await engine.trusted_record(first)
        except NoSuchRun:
            gone = f"run {first[:8]}, which is no longer stored"
            raise NoSuchRun(f"run {old.id[:8]} only judges the proposals of {gone}") from None
    if not (steps := _contested(old)):
        raise UsageError(f"no step of run {old.id[:8]} has two valid proposals to judge")
    contests = [_contest(old, step, method) for step in steps]
    material = ContestInputs(old.inputs, old.sources)
    prepared = await prepare_contests(
        engine, f"{old.ceremony} (rejudged)", contests, material, **options
    )
    return await engine.start(prepared.with_start(rejudges=old.id))


def _contest(record: Record, step: Step, method: Method | None) -> Contest:
    declared = record.definition.step(step.id)
    config = record.definition.deliberation(step.id)
    kept: dict[str, Any] = {
        "prompt": config.prompt,
        "constraints": config.constraints,
        "sources": config.sources,
        "specialty": config.specialty or declared.handler,
        "judge": {
            "criteria": config.judge.criteria if config.judge else (),
            "method": method or step.council.method,
        },
    }
    if contract := config.output_contract:  # The proposals have passed the checks that cost calls.
        kept["output_contract"] = contract.model_dump(exclude={"evidence": {"semantic_support"}})
    name = step.id if step.visit == 1 else f"{step.id[:90]} visit {step.visit}"
    valid = [proposal for proposal in step.proposals if proposal.valid]
    if step.grouping:
        kept |= {"options": config.options, "position": config.position}
    return Contest(
        name,
        kept,
        [
            Candidate(
                p.author, p.text, p.model, p.stance if step.grouping else None, (*p.citations,)
            )
            for p in valid
        ],
        shared_text(record, step),
        step.role,
        _grouped(step, Key.of(name, 1, "group"), [proposal.id for proposal in valid]),
    )


def _grouped(step: Step, key: Key, valid: Sequence[str]) -> Grouped | None:
    """The positions and their cases as the step left them, under the new run's ids."""
    if step.grouping is None:
        return None
    renamed = {old: f"p{number}" for number, old in enumerate(valid, 1)}
    groups = (
        Group(
            text=held.text,
            drafts=tuple(renamed[name] for name in held.drafts if name in renamed),
            seats=tuple(held.seats),
            case=renamed.get(
                (merged_case(step) if step.grouping == "merged" else held.proposal) or ""
            ),
        )
        for held in step.positions
    )
    kept = tuple(group for group in groups if group.drafts)
    return Grouped(key=key, grouping=step.grouping, groups=kept, seats=step.seats)


def changes(old: Record, new: Record) -> Sequence[Change]:
    def opinion(step: Step) -> Result:
        ranking = step.ranking
        winner = step.proposal(ranking.winner).author if ranking and ranking.winner else None
        held = step.position_of(ranking.winner) if ranking and step.agreement else None
        return Result(
            outcome=step.outcome,
            winner=winner,
            position=held.text if held else None,
            preference=ranking.preference if ranking else None,
        )

    def tied(step: Step) -> set[str]:
        return {step.proposal(it).author for it in step.ranking.tied} if step.ranking else set()

    return [
        Change(
            step=before.id,
            visit=before.visit,
            before=opinion(before),
            after=opinion(after),
            same_tie=bool(tied(before)) and tied(before) == tied(after),
        )
        for before, after in zip(_contested(old), new.steps, strict=False)
    ]
