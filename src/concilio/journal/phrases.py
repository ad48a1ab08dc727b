"""The sentences in which every view of a record says the same things the same way."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from concilio.ceremony.kinds import kind_of
from concilio.journal.integrity import Stretch
from concilio.journal.proposals import LONGEST_POSITION
from concilio.journal.record import (
    Gap,
    Lookup,
    Objection,
    Position,
    Question,
    Record,
    Step,
    UnitedFinding,
    Usage,
    fault_in,
)
from concilio.journal.values import Citation, Failure, Ranking, Source
from concilio.text.json_values import Unreadable, comparable, read_json
from concilio.text.strings import count, excerpt, first_few, one_line
from concilio.values import split_effort

LONGEST_REASON = 240
MOST_WEAKNESSES = 5
MOST_PLACES = 5
LEAN = 0.55
"""A preference below this is told as none."""


def firmness(step: Step) -> str:
    """How the step's result came about and how far to trust it, in a sentence."""
    said = _deliberated(step, step.ranking) if step.ranking else _otherwise(step)
    if (chosen := step.chosen) and chosen.override:  # The judge vouched for another proposal.
        held = step.winning_position if step.agreement else None
        said = f"{chosen.by} overrode the council and chose {step.proposal(chosen.proposal).author}"
        said += f", held by {holders(step, held)}" if held else ""
    elif chosen:
        said += f"; {chosen.by} chose {step.proposal(chosen.proposal).author}"
    return f"{said} ({step.attendance} seats)" if step.attendance and not step.agreement else said


def holders(step: Step, held: Position) -> str:
    """Such as "2 of 3 seats, on one model". Seats on one model are less independent."""
    models = {split_effort(step.proposal(name).model or "")[0] for name in held.drafts}
    seats = f"{len(held.seats)} of {step.seats} seats"
    if not held.seats:
        return f"{seats} (it is a draft that its author has since left)"
    if len(held.seats) < 2 or "" in models:
        return seats
    return f"{seats}, on {'one model' if len(models) == 1 else count(len(models), 'model')}"


def is_weighed(step: Step) -> bool:
    """Whether its preferences came from probabilities, ratings or a panel, and not two verdicts."""
    several = step.council.method == "score" or len(step.council.judges) > 1
    return several or any(comparison.basis == "logprobs" for comparison in step.comparisons)


def margin(step: Step, preference: float) -> str:
    if is_weighed(step):
        return f"by {preference:.2f} to {1 - round(preference, 2):.2f}"
    return "in both orders" if preference in (0, 1) else "in one order only"


def dissent(step: Step) -> list[str]:
    """Each position that seats held against the result, with the opening of its case."""
    won, lines = step.winning_position, []
    for held in step.positions if step.agreement and won else ():
        assert won
        same_veto = won.veto is not None and held.veto == won.veto
        if held.seats and not same_veto and comparable(held.text) != comparable(won.text):
            case = step.proposal(held.proposal or held.drafts[0]).text
            said = f"{held.text.rstrip('.')}. {_reason_in(case, held.text)}".strip()
            said = (
                excerpt(case, LONGEST_REASON)
                if held.text == excerpt(case, LONGEST_POSITION)
                else said
            )
            lines.append(f"Dissent ({listed(held.seats)}): {said}")
    return lines + [dropped(it) for it in step.findings if it.status != "open"]


def finding_line(finding: UnitedFinding) -> str:
    place, seats = f" at {finding.place}" * bool(finding.place), listed(finding.seats)
    said = " Also: ".join(map(one_line, [finding.text, *finding.also]))
    return f"{finding.severity}{place}: {said}{f' ({seats})' * bool(seats)}"


def doubts(finding: UnitedFinding) -> list[str]:
    """What each seat said that took it for refuted."""
    return [f"{it.by}: {one_line(it.reason)}" for it in finding.challenges if it.refuted]


