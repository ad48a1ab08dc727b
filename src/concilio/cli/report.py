"""A run as the terminal shows it: the decision, how firm it was, and what to do next."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.rule import Rule
from rich.text import Text

from concilio.cli.terminal import badge, emit, grid, line, out, print_json, prose
from concilio.journal import phrases
from concilio.journal.figures import seconds_of
from concilio.journal.phrases import step_name
from concilio.journal.record import Question, Record, Step
from concilio.journal.summary import about
from concilio.journal.values import FINISHED, Citation
from concilio.rules.versions import is_stuck
from concilio.text.strings import count, excerpt
lazy from concilio.audit import approval
lazy from concilio.audit.prose import gist
lazy from concilio.cli import approval_view

EXIT_STATUS = {"completed": 0, "running": 0, "waiting": 3, "interrupted": 130}
MARKS = {"COMPLETED": ("✓", "green"), "FAILED": ("✗", "red"), "WAITING_FOR_HUMAN": ("?", "yellow")}


def present(record: Record, *, json: bool, whole: bool = False) -> int:
    """Print a run, and return the exit status that goes with it."""
    if json:
        print_json(record)
    else:
        emit(_report(record, whole))
    return EXIT_STATUS.get(record.status, 1)


def heading(text: str) -> RenderableType:
    title = line((text, "bold"))
    return Rule(title, align="left", style="dim") if out.is_terminal else line(f"== {text} ==")


def step_cells(record: Record, step: Step) -> list[Text]:
    seconds = seconds_of(record, step)
    return [
        line(MARKS.get(step.status, ("·", "dim")), " ", step_name(step)),
        badge(step.outcome or step.status.lower().replace("_", " ")),
        line((phrases.duration(seconds), "dim") if seconds is not None else ""),
        _winner(step),
    ]


def _winner(step: Step) -> Text:
    """The usual outcomes in a few words, and any other in full."""
    ranking, winner = step.ranking, step.winning
    if step.agreement and step.position and (held := step.winning_position) and not step.chosen:
        return line(excerpt(step.position, 80), (f" ({phrases.holders(step, held)})", "dim"))
    if not (ranking and ranking.rival and winner) or step.chosen or step.attendance:
        return line(phrases.firmness(step) if ranking or step.ended else "")
    if ranking.tied:
        others = [step.proposal(name).author for name in ranking.tied if name != winner.id]
        return line(
            winner.author, (f" by the tie rule, level with {phrases.listed(others)}", "dim")
        )
    rival, by = step.proposal(ranking.rival).author, phrases.margin(step, ranking.preference or 0)
    return line(winner.author, (f" over {rival}, {by}", "dim"))


def _report(record: Record, whole: bool) -> Iterator[RenderableType]:
    yield line((record.ceremony, "bold"), "  ", badge(record.status), (f"  {record.id}", "dim"))
    asks = [it.shown for it in record.waiting_for if it.kind != "seat"]
    if whole and not asks:  # A question comes with the whole request.
        yield from _given(record)
    else:
        yield line(excerpt(about(record), 240))
    if len(record.steps) > 1 or record.status != "completed":
        steps = grid("", "", "", "")
        for step in record.steps:
            steps.add_row(*step_cells(record, step))
        if record.steps:
            yield Group("", steps)
    decision = record.decisive
    for step in record.steps:
        if step is decision:
            yield from _result(step, "Decision")
        elif (
            step.text is not None
            and (whole or step.acts)
            and not any(step.text in it for it in asks)
        ):
            yield from _result(step, step_name(step))
    yield from _people(record)
    if record.reason and not record.waiting_for:
        yield line("\n", badge(record.status), ": ", record.reason)
    yield ""
    for note in phrases.caveats(record):
        yield line((note, "yellow"))
    took = [] if (seconds := seconds_of(record)) is None else [phrases.duration(seconds)]
    yield line((" · ".join([*took, phrases.spending(record.usage), *record.models]), "dim"))
    for label, command in _next_steps(record, whole):
        yield line((f"{label}: ", "dim"), (command, "bold"))


def _given(record: Record) -> Iterator[RenderableType]:
    who = f" by {record.requested_by.name}" if record.requested_by else ""
    yield line((f"Started {record.started.astimezone():%Y-%m-%d %H:%M}{who}", "dim"))
    if len(record.definition.steps) == 1 and (task := record.definition.steps[0].config.task):
        yield line(("task: ", "dim"), excerpt(task, 600))
    for name, text in record.inputs.items():
        yield line((f"{name}: ", "dim"), excerpt(text, 600))
    if record.sources:
        yield line(("sources: ", "dim"), excerpt(", ".join(s.id for s in record.sources), 600))
    if record.skipped:
        skipped = ", ".join(f"{file.path} ({file.reason})" for file in record.skipped)
        yield line(("skipped: ", "dim"), excerpt(skipped, 600))


def lead(
    position: str | None, firmness: Text, dissent: Sequence[str], text: str | None
) -> Iterator[RenderableType]:
    """A result: first what was chosen, by whom and against whom, and then the case for it."""
    if position:
        yield from [line((position, "bold")), firmness]
        yield from (line((said, "yellow")) for said in dissent)
    if text:
        yield from [*[""] * bool(position), prose(text), ""]
    if not position:
        yield firmness
        yield from (line((said, "yellow")) for said in dissent)


def citation_parts(citations: Sequence[Citation]) -> Iterator[RenderableType]:
    if citations:
        found = sum(it.found for it in citations)
        yield line((f"{found:,} of {count(len(citations), 'citation')} found:", "bold"))
    for it in citations:
        yield line("  ", ("✓ ", "green") if it.found else ("✗ ", "red"), phrases.cited(it))


def _result(step: Step, title: str) -> Iterator[RenderableType]:
    yield from ["", heading(title)]
    firmness = line(badge(step.outcome), ": ", phrases.firmness(step))
    yield from lead(step.position, firmness, phrases.dissent(step), step.text)
    yield from citation_parts(step.citations)
    if step.ranking and step.ranking.robustness and not step.ranking.robustness.holds:
        yield from [line((said, "yellow")) for said in [phrases.robustness(step)] if said]
    for said in [*phrases.baselines(step), *(step.winning.skipped if step.winning else ())]:
        yield line((said, "dim"))
    for baseline in (it for it in step.baselines if it.outcome == "worse"):
        yield from [line(("The answer that beat it:", "yellow")), prose(baseline.text)]
    for gap in phrases.gaps(step.gaps):
        yield line(("No reply from ", "yellow"), gap)
    for brief in step.briefs:
        if not brief.accepted:
            yield line(badge("rejected"), f" {brief.id}: {'; '.join(brief.reasons)}")
    if objections := step.open_objections:
        yield line((f"{count(len(objections), 'objection')} still open:", "bold"))
        table = grid("", "")
        for o in objections:
            answer = f" ({o.by}; {phrases.answer_to(o)}{': ' + o.note if o.note else ''})"
            table.add_row(line("  ", badge(o.severity)), line(o.text, (answer, "dim")))
        yield table
    elif step.reviewed:
        yield line(("No objection is still open.", "dim"))


def question_parts(record: Record, question: Question) -> Iterator[RenderableType]:
    yield from ["", heading("Waiting for a person"), *approval_view.before(record, question)]
    yield from [*(prose(it.strip()) for it in approval.parts_shown(record, question)), ""]
    if len(question.options) > 1 and (step := record.step_of(question)):
        yield from _options(record, step, question)
    yield from [line((question.prompt, "bold")), *approval_view.after(record, question)]


def _options(record: Record, step: Step, question: Question) -> Iterator[RenderableType]:
    if question.kind == "tie" and step.ranking and all(map(step.ranking.allows, question.options)):
        return  # The question has shown each of them whole.
    table = grid("", "", "", "")
    for proposal in map(step.proposal, question.options):
        weighed = proposal.score is not None and phrases.is_weighed(step)
        score = f"{proposal.score:.2f}" if weighed else ""
        won = (" (winner)", "green") if proposal.id == step.winner else None
        case = line(proposal.position and (f"{proposal.position}: ", "bold"), gist(proposal.text))
        cells = [line(proposal.author, won), line(score), case]
        table.add_row(line((proposal.id, "bold")), *cells)
    whole = f"Each in full: concilio why {record.id[:8]} {step.key} --full"
    yield Group(table, line((whole, "dim")), "")


def _people(record: Record) -> Iterator[RenderableType]:
    decided = [(q, q.decision) for q in record.questions if q.decision and q.kind != "seat"]
    acts = phrases.acts(record)
    yield from [""] if decided or acts else []
    for question, decision in decided:
        verdict = badge("approved" if decision.approved else "rejected")
        void = None if decision.attributed else (" (no trusted key vouches for this)", "yellow")
        yield line(
            f"{question.subject}: ", verdict, f" by {decision.by.name}: {decision.text}", void
        )
    for act in acts:
        yield line((f"{act.at.astimezone():%Y-%m-%d %H:%M} ", "dim"), f"{act.by} {act.what}")
    for question in record.waiting_for:
        yield from question_parts(record, question)


def _next_steps(record: Record, whole: bool) -> Iterator[tuple[str, str]]:
    run = record.id[:8]
    if record.attribution == "unattributed" and record.status not in FINISHED:
        yield "Read it", f"concilio why {run} --full"
        yield "Then, to answer for it", f"concilio resume {run} --adopt"
        return
    for question in record.waiting_for:
        yield from phrases.commands_for(record, question)
    if record.status == "waiting" and not record.waiting_for:
        setup = record.setup
        calls = setup.max_calls is not None and record.usage.calls >= setup.max_calls
        yield "Go on", f"concilio resume {run} {'--max-calls N' if calls else '--budget USD'}"
    elif record.status in ("failed", "interrupted") and not is_stuck(record):
        yield "Go on", f"concilio resume {run}"
    if record.superseded_by:
        yield "What stands now", f"concilio show {record.superseded_by[:8]}"
    if record.supersedes and record.status == "completed":
        yield "What changed", f"concilio diff {record.supersedes[:8]} {run}"
    yield ("Explain", f"concilio why {run}") if whole else ("Reopen", f"concilio show {run}")
