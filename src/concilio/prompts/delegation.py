"""Delegation: what the orchestrator and its workers are told, and the result that they make."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from concilio.ceremony.steps import Brief as DeclaredBrief
from concilio.ceremony.steps import DelegateConfig
from concilio.journal.record import Brief
from concilio.journal.values import Assignment, Finding
from concilio.prompts.prompt import Prompt, Quoted, bulleted, weave
from concilio.text.json_schema import STRING, Schema, one_of, record_schema
from concilio.text.strings import excerpt, one_line

PLAN = """\
Split the task into at most {most} briefs for workers. A worker sees only its own brief and the \
full text of the sources that the brief lists, so each question must make sense by itself and be \
answerable from those sources.
Reply with a JSON object whose "briefs" is a list. Each has "question" and "sources", a list of \
ids."""

WORK = """\
Answer the question from the sources above and nothing else, in at most {most} words.
Reply with a JSON object: "answer" is your answer, "sources" lists the ids that you used, and \
"quotes" lists the short passages that it rests on, each with its "source" and its "text" copied \
exactly."""
NOTHING = "nothing"
PART = f'That is one part of the sources. If it does not bear on the question, answer "{NOTHING}".'

JOIN = """\
Do the task from those findings and nothing else. After each fact put its citation, \
[ID: "exact words"], copied from the findings, or with [ID] where they quote nothing.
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
    config: DelegateConfig, shared: tuple[str, ...], sources: Mapping[str, str], opening: int
) -> Prompt:
    """`opening` is how many characters of each source it shows."""
    listing = [Quoted("source-opening", excerpt(t, opening), {"id": n}) for n, t in sources.items()]
    own = weave(*listing, *_task(config), PLAN.format(most=config.max_briefs))
    brief = record_schema(question=STRING, sources=_cited(sources))
    briefs = {"type": "array", "minItems": 1, "maxItems": config.max_briefs, "items": brief}
    return Prompt("plan", shared, own, record_schema(briefs=briefs), on_sources=False)


def assign(brief: DeclaredBrief) -> Assignment:
    return Assignment(**vars(brief))


def work_prompt(
    brief: Assignment,
    shown: Sequence[Quoted],
    constraints: Sequence[str],
    rejected: Sequence[str],
    has_tools: bool,
) -> Prompt:
    """`shown` are its sources, or its part of them."""
    given: dict[str, str] = {}
    for it in shown:
        name = it.attributes["id"]
        given[name] = f"{given[name]}\n{it.text}" if name in given else it.text
    own = weave(
        Quoted("question", brief.question),
        bulleted("constraints", constraints),
        Quoted("shape-of-the-answer", brief.shape) if brief.shape else None,
        bulleted("why-your-last-reply-was-rejected", rejected),
        PART if brief.passages else None,
        WORK.format(most=brief.max_words),
    )
    source = STRING if has_tools else one_of(given)
    quote = record_schema(source=source, text=STRING)
    quotes = {"anyOf": [{"type": "null"}, {"type": "array", "items": quote}]}
    schema = record_schema(answer=STRING, sources={**_cited(given), "items": source}, quotes=quotes)
    work = Work(
        brief.id, brief.question, given, brief.shape, brief.max_words, rejected, constraints
    )
    return Prompt("brief", weave(*shown), own, schema, subject=work, on_sources=False)


def cited_answer(brief: Brief) -> str:
    """Its answer, followed by those of its quotations that the answer does not cite itself."""
    answer = brief.answer or ""
    quotes = (it for it in brief.quotes if f'"{it.text}"]' not in answer)
    return answer + "".join(f' [{it.source}: "{one_line(it.text)}"]' for it in quotes)


def finding_of(brief: Brief) -> Quoted:
    text = f"{brief.question}\n{cited_answer(brief)}"
    return Quoted("finding", text, {"sources": ", ".join(brief.cited)})


def join_prompt(
    config: DelegateConfig, shared: tuple[str, ...], accepted: Sequence[Brief]
) -> Prompt:
    own = weave(*map(finding_of, accepted), *_task(config), JOIN)
    schema = record_schema(answer=STRING, sources=_cited(all_cited(accepted)))
    return Prompt("join", shared, own, schema, subject=accepted, on_sources=False)


def listing(accepted: Sequence[Brief]) -> Finding:
    """The join that needs no model: each question with its answer."""
    lines = [
        f"- {it.question} {cited_answer(it)}" + f" [{', '.join(it.cited)}]" * (not it.quotes)
        for it in accepted
    ]
    return Finding(answer="\n".join(lines), sources=tuple(all_cited(accepted)))


def result(finding: Finding, briefs: Sequence[Brief]) -> str:
    unanswered = "\n".join(f"- {it.question}{_part(it)}" for it in briefs if not it.accepted)
    text = f"{finding.answer}\n\nSources: {', '.join(finding.sources)}"
    return f"{text}\n\nUnanswered:\n{unanswered}" if unanswered else text


def _part(brief: Brief) -> str:
    return "".join(f" (in {it.source}, from {it.place})" for it in (brief.passages or ())[:1])


def all_cited(accepted: Sequence[Brief]) -> list[str]:
    return list(dict.fromkeys(name for brief in accepted for name in brief.cited))