def dropped(finding: UnitedFinding) -> str:
    why = f"Refuted by {' And by '.join(doubts(finding))}"
    if finding.status == "unfounded":
        quote = excerpt(finding.quote or "", LONGEST_REASON)
        why = f'Its quotation is not there: "{quote}"' if quote else "It quotes nothing."
    return f"Dropped, {finding_line(finding)}. {why}"


def tally(findings: Sequence[UnitedFinding]) -> str:
    """Such as "3 findings (1 blocker, 2 minor); 1 dropped"."""
    standing = Counter(it.severity for it in findings if it.status == "open")
    kinds = ", ".join(
        count(n, it) if it == "blocker" else f"{n} {it}" for it, n in standing.items()
    )
    said = f"{count(standing.total(), 'finding')} ({kinds})" if standing else "no findings"
    return f"{said}; {gone:,} dropped" if (gone := len(findings) - standing.total()) else said


def _reason_in(case: str, position: str) -> str:
    """The start of a case. Of a JSON object, that is its longest text."""
    with suppress(Unreadable):
        if isinstance(fields := read_json(case), dict):
            texts = (v for it in fields.values() for v in (it if isinstance(it, list) else [it]))
            unsaid = (text for text in texts if isinstance(text, str) and text not in position)
            case = max(unsaid, key=len, default="")
    return "" if comparable(case) == comparable(position) else excerpt(case, LONGEST_REASON)


def answer_to(objection: Objection) -> str:
    """What became of an objection. Only someone who was asked can have ignored it."""
    if not objection.from_a_critic:
        return "not mended"
    if not objection.revised:
        return "not answered"
    if objection.end == "unconfirmed":
        return f"called fixed, but {'not met' if objection.confirmed is False else 'unconfirmed'}"
    return "fixed and confirmed" if objection.confirmed else objection.answer


def _deliberated(step: Step, ranking: Ranking) -> str:
    def author(name: str | None) -> str:
        return step.proposal(name).author if name else "nobody"

    by_rule = f"; the tie rule picked {author(step.winner)}"
    settled = by_rule if step.winner and not step.chosen else ""
    if ranking.ground and (held := step.position_of(ranking.winner)):
        return _on_its_ground(step, ranking, held)
    match ranking.outcome:
        case "clear" | "lean":
            merged = step.grouping == "merged" and step.proposal(ranking.winner or "").draws_on
            winner = "the merge of the drafts" if merged else author(ranking.winner)
            return (
                f"the judge preferred {winner} to {author(ranking.rival)}, "
                f"the closest rival, {margin(step, ranking.preference or 0)}"
            )
        case "tied":
            names = listed([author(name) for name in ranking.tied])
            why = " (it followed the order shown)" if ranking.follows_order else ""
            if step.grouping == "merged" and step.proposal(ranking.winner or "").draws_on:
                settled = settled and "; a tie goes to the merge of the drafts"
            split = "the seats are split, and " if step.agreement else ""
            return f"{split}the judge could not separate {names}{why}{settled}"
        case "uncontested" if len(step.council.seats) == 1:
            return "a lone seat, neither critiqued nor compared"
        case "uncontested" if ranking.same_as:
            return "every valid proposal had the same text, so nothing was compared"
        case "uncontested":
            return f"only {author(ranking.winner)} had a valid proposal, so nothing was compared"
        case "unjudged" if ranking.winner:
            return f"the judge is off{settled}"
        case "unjudged":
            return "the judge gave too few verdicts to name a winner"
    return "no proposal passed validation"


