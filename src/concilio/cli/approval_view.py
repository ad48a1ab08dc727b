"""What the terminal shows around a question, so that an answer is given in full knowledge."""

from collections.abc import Iterator

from rich.console import RenderableType

from concilio.audit import approval
from concilio.audit.changes import extent
from concilio.cli.terminal import line
from concilio.cli.why_view import marked
from concilio.journal.record import Question, Record
from concilio.prompts.stances import POSITION_LABEL
from concilio.text.strings import excerpt, first_few

LONGEST_INPUT = 4000


def before(record: Record, question: Question) -> Iterator[RenderableType]:
    """The request, and any earlier rejection. A seat's question holds all that the seat may see."""
    if question.kind == "seat":
        return
    if record.requested_by:
        yield line((f"Requested by {record.requested_by.name}", "dim"))
    for name, text in approval.request(record):
        if len(text) > LONGEST_INPUT:
            rest = f" All {len(text):,} characters: concilio export {record.id[:8]} --format html"
            yield line((f"{name}: ", "dim"), excerpt(text, LONGEST_INPUT), (rest, "yellow"))
        elif text:
            yield line((f"{name}: ", "dim"), text)
    if record.sources:
        yield line(("sources: ", "dim"), ", ".join(first_few([it.id for it in record.sources], 20)))
    if back := approval.sent_back(record, question):
        no = back.rejections[-1]
        yield line((f"{no.by.name} rejected the last version: ", "yellow"), no.text)
        for name, pieces in back.changed.items():
            yield from [line((f"Since then, in {name}: {extent(pieces)}", "dim"))]
            yield marked(pieces, full=False)
        if not back.changed:
            yield line(("No result has changed since.", "yellow"))
    yield ""


def after(record: Record, question: Question) -> Iterator[RenderableType]:
    if asked := approval.position_asked(record, question):
        what = "the option that you take" if asked.options else "your choice in a few words"
        yield line((f'End it with a line "{POSITION_LABEL}" and {what}.', "dim"))
    if question.kind != "seat":
        no = approval.rejecting(record, question)
        yield line((f"If you reject it: {no.effect}", "dim"))
