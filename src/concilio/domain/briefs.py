"""Delegation: what the orchestrator and its workers are told, and the check at the door."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from concilio.domain.ceremony import Brief as DeclaredBrief
from concilio.domain.ceremony import Config
from concilio.domain.prompt import (
    STRING,
    Prompt,
    Quoted,
    Schema,
    bulleted,
    one_of,
    record_schema,
    weave,
)
from concilio.domain.record import Brief
from concilio.domain.replies import Said, Unreadable, read_object, words
from concilio.domain.text import excerpt, squeezed
from concilio.domain.values import Assignment, Finding, Quote

PLAN = """\
Split the task into at most {most} briefs for workers. A worker sees only its own brief and the \
full text of the sources that the brief lists, so each question must make sense by itself and be \
answerable from those sources.
Reply with a JSON object whose "briefs" is a list. Each has "question" and "sources", a list of \
ids."""

WORK = """\
Answer the question from the sources above and nothing else, in at most {most} words.
Reply with a JSON object: "answer" is your answer, "sources" lists the ids that you used, and \
"quotes" may list short passages, each with its "source" and its "text" copied exactly."""

JOIN = """\
Do the task from those findings and nothing else. Cite a source as [id] after what it supports.
Reply with a JSON object: "answer" is your text, and "sources" lists the ids that you used."""

_CITATION = re.compile(r"\[([^\[\]\n]{1,200})\](?!\()")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Work:
    """What a function that serves as a worker is given. It returns `{answer, sources}`."""

    id: str
    question: str
    sources: Mapping[str, str]
    shape: str | None
    max_words: int
    rejected: Sequence[str]
    """Why its last reply was turned away, on a second try."""


def _cited(ids: Collection[str]) -> Schema:
    return {"type": "array", "minItems": 1, "items": one_of(ids)}


def _task(config: Config) -> tuple[Quoted | None, ...]:
    return Quoted("task", config.prompt or ""), bulleted("constraints", config.constraints)


def plan_prompt(config: Config, shared: tuple[str, ...], sources: Mapping[str, str]) -> Prompt:
    listing = [Quoted("source-opening", excerpt(t, 300), {"id": n}) for n, t in sources.items()]
    own = weave(*listing, *_task(config), PLAN.format(most=config.max_briefs))
    brief = record_schema(question=STRING, sources=_cited(sources))
    briefs = {"type": "array", "minItems": 1, "maxItems": config.max_briefs, "items": brief}
    return Prompt("plan", shared, own, record_schema(briefs=briefs))


def read_plan(said: Said, most: int, sources: Collection[str]) -> tuple[Assignment, ...]:
    listed = read_object(said.text).get("briefs")
    if not isinstance(listed, list) or not 0 < len(listed) <= most:
        raise Unreadable(f'"briefs" must list from 1 to {most} briefs')
    planned = dict.fromkeys((words(item, "question"), _ids(item)) for item in listed)
    for number, (_, cited) in enumerate(planned, 1):
        if faults := list(_citation_faults(cited, sources)):
            raise Unreadable(f"brief {number}: {'; '.join(faults)}")
    return tuple(
        assign(DeclaredBrief(id=f"b{number}", question=question, sources=cited))
        for number, (question, cited) in enumerate(planned, 1)
    )


def assign(brief: DeclaredBrief) -> Assignment:
    return Assignment(**vars(brief))


def work_prompt(brief: Assignment, sources: Mapping[str, str], rejected: Sequence[str]) -> Prompt:
    given = {name: sources[name] for name in brief.sources}
    shared = weave(*(Quoted("source", text, {"id": name}) for name, text in given.items()))
    own = weave(
        Quoted("question", brief.question),
        Quoted("shape-of-the-answer", brief.shape) if brief.shape else None,
        bulleted("why-your-last-reply-was-rejected", rejected),
        WORK.format(most=brief.max_words),
    )
    quote = record_schema(source=one_of(given), text=STRING)
    quotes = {"anyOf": [{"type": "null"}, {"type": "array", "items": quote}]}
    schema = record_schema(answer=STRING, sources=_cited(given), quotes=quotes)
    work = Work(brief.id, brief.question, given, brief.shape, brief.max_words, rejected)
    return Prompt("brief", shared, own, schema, subject=work)


def at_the_door(
    reply: str, brief: Assignment, sources: Mapping[str, str]
) -> tuple[Finding | None, tuple[str, ...]]:
    """A worker's finding, and every reason to turn it away."""
    try:
        finding = _finding(reply)
    except Unreadable as error:
        return None, (str(error),)
    reasons = list(_faults(finding, brief.sources, sources))
    if (length := len(finding.answer.split())) > brief.max_words:
        reasons.append(f"the answer has {length} words, and the limit is {brief.max_words}")
    for quote in finding.quotes:
        if quote.source in brief.sources and _plain(quote.text) not in _plain(
            sources[quote.source]
        ):
            reasons.append(f'the quote "{excerpt(quote.text, 80)}" is not in {quote.source}')
    return finding, tuple(reasons)


