"""The sentences in which every view of a record says the same things the same way."""

import shlex
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from concilio.ceremony.kinds import kind_of
from concilio.journal.record import Gap, Question, Record, Step, Usage
from concilio.journal.values import Failure, Ranking
from concilio.text.strings import count


def firmness(step: Step) -> str:
    """How the step's result came about and how far to trust it, in a sentence."""
    said = _deliberated(step, step.ranking) if step.ranking else _otherwise(step)
    if step.chosen:
        act = "overrode the judge and chose" if step.chosen.override else "chose"
        said += f"; {step.chosen.by} {act} {step.proposal(step.chosen.proposal).author}"
    return f"{said} ({step.attendance} seats)" if step.attendance else said


def _deliberated(step: Step, ranking: Ranking) -> str:
    def author(name: str | None) -> str:
        return step.proposal(name).author if name else "nobody"

    by_rule = f"; the tie rule picked {author(step.winner)}"
    settled = by_rule if step.winner and not step.chosen else ""
    match ranking.outcome:
        case "clear" | "lean":
            share = round(ranking.preference or 0, 2)
            return (
                f"the judge preferred {author(ranking.winner)} to {author(ranking.rival)}, "
                f"the closest rival, by {share:.2f} to {1 - share:.2f}"
            )
        case "tied":
            names = listed([author(name) for name in ranking.tied])
            why = " (it followed the order shown)" if ranking.follows_order else ""
            return f"the judge could not separate {names}{why}{settled}"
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


def _otherwise(step: Step) -> str:
    plain = {"COMPLETED": "the step completed", "FAILED": "the step failed"}
    return kind_of(step.kind).explain(step) or plain.get(step.status, "not finished")


def robustness(step: Step) -> str | None:
    """Whether the winner rests on one order of showing, or on one judge."""
    if not (step.ranking and (checked := step.ranking.robustness)) or step.outcome == "tied":
        return None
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


def spending(usage: Usage) -> str:
    known = usage.input_tokens is not None and usage.output_tokens is not None
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out" if known else None
    return f"{count(usage.calls, 'call')} · {tokens or 'tokens unknown'} · {money(usage.cost)}"


def caveats(record: Record) -> list[str]:
    """What a reader must know before trusting this run at all."""
    notes = []
    if record.attribution == "unattributed":
        notes.append("No key that is trusted here wrote this run: any of it may be forged.")
    for adoption in record.adoptions:
        events = f"events {adoption.since} to {adoption.through}"
        notes.append(f"This run was adopted: no trusted key wrote {events}.")
    if "noop" in record.models:
        notes.append("`noop` only echoes: this run tries the ceremony's flow and decides nothing.")
    if record.setup.fast:
        notes.append(
            "Fast protocol: short critiques, no revision for minor objections, "
            "no reasons from the judge."
        )
    if used := record.fallbacks_used:
        notes.append(f"Fell back on {listed(used)}.")
    if record.redactions:
        notes.append("Some text in this record was redacted.")
    return notes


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
        f"the winner {verbs[b.outcome]} {rivals[b.against]} (preference {b.preference:.2f})"
        for b in step.baselines
    ]


def step_name(step: Step) -> str:
    return step.id if step.visit == 1 else f"{step.id} (visit {step.visit})"


def commands_for(record: Record, question: Question) -> list[tuple[str, str]]:
    """The commands that answer a question, each with a label."""
    which = f" --for {shlex.quote(question.subject)}" if len(record.waiting_for) > 1 else ""
    role = record.definition.guards[question.subject].role if question.kind == "approval" else None
    run = f"{record.id[:8]}{which}{f' --role {shlex.quote(role)}' if role else ''}"
    if question.kind == "seat":
        return [("Answer", f"concilio answer {run} --text TEXT")]
    choose = f" --choose {'|'.join(question.options)}" if question.kind == "tie" else ""
    return [
        ("Approve", f"concilio approve {run}{choose} --reason TEXT"),
        ("Reject", f"concilio reject {run} --reason TEXT"),
    ]
