"""Delegation: what the orchestrator and its workers are told, and the result that they make."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from concilio.ceremony.steps import Brief as DeclaredBrief
from concilio.ceremony.steps import DelegateConfig
from concilio.journal.record import Brief
from concilio.journal.values import Assignment, Finding
from concilio.prompts.prompt import Prompt, Quoted, bulleted, weave
from concilio.text.json_schema import STRING, Schema, one_of, record_schema
from concilio.text.strings import excerpt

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
    constraints: Sequence[str] = ()


def _cited(ids: Collection[str]) -> Schema:
    return {"type": "array", "minItems": 1, "items": one_of(ids)}


def _task(config: DelegateConfig) -> tuple[Quoted | None, ...]:
    return Quoted("task", config.prompt or ""), bulleted("constraints", config.constraints)


def plan_prompt(
    config: DelegateConfig, shared: tuple[str, ...], sources: Mapping[str, str]
) -> Prompt:
    listing = [Quoted("source-opening", excerpt(t, 300), {"id": n}) for n, t in sources.items()]
    own = weave(*listing, *_task(config), PLAN.format(most=config.max_briefs))
    brief = record_schema(question=STRING, sources=_cited(sources))
    briefs = {"type": "array", "minItems": 1, "maxItems": config.max_briefs, "items": brief}
    return Prompt("plan", shared, own, record_schema(briefs=briefs))


def assign(brief: DeclaredBrief) -> Assignment:
    return Assignment(**vars(brief))


def work_prompt(
    brief: Assignment,
    sources: Mapping[str, str],
    constraints: Sequence[str],
    rejected: Sequence[str],
) -> Prompt:
    given = {name: sources[name] for name in brief.sources}
    shared = weave(*(Quoted("source", text, {"id": name}) for name, text in given.items()))
    own = weave(
        Quoted("question", brief.question),
        bulleted("constraints", constraints),
        Quoted("shape-of-the-answer", brief.shape) if brief.shape else None,
        bulleted("why-your-last-reply-was-rejected", rejected),
        WORK.format(most=brief.max_words),
    )
    quote = record_schema(source=one_of(given), text=STRING)
    quotes = {"anyOf": [{"type": "null"}, {"type": "array", "items": quote}]}
    schema = record_schema(answer=STRING, sources=_cited(given), quotes=quotes)
    work = Work(
        brief.id, brief.question, given, brief.shape, brief.max_words, rejected, constraints
    )
    return Prompt("brief", shared, own, schema, subject=work)


def join_prompt(
    config: DelegateConfig, shared: tuple[str, ...], accepted: Sequence[Brief]
) -> Prompt:
    findings = [
        Quoted("finding", f"{brief.question}\n{brief.answer}", {"sources": ", ".join(brief.cited)})
        for brief in accepted
    ]
    schema = record_schema(answer=STRING, sources=_cited(all_cited(accepted)))
    return Prompt("join", shared, weave(*findings, *_task(config), JOIN), schema, subject=accepted)


def listing(accepted: Sequence[Brief]) -> Finding:
    """The join that needs no model: each question with its answer."""
    lines = [f"- {b.question} {b.answer} [{', '.join(b.cited)}]" for b in accepted]
    return Finding(answer="\n".join(lines), sources=tuple(all_cited(accepted)))


def result(finding: Finding, briefs: Sequence[Brief]) -> str:
    unanswered = "\n".join(f"- {brief.question}" for brief in briefs if not brief.accepted)
    text = f"{finding.answer}\n\nSources: {', '.join(finding.sources)}"
    return f"{text}\n\nUnanswered:\n{unanswered}" if unanswered else text


def all_cited(accepted: Sequence[Brief]) -> list[str]:
    return list(dict.fromkeys(name for brief in accepted for name in brief.cited))
