"""The check at the door: a plan, a worker's answer or a join gets in only if it is sound."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from concilio.ceremony.steps import Brief as DeclaredBrief
from concilio.journal.record import Brief
from concilio.journal.values import Assignment, Finding, Quote
from concilio.prompts.delegation import all_cited, assign
from concilio.prompts.refusals import raise_if_refusal
from concilio.text.json_values import Unreadable, read_object, words
from concilio.text.strings import excerpt, one_line, word_count

_CITATION = re.compile(r"\[([^\[\]\n]{1,200})\](?!\()")
_DIGITS = re.compile(r"\d+")
_STRAIGHT = str.maketrans("‘’“”", "''\"\"")


class BriefChecks:
    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._plain: dict[str, str] = {}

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
        reasons = list(self._faults(finding, brief.sources))
        if (length := word_count(finding.answer)) > brief.max_words:
            reasons.append(f"the answer has {length} words, and the limit is {brief.max_words}")
        for quote in finding.quotes:
            if quote.source in brief.sources and not self._holds(quote):
                reasons.append(f'the quote "{excerpt(quote.text, 80)}" is not in {quote.source}')
        return finding, tuple(reasons)

    def join(self, reply: str, accepted: Sequence[Brief]) -> Finding:
        finding = _finding(reply).model_copy(update={"quotes": ()})
        if faults := list(self._faults(finding, set(all_cited(accepted)))):
            raise Unreadable("; ".join(faults))
        return finding

    def _holds(self, quote: Quote) -> bool:
        if quote.source not in self._plain:
            self._plain[quote.source] = _plain(self._sources[quote.source])
        return _plain(quote.text) in self._plain[quote.source]

    @cached_property
    def _shapes(self) -> set[str]:
        return {_DIGITS.sub("0", name) for name in self._sources}

    def _faults(self, finding: Finding, allowed: Collection[str]) -> Iterator[str]:
        """Brackets in the answer are citations where they hold a source's id, or one like it."""
        inline = [name.strip() for m in _CITATION.findall(finding.answer) for name in m.split(",")]
        others = [
            *(name for name in inline if _DIGITS.sub("0", name) in self._shapes),
            *(quote.source for quote in finding.quotes),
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


def _plain(text: str) -> str:
    """Line breaks and the style of quotation marks do not make a quote false."""
    return one_line(text).translate(_STRAIGHT)
