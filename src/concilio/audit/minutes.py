"""A run as Markdown minutes: a decision record for a pull request."""

from collections.abc import Iterator

from concilio.audit.explanation import Explanation, StepExplanation, decided, explain
from concilio.audit.history import ProposalHistory, checked
from concilio.audit.prose import as_markdown, bullets, document, fenced, literal, quoted, table
from concilio.journal import phrases
from concilio.journal.record import Objection, Record
from concilio.text.strings import count, excerpt

LONGEST_INPUT = 2000
MOST_SOURCES = 50


def minutes(record: Record, step: str | None = None) -> str:
    """With `step`, only that step's part of them."""
    why = explain(record, step)
    if step is not None:
        told = [part for account in why.steps for part in _step(account, whole=True)]
        return document([*_heading(why), *told, *_approvals(why)])
    parts = [*_heading(why), *_decision(why), *_context(record), *_approvals(why), *_course(why)]
    for account in why.steps:
        parts += _step(account, whole=not account.decisive)
    parts += [
        "## Record",
        f"Run `{record.id}`, with {literal(phrases.listed(why.models)) or 'no model'}. "
        "These minutes are a summary, and not signed. For the whole record, "
        f"`concilio export {record.id[:8]} --format json` writes a file that "
        "`concilio verify` checks.",
    ]
    return document(parts)


def _heading(why: Explanation) -> Iterator[str]:
    yield f"# {literal(why.ceremony)}: {literal(excerpt(why.about, 90))}"
    by = f", requested by {literal(why.requested_by)}" if why.requested_by else ""
    took = [phrases.duration(why.seconds)] if why.seconds is not None else []
    yield bullets(
        [
            f"**Status:** {why.status}",
            f"**Date:** {why.started:%Y-%m-%d}{by}",
            f"**Effort:** {literal(' · '.join([*took, phrases.spending(why.usage)]))}",
            *(f"**Caveat:** {literal(caveat.replace('`', ''))}" for caveat in why.caveats),
        ]
    )


def _decision(why: Explanation) -> Iterator[str]:
    if (decision := why.decision) is None:
        yield "## No decision"
        yield fenced(why.reason) if why.reason else f"The run is {why.status}."
        return
    yield "## Decision"
    yield from _result(decision)
    if decision.open_objections:
        yield "### Objections still open"
        yield bullets([_objection(objection) for objection in decision.open_objections])
    elif decision.reviewed:
        yield "No objection is still open."


def _result(account: StepExplanation) -> Iterator[str]:
    yield f"**{literal(account.position)}**" if account.position else ""
    yield f"**{(account.outcome or 'open').replace('_', ' ')}:** {literal(account.firmness)}."
    yield from map(literal, account.dissent)
    yield quoted(as_markdown(account.text)) if account.text else ""
    yield from ["Citations, each looked up:"] if account.citations else []
    yield bullets([literal(phrases.cited(it)) for it in account.citations])
    yield from (
        ["Notes:"] if account.citations and not all(it.routine for it in account.notes) else []
    )
    yield bullets([literal(note.text) for note in account.notes if not note.routine])
    for answer in account.better_answers:
        yield from ["The answer that beat it:", quoted(as_markdown(answer))]
    routine = "; ".join(note.text for note in account.notes if note.routine)
    yield f"Note: {literal(routine.rstrip('.'))}." if routine else ""


def _objection(objection: Objection) -> str:
    note = f": {literal(objection.note)}" if objection.note else ""
    return (
        f"**{objection.severity}**, from {literal(objection.by)}: {literal(objection.text)} "
        f"→ **{phrases.answer_to(objection)}**{note}"
    )


