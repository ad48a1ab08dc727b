"""A result's citations for a page: each with its passage, and linked from the text."""

from typing import NamedTuple

from markdown_it.common.utils import escapeHtml
from markupsafe import Markup

from concilio.audit.prose import as_html
from concilio.journal.citations import Evidence, claims_in
from concilio.journal.phrases import cited
from concilio.journal.record import Step


class Cited(NamedTuple):
    anchor: str
    found: bool
    label: str
    passage: tuple[str, str, str] | None
    """The text before the words, the words, and the text after them."""


def passages(step: Step, evidence: Evidence, number: int) -> list[Cited]:
    """`number` is the step's place in the run."""
    shown = []
    for index, citation in enumerate(step.citations, 1):
        source, parts = evidence.source(citation.source), None
        if source and (found := evidence.passage(citation)):
            span, (start, end) = found
            parts = (
                source.text[span.start : start],
                source.text[start:end],
                source.text[end : span.end],
            )
        shown.append(Cited(f"cited-{number}-{index}", citation.found, cited(citation), parts))
    return shown


def linked(step: Step, number: int) -> Markup:
    """Its result as HTML, in which each citation leads to its passage."""
    html, indexes = (
        str(as_html(step.text or "")),
        {it.quote: n for n, it in enumerate(step.citations, 1)},
    )
    claims = {it.written: it for it in reversed(list(claims_in(step.text or ""))) if it.quote}
    for claim in claims.values():
        if index := indexes.get(claim.quote):
            written, tone = (
                escapeHtml(claim.written),
                "" if step.citations[index - 1].found else " false",
            )
            link = f'<a class="cite{tone}" href="#cited-{number}-{index}">{written}</a>'
            html = html.replace(written, link)
    return Markup(html)
