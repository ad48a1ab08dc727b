"""An explanation as the terminal shows it."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from concilio.audit.changes import Piece, abridged
from concilio.audit.explanation import Explanation, StepExplanation, decided
from concilio.audit.history import HistoryEntry, ProposalHistory
from concilio.audit.prose import gist
from concilio.cli.report import citation_parts, heading, lead
from concilio.cli.terminal import badge, grid, line, out, prose
from concilio.journal import phrases
from concilio.text.strings import excerpt, one_line

GIST = 300
MOST_PIECES = 13
MARKS = {True: ("✓ ", "green"), False: ("✗ ", "red"), None: ("? ", "yellow")}


def indented(depth: int, text: Text) -> RenderableType:
    """A terminal wraps it under its own start. A pipe gets it on one line."""
    if out.is_terminal:
        return Padding(text, (0, 0, 0, depth * 2), expand=False)
    return line("  " * depth, text)


def _shortened(text: str, *, full: bool) -> str:
    return one_line(text) if full else excerpt(text, GIST)


def marked(pieces: list[Piece], *, full: bool) -> Text:
    """Changes in the marks of `git diff --word-diff`, which survive a pipe."""
    forms = {"same": ("{} ", "dim"), "removed": ("[-{}-] ", "red"), "added": ("{{+{}+}} ", "green")}
    pieces = [p for p in (pieces if full else abridged(pieces)) if p.text.strip()]
    parts = [
        (form.format(_shortened(piece.text, full=full)), style)
        for piece in (pieces if full else pieces[:MOST_PIECES])
        for form, style in [forms[piece.kind]]
    ]
    text = line(*parts, ("… and more", "dim") if len(parts) < len(pieces) else None)
    text.rstrip()
    return text


def explanation_parts(why: Explanation, *, full: bool, one_step: bool) -> Iterator[RenderableType]:
    yield line((why.ceremony, "bold"), "  ", badge(why.status), (f"  {why.id}", "dim"))
    yield line(_shortened(why.about, full=full))
    if len(why.path) > 2:
        yield line((" → ".join(why.path), "dim"))
    yield from (line((caveat, "yellow")) for caveat in why.caveats)
    if why.reason and not one_step:
        yield line(badge(why.status), ": ", why.reason)
    # The decision comes first. In a run of several steps, the others are told in short.
    featured = why.decision or next(reversed(why.steps), None)
    for account in why.steps:
        if one_step or full or account is featured:
            yield from _account(account, why, full=full)
    earlier = [a for a in why.steps if a is not featured and not (one_step or full)]
    if earlier:
        yield from ["", heading("The other steps")]
    for account in earlier:
        yield from _in_short(account)
    if why.questions or why.acts:
        yield from ["", heading("People")]
    for question in why.questions:
        said = question.decision.text if question.decision else question.prompt
        yield line(
            (question.subject, "bold"), f" {decided(question)}: {_shortened(said, full=full)}"
        )
    yield from map(line, why.acts)
    took = [] if why.seconds is None else [phrases.duration(why.seconds)]
    effort = " · ".join([*took, phrases.spending(why.usage), *why.models])
    yield line((f"\nThe run: {effort}", "dim"))
    if earlier:
        yield line(("More: ", "dim"), (f"concilio why {why.id[:8]} STEP", "bold"), ", or --full")


def _in_short(account: StepExplanation) -> Iterator[RenderableType]:
    yield ""
    yield line((account.name, "bold"), " ", badge(account.outcome), ": ", account.firmness)
    if result := account.position or account.text:
        yield indented(1, line(gist(result, GIST // 2)))
    yield from (indented(1, line((said, "yellow"))) for said in account.dissent)
    for entry in account.standings[0].ledger if account.winner else ():
        yield from _entry(entry)


def _account(account: StepExplanation, why: Explanation, *, full: bool) -> Iterator[RenderableType]:
    yield from ["", heading(f"Decision, in {account.name}" if account.decisive else account.name)]
    if account.task and account.task != why.about:
        yield line(("task: ", "dim"), account.task if full else excerpt(account.task, GIST))
    firmness = line(badge(account.outcome or "open"), ": ", account.firmness)
    yield from lead(account.position, firmness, account.dissent, account.text)
    yield from citation_parts(account.citations)
    for note in account.notes:
        weighty = line(("! ", "yellow") if note.doubt else MARKS[True], note.text)
        yield indented(1, line((f"· {note.text}", "dim")) if note.routine else weighty)
    for answer in account.better_answers:
        yield from [line(("The answer that beat it:", "yellow")), prose(answer)]
    if account.reason and account.reason not in (why.reason or ""):
        yield indented(1, line(account.reason))
    for gap in account.gaps:
        yield indented(1, line(("No reply from ", "yellow"), gap))
    yield from (indented(1, line((f"· {said}", "dim"))) for said in account.lookups)
    for standing in account.standings:
        yield from _standing(standing, full=full)
    if account.briefs:
        table = grid("", "", "")
        for brief in account.briefs:
            end = brief.answer if brief.accepted else "; ".join(brief.reasons)
            mark = MARKS[brief.accepted or (False if brief.reasons else None)]
            table.add_row(
                line(mark, brief.id), line(brief.question), line(_shortened(end or "", full=full))
            )
        yield Group("", table)
    for execution in account.executions:
        said = _shortened(execution.output or "no output", full=full)
        yield indented(1, line(MARKS[execution.ok], f"{execution.executor}: {said}"))
    if len(why.steps) > 1 or account.usage != why.usage:
        took = "" if account.seconds is None else f"{phrases.duration(account.seconds)} · "
        yield line((f"\nThis step: {took}{phrases.spending(account.usage)}", "dim"))


def _standing(standing: ProposalHistory, *, full: bool) -> Iterator[RenderableType]:
    score = "" if standing.score is None else f", score {standing.score:.2f}"
    yield ""
    yield line(
        (standing.author, "bold"),
        (" (winner)", "bold green") if standing.won else None,
        f": {standing.fate}",
        (f"  ({standing.id}, {standing.model or 'a person'}{score})", "dim"),
    )
    if standing.position:
        yield indented(1, line(("Position: ", "dim"), standing.position))
    if not standing.won:
        yield prose(standing.text) if full else indented(1, line(gist(standing.text, GIST)))
    for entry in standing.ledger:
        yield from _entry(entry)
        if entry.changes and (standing.won or full):
            yield indented(2, marked(entry.changes, full=full))
    for skipped in standing.skipped:
        yield indented(1, line((skipped, "yellow")))
    checks = [
        line(MARKS[v.passed], v.validator, f": {v.reason}" if v.reason else None)
        for v in standing.verdicts
    ]
    if checks:
        yield indented(1, line(("Checks: ", "dim"), line("  ").join(checks)))
    for reason in standing.reasons:
        yield indented(1, line(reason))


def _entry(entry: HistoryEntry) -> Iterator[RenderableType]:
    yield indented(1, line((f"{entry.title}: {entry.effect}", "dim")))
    for objection in entry.objections:
        yield indented(2, line(badge(objection.severity), f": {objection.text}"))
        note = f": {objection.note}" if objection.note else None
        yield indented(3, line("→ ", badge(objection.end, phrases.answer_to(objection)), note))
    for verdict in entry.failed:
        yield indented(2, line(MARKS[False], f"{verdict.validator}: {verdict.reason}"))