def join_prompt(config: Config, shared: tuple[str, ...], accepted: Sequence[Brief]) -> Prompt:
    findings = [
        Quoted("finding", f"{brief.question}\n{brief.answer}", {"sources": ", ".join(brief.cited)})
        for brief in accepted
    ]
    schema = record_schema(answer=STRING, sources=_cited(_all_cited(accepted)))
    return Prompt("join", shared, weave(*findings, *_task(config), JOIN), schema, subject=accepted)


def read_join(said: Said, accepted: Sequence[Brief], sources: Collection[str]) -> Finding:
    finding = _finding(said.text).model_copy(update={"quotes": ()})
    if faults := list(_faults(finding, _all_cited(accepted), sources)):
        raise Unreadable("; ".join(faults))
    return finding


def listing(accepted: Sequence[Brief]) -> Finding:
    """The join that needs no model: each question with its answer."""
    lines = [f"- {b.question} {b.answer} [{', '.join(b.cited)}]" for b in accepted]
    return Finding(answer="\n".join(lines), sources=tuple(_all_cited(accepted)))


def result(finding: Finding, briefs: Sequence[Brief]) -> str:
    unanswered = "\n".join(f"- {brief.question}" for brief in briefs if not brief.accepted)
    text = f"{finding.answer}\n\nSources: {', '.join(finding.sources)}"
    return f"{text}\n\nUnanswered:\n{unanswered}" if unanswered else text


def _all_cited(accepted: Sequence[Brief]) -> list[str]:
    return list(dict.fromkeys(name for brief in accepted for name in brief.cited))


def _ids(fields: dict[str, Any]) -> tuple[str, ...]:
    cited = fields.get("sources", [])
    if not isinstance(cited, list) or not all(isinstance(name, str) for name in cited):
        raise Unreadable('"sources" must be a list of ids')
    return tuple(dict.fromkeys(cited))


def _finding(reply: str) -> Finding:
    fields = read_object(reply)
    if not isinstance(quotes := fields.get("quotes") or [], list):
        raise Unreadable('"quotes" must be a list')
    return Finding(
        answer=words(fields, "answer"),
        sources=_ids(fields),
        quotes=tuple(Quote(source=words(q, "source"), text=words(q, "text")) for q in quotes),
    )


def _citation_faults(cited: Sequence[str], allowed: Collection[str]) -> Iterator[str]:
    if not cited:
        yield "no source is cited"
    yield from (f"unknown source {excerpt(name, 80)}" for name in cited if name not in allowed)


def _faults(finding: Finding, allowed: Collection[str], every: Collection[str]) -> Iterator[str]:
    """Brackets in the answer count as citations where they hold a source's id, or one like it."""
    shapes = {_DIGITS.sub("0", name) for name in every}
    inline = [name.strip() for m in _CITATION.findall(finding.answer) for name in m.split(",")]
    others = [
        *(name for name in inline if _DIGITS.sub("0", name) in shapes),
        *(quote.source for quote in finding.quotes),
    ]
    cited = list(dict.fromkeys([*finding.sources, *others])) if finding.sources else []
    yield from _citation_faults(cited, allowed)


def _plain(text: str) -> str:
    """Line breaks and the style of quotation marks do not make a quote false."""
    return squeezed(text).translate(str.maketrans("‘’“”", "''\"\""))