def _context(record: Record) -> Iterator[str]:
    if record.inputs or record.sources or record.skipped:
        yield "## Context"
    for name, text in record.inputs.items():
        cut = f", the first {LONGEST_INPUT:,} characters" if len(text) > LONGEST_INPUT else ""
        yield from [f"**{literal(name)}**{cut}", quoted(as_markdown(text[:LONGEST_INPUT]))]
    files = [f"Source {literal(s.id)}, SHA-256 {literal(s.sha256[:12])}" for s in record.sources]
    files += [f"Skipped {literal(f.path)}: {literal(f.reason)}" for f in record.skipped]
    more = [f"and {len(files) - MOST_SOURCES:,} more"] if len(files) > MOST_SOURCES else []
    yield bullets([*files[:MOST_SOURCES], *more])


def _approvals(why: Explanation) -> Iterator[str]:
    lines = []
    for question in why.questions:
        decision = question.decision
        said = decision.text if decision and question.kind != "seat" else ""
        when = f", {decision.at:%Y-%m-%d %H:%M} UTC" if decision else ""
        lines.append(literal(f"{question.subject}: {decided(question)}{when}. {said}"))
    lines += map(literal, why.acts)
    yield from ["## People", bullets(lines)] if lines else []


def _course(why: Explanation) -> Iterator[str]:
    yield from ["## How it was reached"] if why.steps else []
    if len(why.steps) > 1:
        yield literal(" → ".join(why.path))
        rows = [
            [
                literal(account.name),
                account.outcome or "not finished",
                literal(excerpt(account.position or account.winner or "", 80)),
                str(len(account.open_objections)) if account.winner else "",
                "" if account.seconds is None else phrases.duration(account.seconds),
                literal(phrases.cost_of(account.usage)),
            ]
            for account in why.steps
        ]
        yield table(["Step", "Outcome", "Result", "Open objections", "Time", "Cost"], rows)


def _step(account: StepExplanation, *, whole: bool) -> Iterator[str]:
    yield f"### {literal(account.name)}"
    if account.task:
        yield f"**Task:** {literal(excerpt(account.task, LONGEST_INPUT))}"
    if whole:
        yield from _result(account)
    yield fenced(account.reason) if account.reason else ""
    yield bullets([f"No reply from {literal(gap)}" for gap in account.gaps])
    yield bullets(list(map(literal, account.lookups)))
    if account.standings:
        rows = [
            [
                f"**{literal(s.author)}**" if s.won else literal(s.author),
                literal(s.model or "a person"),
                "" if s.score is None else f"{s.score:.2f}",
                literal(s.fate),
            ]
            for s in account.standings
        ]
        yield table(["Proposal", "Model", "Score", "Fate"], rows)
    for standing in account.standings:
        yield from _standing(standing)
    yield bullets(
        [
            literal(f"Brief {brief.id}, {brief.question} Accepted: {brief.answer}")
            if brief.accepted
            else literal(f"Brief {brief.id}, {brief.question} Rejected: {'; '.join(brief.reasons)}")
            for brief in account.briefs
        ]
    )


def _standing(standing: ProposalHistory) -> Iterator[str]:
    """The winner's history is in the open. Each alternative folds away."""
    lines = []
    for entry in standing.ledger:
        lines.append(literal(f"{entry.title}: {entry.effect}"))
        details = [
            *map(_objection, entry.objections),
            *(literal(checked(verdict)) for verdict in entry.failed),
        ]
        lines[-1] += "".join(f"\n  - {detail}" for detail in details)
    lines += map(literal, standing.skipped)
    lines += [
        literal(f"Check {checked(verdict)}") for verdict in standing.verdicts if not verdict.passed
    ]
    lines += map(literal, standing.reasons)
    if standing.won:
        yield from [f"How {literal(standing.author)}'s proposal got there:", bullets(lines)]
        return
    raised = count(sum(len(entry.objections) for entry in standing.ledger), "objection")
    yield f"<details><summary>Alternative {standing.id}, with {raised}</summary>"
    yield f"By {literal(standing.author)}:"
    yield from [quoted(as_markdown(standing.text)), bullets(lines), "</details>"]
