"""What a reader must know of a whole run: its caveats, and the runs before and after it."""

from concilio.journal.integrity import Stretch
from concilio.journal.phrases.amounts import listed
from concilio.journal.phrases.reading import MOST_PLACES, partly_read, unread
from concilio.journal.record import (
    Record,
    Step,
)
from concilio.text.json_values import comparable
from concilio.text.strings import count, first_few

MOST_WEAKNESSES = 5


def weaknesses(record: Record) -> list[str]:
    """A run is as firm as its weakest step: the ties and blockers in those before the result."""
    found, result = [], record.result
    for step in record.steps:
        stands = step.visit == record.visits[step.state] and step.status == "COMPLETED"
        blockers = step.open_blockers
        faults = [
            *(["was a tie"] if step.ranking and step.ranking.is_level and not step.chosen else []),
            *(["was split"] if step.agreement == "split" and step.outcome == "lean" else []),
            *([f"has {count(blockers, 'open blocker')}"] if blockers else []),
            *(["could not be reviewed"] if step.winning and step.winning.unreviewed else []),
        ]
        if stands and faults and step is not result:
            found.append(f"`{step.id}` {listed(faults)}")
    more = [f"{len(found) - MOST_WEAKNESSES:,} more steps are weak"] * (
        len(found) > MOST_WEAKNESSES
    )
    said = "; ".join([*found[:MOST_WEAKNESSES], *more])
    return [f"It rests on a weak step: {said}."] if found else []


def _all_was_read(record: Record) -> bool:
    """By some step, as when workers read in parts what later steps then only search."""
    return any(
        step.reading
        and (step.reading.share or 0) > 0.995
        and all(record.definition.step(step.id).config.sees_source(it.id) for it in record.sources)
        for step in record.steps
    )


def caveats(record: Record) -> list[str]:
    """What a reader must know before trusting this run at all."""
    notes = []
    if record.superseded_by:
        notes.append(f"Superseded by run {record.superseded_by[:8]}: this no longer stands.")
    if record.attribution == "unattributed":
        notes.append("No key that is trusted here wrote this run: any of it may be forged.")
    for adoption in record.adoptions:
        events = Stretch(adoption.since, adoption.through)
        notes.append(f"This run was adopted: no trusted key wrote {events}.")
    if "noop" in record.models:
        notes.append("`noop` only echoes: this run tries the ceremony's flow and decides nothing.")
    if record.setup.fast:
        notes.append(
            "Fast protocol: no review of unanimous drafts, short critiques, no revision for minor "
            "objections, no reasons from the judge."
        )
    for step in record.steps if record.status in ("cancelled", "interrupted") else ():
        if step.executions and step.executions[-1].ok is None and step.status != "COMPLETED":
            done = step.executions[-1]
            notes.append(f"`{done.executor}` may have acted on {done.idempotency_key}: check it.")
    if used := record.fallbacks_used:
        notes.append(f"Fell back on {listed(used)}.")
    if places := record.masked:
        notes.append(f"A key was replaced by [key] in {listed(first_few(places, MOST_PLACES))}.")
    notes += unread(record.sources)
    if not _all_was_read(record):
        notes += [said for step in record.steps if (said := partly_read(step))][-MOST_PLACES:]
    if record.redactions:
        notes.append("Some text in this record was redacted.")
    return notes + weaknesses(record) + lineage(record)


def lineage(record: Record) -> list[str]:
    """How the run stands to those before and after it."""
    said = [f"It follows run {record.follows[:8]}."] if record.follows else []
    if later := [run[:8] for run in record.followed_by]:
        said.append(f"It is followed up in {listed(later[-MOST_PLACES:])}.")
    if not (record.supersedes and record.revisit):
        return said
    verb = "supersedes" if record.status == "completed" else "revisits"
    changes = "; ".join(record.revisit.changes) or "nothing"
    said.append(f"It {verb} run {record.supersedes[:8]}. Changed since then: {changes}.")
    return said + (
        [_held_or_changed(step, record.revisit.position)] if (step := record.decisive) else []
    )


def _held_or_changed(step: Step, before: str | None) -> str:
    if not (before and step.position):
        return "There are no two positions to compare: `concilio diff` shows how the texts differ."
    if comparable(before) == comparable(step.position):
        return f"The position held: {step.position}"
    by_value = step.winning and step.winning.stance and step.winning.stance.value
    how = "changed" if by_value else "changed, at least in its words,"
    return f'The position {how} from "{before}" to "{step.position}".'
