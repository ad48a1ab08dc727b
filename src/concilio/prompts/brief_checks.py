"""The check at the door: a plan, a worker's answer or a join gets in only if it is sound."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from concilio.ceremony.steps import Brief as DeclaredBrief
from concilio.journal.citations import Evidence, claims_in, without_citations
from concilio.journal.record import Brief
from concilio.journal.values import Assignment, Finding, Quote
from concilio.prompts.delegation import all_cited, assign
from concilio.prompts.refusals import raise_if_refusal
from concilio.text.json_values import Unreadable, read_object, words
from concilio.text.strings import excerpt, word_count


class BriefChecks:
    def __init__(self, sources: Collection[str], evidence: Evidence) -> None:
        self._sources, self._evidence = sources, evidence

    def plan(self, reply: str, most: int) -> tuple[Assignment, ...]:
        listed = read_object(reply).get("briefs")
        if not isinstance(listed, list) or not 0 < len(listed) <= most:
            raise Unreadable(f'"briefs" must list from 1 to {most} briefs')
        planned = dict.fromkeys((words(item, "question"), _ids(item)) for item in listed)
        for number, (_, cited) in enumerate(planned, 1):
            if faults := list(_citation_faults(cited, self._sources)):
                raise Unreadable(f"brief {number}: {'; '.join(faults)}")
        return tuple(
            assign(DeclaredBrief(id=f"b{number}", question=question, sources=cited))
            for number, (question, cited) in enumerate(planned, 1)
        )

    def report(self, reply: str, brief: Assignment) -> tuple[Finding | None, tuple[str, ...]]:
        """A worker's finding, and every reason to turn it away."""
        try:
            finding = _finding(reply)
        except Unreadable as error:
            return None, (str(error),)
        reasons = list(self._faults(finding, {*brief.sources, *self._evidence.results}))
        if (length := word_count(without_citations(finding.answer))) > brief.max_words:
            reasons.append(f"the answer has {length} words, and the limit is {brief.max_words}")
        listed = (self._evidence.checked(it.source, it.text) for it in finding.quotes)
        for it in (
            it for it in (*listed, *self._evidence.citations(finding.answer)) if not it.found
        ):
            known = it.quote and self._evidence.source(it.source)
            false = f'the quote "{excerpt(it.quote or "", 80)}" is not in {it.source}'
            reasons.append(false if known else f"unknown source {excerpt(it.source, 80)}")
        return finding, tuple(dict.fromkeys(reasons))

    def join(self, reply: str, accepted: Sequence[Brief]) -> Finding:
        """Its quotations are looked up afterwards, as a proposal's are."""
        finding = _finding(reply).model_copy(update={"quotes": ()})
        if faults := list(self._faults(finding, set(all_cited(accepted)))):
            raise Unreadable("; ".join(faults))
        return finding

    def _faults(self, finding: Finding, allowed: Collection[str]) -> Iterator[str]:
        """It may draw on no source that it was not given."""
        inline = (name for it in claims_in(finding.answer) for name in self._evidence.named_in(it))
        others = [
            *filter(self._sources.__contains__, inline),
            *(it.source for it in finding.quotes),
        ]
        cited = list(dict.fromkeys([*finding.sources, *others])) if finding.sources else []
        yield from _citation_faults(cited, allowed)


def _ids(fields: dict[str, Any]) -> tuple[str, ...]:
    cited = fields.get("sources", [])
    if not isinstance(cited, list) or not all(isinstance(name, str) for name in cited):
        raise Unreadable('"sources" must be a list of ids')
    return tuple(dict.fromkeys(cited))


def _finding(reply: str) -> Finding:
    fields = read_object(reply)
    if not isinstance(quotes := fields.get("quotes") or [], list):
        raise Unreadable('"quotes" must be a list')
    raise_if_refusal(answer := words(fields, "answer"))
    return Finding(
        answer=answer,
        sources=_ids(fields),
        quotes=tuple(Quote(source=words(q, "source"), text=words(q, "text")) for q in quotes),
    )


def _citation_faults(cited: Sequence[str], allowed: Collection[str]) -> Iterator[str]:
    if not cited:
        yield "no source is cited"
    yield from (f"unknown source {excerpt(name, 80)}" for name in cited if name not in allowed)