def _on_its_ground(step: Step, ranking: Ranking, held: Position) -> str:
    seats, preference = holders(step, held), ranking.preference
    match ranking.ground:
        case "veto":
            vetoing = step.vetoing(held)
            holding = any(it.seats for it in step.positions if it.veto == held.veto)
            since = "" if holding else ", which stands though it was withdrawn"
            return f"a veto by {listed(vetoing)} ({len(vetoing)} of {step.seats} seats){since}"
        case "judge":
            verb = "agreed" if len(held.seats) > step.seats / 2 else "preferred it"
            return f"{seats}; the judge {verb} {margin(step, preference or 0)}"
        case "overruled":
            most = max(len(other.seats) for other in step.positions)
            by = margin(step, preference or 0)
            return f"{seats}; the judge overruled {count(most, 'seat')} {by}"
        case "seats" if preference is not None:
            duel = "leaned the same way" if preference >= LEAN else "could not tell"
            duel = "leaned the other way" if preference <= 1 - LEAN else duel
            return f"{seats}; the judge {duel}"
        case "only" if any(other.seats for other in step.positions if other is not held):
            return f"{seats}; no other position had a valid case of its own"
    return seats


def _otherwise(step: Step) -> str:
    plain = {"COMPLETED": "the step completed", "FAILED": "the step failed"}
    return kind_of(step.kind).explain(step) or plain.get(step.status, "not finished")


def robustness(step: Step) -> str | None:
    """Whether the winner rests on one order of showing, or on one judge."""
    if not (step.ranking and (checked := step.ranking.robustness)) or step.outcome == "tied":
        return None
    if step.ranking.ground == "seats" or (step.chosen and step.chosen.override):
        return None  # The result does not rest on the judge.
    needs = [
        *(["when shown first"] if checked.shown_first is False else []),
        *(["when shown second"] if checked.shown_second is False else []),
        *(
            f"without {judge}"
            for judge, holds in zip(step.council.judges, checked.without_judge, strict=False)
            if not holds
        ),
    ]
    if needs:
        return f"the winner does not hold {listed(needs, 'or')}"
    held = [
        *(["in each order alone"] if checked.shown_first else []),
        *(["with any one judge left out"] if checked.without_judge else []),
    ]
    return f"the winner holds {listed(held)}" if held else None


def gaps(missing: Iterable[Gap]) -> list[str]:
    """Who gave no reply, why, and what to do about it. Each cause is told once."""
    affected: dict[tuple[str, Failure], dict[str, None]] = {}
    for gap in missing:
        affected.setdefault((gap.model, gap.failure), {})[gap.who] = None
    return [
        f"{listed(list(who))} ({model}): {failure.cause}\n  {failure.remedy}".rstrip()
        for (model, failure), who in affected.items()
    ]


