"""A run as a decision record in the layout of MADR 4, for a team to keep in its repository."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote

from concilio.audit.explanation import untaken
from concilio.audit.prose import as_markdown, bullets, document, gist, literal, quoted
from concilio.ceremony.steps import DeliberateConfig
from concilio.journal import phrases
from concilio.journal.record import Objection, Position, Record, Step
from concilio.journal.summary import title_of
from concilio.text.strings import escape_controls, excerpt, first_few, one_line

LONGEST_CONTEXT = 4000
MOST_SOURCES = 30
STATUSES = {"completed": "accepted", "rejected": "rejected", "cancelled": "rejected"}


def link_to(page: str) -> str:
    return f"[{literal(page)}]({quote(page)})"


def _reference(record: Record, page: str) -> str:
    """Another record's name is made of its question, which may hold what this one has erased."""
    return f"ADR-{page.partition('-')[0]}" if record.redactions else link_to(page)


def decision_record(record: Record, signed: str | None = None, earlier: str | None = None) -> str:
    """`signed` names its JSON beside it, and `earlier` the record that it supersedes."""
    parts = [_front_matter(record), f"# {literal(title_of(record))}", *_context(record)]
    if step := record.proposed:
        parts += [*_options(record, step), *_outcome(record, step, signed), *_other_cases(step)]
    else:
        parts += [
            "## Decision Outcome",
            literal(f"None. The run is {record.status}. {record.reason or ''}"),
        ]
    check = (
        f"`concilio verify {signed}` checks the signed record beside this one"
        if signed
        else (f"`concilio export {record.id[:8]} --format json` writes the signed record")
    )
    more = [
        *([f"It supersedes {_reference(record, earlier)}."] if earlier else []),
        *map(literal, phrases.caveats(record)),
        f"Run `{record.id}`: {literal(phrases.spending(record.usage))}.",
        f"This page is not signed; {check}.",
    ]
    return document([*parts, "## More Information", bullets(more)])


def _front_matter(record: Record) -> str:
    status = STATUSES.get(record.status, "proposed")
    approvers = [it.decision.by for it in record.questions if it.decision and it.kind != "seat"]
    asker = None if any(it.kind != "seat" for it in record.questions) else record.requested_by
    people = dict.fromkeys(it.name for it in approvers or filter(None, [asker]))
    seats = (seat for step in record.steps for seat in step.council.seats)
    fields = {
        "status": f"superseded by run {record.superseded_by[:8]}"
        if record.superseded_by
        else status,
        "date": f"{record.ended or record.started:%Y-%m-%d}",
        "decision-makers": ", ".join(people),
        "consulted": ", ".join(
            dict.fromkeys(f"{it.name} ({it.model or 'a person'})" for it in seats)
        ),
    }
    lines = (
        f"{name}: {json.dumps(escape_controls(one_line(text)), ensure_ascii=False)}"
        for name, text in fields.items()
    )
    return "\n".join(["---", *lines, "---"])


def _context(record: Record) -> Iterator[str]:
    yield "## Context and Problem Statement"
    task = (
        step.task if (step := record.proposed) else record.definition.steps[0].config.task
    ) or ""
    for name, text in [("", task), *record.inputs.items()]:
        cut = text[:LONGEST_CONTEXT] + "…" * (len(text) > LONGEST_CONTEXT)
        yield f"**{literal(name)}**" if name else ""
        yield quoted(as_markdown(cut)) if cut else ""
    names = [literal(it.in_repository or it.origin or it.id) for it in record.sources]
    yield f"Sources: {phrases.listed(first_few(names, MOST_SOURCES))}." if names else ""


def _held(step: Step) -> list[Position]:
    return [
        it for it in step.positions if step.agreement and (it.seats or it is step.winning_position)
    ]


def _options(record: Record, step: Step) -> Iterator[str]:
    config = record.definition.step(step.id).config
    if isinstance(config, DeliberateConfig):
        drivers = [*config.constraints, *(config.judge.criteria if config.judge else ())]
        yield from ["## Decision Drivers", bullets(map(literal, drivers))] if drivers else []
    options = [f"{it.text} ({phrases.holders(step, it)})" for it in _held(step)]
    drafts = [
        f"{it.author}: {it.position or gist(it.text, 160)}"
        for it in step.proposals
        if not it.copy_of
    ]
    options = [*(options or drafts), *(f"{it} (no seat took it)" for it in untaken(record, step))]
    yield from ["## Considered Options", bullets(map(literal, options))] if options else []


def _outcome(record: Record, step: Step, signed: str | None) -> Iterator[str]:
    yield "## Decision Outcome"
    verb = "Chosen" if record.status == "completed" else "Proposed"
    chosen = f'{verb} option: "{step.position}". ' if step.position else ""
    yield literal(f"{chosen}The result is {step.outcome}: {phrases.firmness(step)}.")
    yield quoted(as_markdown(step.text or ""))
    yield "Its citations, each looked up:" if step.citations else ""
    yield bullets(literal(phrases.cited(it)) for it in step.citations)
    for question in record.questions:
        if (it := question.decision) and question.kind != "seat":
            verb = "approved" if it.approved else "rejected"
            yield literal(
                f"On {it.at:%Y-%m-%d}, {it.by.name} {verb} `{question.subject}`: {it.text}"
            )
    yield "### Consequences"
    risks = [_risk(it) for it in {it.text: it for it in step.open_objections}.values()]
    yield bullets(risks) or (
        "No objection is still open." if step.reviewed else "It was not critiqued."
    )
    cited = phrases.listed([*dict.fromkeys(it.place or "" for it in step.citations if it.found)])
    sentences = re.split(r"(?<=[.!?])\s+(?!\[assumed)|\n", step.text or "")
    assumed = [excerpt(it.replace(" [assumed]", ""), 400) for it in sentences if "[assumed]" in it]
    reversals = [
        *([f"The words that it cites change, at {cited}."] if cited else []),
        *(f"This assumption is false: {it.strip()}" for it in assumed),
        *(["A risk above proves worse than was thought."] if risks else []),
        *(f'The case for "{it.text}", below, proves the stronger.' for it in _dissenting(step)),
    ]
    yield "### Confirmation"
    yield (
        "Revisit this decision if:"
        if reversals
        else "The council named nothing that would reverse it."
    )
    yield bullets(map(literal, reversals))
    if any(it.path for it in record.sources):
        yield f"`concilio stale {signed or record.id[:8]}` says whether its sources have changed."


def _risk(objection: Objection) -> str:
    note = f": {objection.note}" if objection.note else ""
    answer = f"{objection.severity}, from {objection.by}; {phrases.answer_to(objection)}{note}"
    opening = "Disputed:" if objection.answer == "rebutted" else "Bad, because"
    return literal(f"{opening} {objection.text} ({answer})")


def _dissenting(step: Step) -> list[Position]:
    return [it for it in _held(step) if it is not step.winning_position]


def _other_cases(step: Step) -> Iterator[str]:
    yield from ["## Pros and Cons of the Options"] if _dissenting(step) else []
    for held in _dissenting(step):
        case = step.proposal(held.proposal or held.drafts[0])
        yield f"### {literal(held.text)}"
        yield literal(f"The dissent, by {phrases.listed(held.seats)}:")
        yield from [quoted(as_markdown(case.text)), bullets(map(_risk, case.unfixed))]