def listed(items: list[str], last: str = "and") -> str:
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def money(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return (
        f"${cost:,.2f}"
        if cost >= 0.1 or cost == 0
        else f"${cost:.2g}"
        if cost >= 1e-4
        else "<$0.0001"
    )


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{seconds:.1f} s"


def cost_of(usage: Usage) -> str:
    return f"{'at most ' if usage.cost and usage.reserved else ''}{money(usage.cost)}"


def spending(usage: Usage) -> str:
    known = usage.input_tokens is not None and usage.output_tokens is not None
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out" if known else None
    return f"{count(usage.calls, 'call')} · {tokens or 'tokens unknown'} · {cost_of(usage)}"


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


def unread(sources: Iterable[Source]) -> list[str]:
    """What the files hold that no seat can see."""
    said = [
        f"Not read in {it.origin or it.id}: {'; '.join(it.unread)}." for it in sources if it.unread
    ]
    more = f"Parts of {len(said) - MOST_PLACES:,} more files were not read; see the record."
    return said[:MOST_PLACES] + [more] * (len(said) > MOST_PLACES)


def partly_read(step: Step) -> str | None:
    if not (reading := step.reading) or reading.share is None or reading.share > 0.995:
        return None
    if step.listings:  # Its subject is read whole, and the rest is only there to be searched.
        return None
    nothing = f", and nothing of {listed(first_few(reading.unread, 3))}" if reading.unread else ""
    share = f"{reading.share:.0%}" if reading.share >= 0.01 else "under 1%"
    return f"The sources did not fit: `{step.id}` read {share} of them{nothing}."


def _all_was_read(record: Record) -> bool:
    """By some step, as when workers read in parts what later steps then only search."""
    return any(
        step.reading
        and (step.reading.share or 0) > 0.995
        and all(record.definition.step(step.id).config.sees_source(it.id) for it in record.sources)
        for step in record.steps
    )


def cited(citation: Citation) -> str:
    if not citation.found:
        return f"Not found: {fault_in(citation)}"
    return f'{citation.place}: "{excerpt(citation.quote or "", LONGEST_REASON)}"'


def looked_up(lookup: Lookup) -> str:
    verb = {"search": "searched for", "read": "read", "tool": "called"}[lookup.kind]
    places = [", ".join(filter(None, (it.source, it.place))) for it in lookup.passages]
    got = excerpt(lookup.result or "", LONGEST_REASON) if lookup.failed else lookup.id
    got = got or "; ".join(places) or "nothing new"
    return f"{lookup.by} {verb} {excerpt(lookup.request, 200)}: {got}"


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


class Act(NamedTuple):
    """Something that a person did to a run, other than answer it."""

    at: datetime
    by: str
    what: str


def acts(record: Record) -> list[Act]:
    """Who resumed, adopted or cancelled the run, oldest first."""
    found = [Act(it.at, it.by.name, "adopted the run") for it in record.adoptions]
    for it in record.resumptions:
        changes = listed([_setting(name, value) for name, value in it.changed.items()])
        if it.by or changes:
            what = f"resumed the run{f', with {changes}' if changes else ''}"
            found.append(Act(it.at, it.by.name if it.by else "Someone", what))
    for stop in (stop for stop in record.stops if stop.status == "cancelled"):
        what = f"cancelled the run{f': {stop.reason}' if stop.reason else ''}"
        found.append(Act(stop.at, stop.by.name if stop.by else "Someone", what))
    return sorted(found)


def _setting(name: str, value: Any) -> str:
    match name:
        case "budget":
            return f"a budget of {money(value)}"
        case "max_calls":
            return f"a limit of {count(value, 'call')}"
        case "step_timeout":
            return f"a limit of {value:g} s on each step" if value else "no limit on a step's time"
        case "fast":
            return f"the {'fast' if value else 'full'} protocol"
    return f"{name} {', '.join(value) if isinstance(value, list) else value}"


def baselines(step: Step) -> list[str]:
    """How the winner fared against what it would have been without the council."""
    rivals = {"one_model": "one model's plain answer", "first_draft": "its own first draft"}
    verbs = {"better": "beat", "tied": "tied with", "worse": "lost to"}
    return [
        f"the winner {verbs[b.outcome]} {rivals[b.against]}"
        + ("" if b.outcome == "tied" else f" {margin(step, max(b.preference, 1 - b.preference))}")
        for b in step.baselines
        if not (step.chosen and step.chosen.override and b.outcome != "worse")
    ]


def step_name(step: Step) -> str:
    return step.id if step.visit == 1 else f"{step.id} (visit {step.visit})"


def commands_for(record: Record, question: Question) -> list[tuple[str, str]]:
    """The commands that answer a question, each with a label."""
    which = f" --for {shlex.quote(question.subject)}" if len(record.waiting_for) > 1 else ""
    role = guard.role if (guard := record.guard_of(question)) else None
    run = f"{record.id[:8]}{which}{f' --role {shlex.quote(role)}' if role else ''}"
    if question.kind == "seat":
        return [("Answer", f"concilio answer {run} --text TEXT")]
    choose = f" --choose {'|'.join(question.options)}" if question.kind == "tie" else ""
    return [
        ("Approve", f"concilio approve {run}{choose} --reason TEXT"),
        ("Reject", f"concilio reject {run} --reason TEXT"),
    ]
