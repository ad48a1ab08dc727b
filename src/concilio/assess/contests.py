"""Runs whose proposals already exist, so that all they do is judge, as any run would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from concilio.api.engine import Engine
from concilio.api.intake import Options
from concilio.api.prepared import Prepared
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.values import Citation, Source, Stance


@dataclass(frozen=True)
class Candidate:
    author: str
    text: str
    model: str | None = None
    stance: Stance | None = None
    citations: tuple[Citation, ...] | None = None


@dataclass(frozen=True)
class Contest:
    """One step: `config` holds its prompt and how it is judged."""

    id: str
    config: Mapping[str, Any]
    candidates: Sequence[Candidate]
    shared: tuple[str, ...] = ()
    role: str | None = None
    grouped: e.Grouped | None = None
    """Its candidates' positions. With none, each stands alone."""


@dataclass(frozen=True)
class ContestInputs:
    inputs: Mapping[str, str] = field(default_factory=dict)
    sources: Sequence[Source] = ()


async def prepare_contests(
    engine: Engine,
    name: str,
    contests: Sequence[Contest],
    material: ContestInputs | None = None,
    **options: Unpack[Options],
) -> Prepared:
    material = material or ContestInputs()
    roles: dict[str, list[str]] = {}
    steps, given = [], list[e.Event]()
    for contest in contests:
        # Seats without a model, whose proposals are in the journal before anyone could be asked.
        seats = [{"name": candidate.author, "human": True} for candidate in contest.candidates]
        fixed = {"participants": seats, "rounds": 0, "quorum": 1, "see_prior": False}
        fixed["positions"] = bool(contest.grouped)
        steps.append({"id": contest.id, "config": {**contest.config, **fixed}})
        if contest.role:
            roles.setdefault(contest.role, []).append(contest.id)
        given.append(e.StepStarted(key=Key.of(contest.id, 1), shared=contest.shared))
        for number, candidate in enumerate(contest.candidates, 1):
            key = Key.of(contest.id, 1, "draft", f"p{number}")
            given.append(
                e.Proposed(
                    key=key,
                    proposal=f"p{number}",
                    text=candidate.text,
                    model=candidate.model,
                    stance=candidate.stance,
                    citations=candidate.citations,
                )
            )
        given += [contest.grouped] if contest.grouped else []
    definition = {
        "name": name,
        "inputs": {"optional": list(material.inputs)},
        "steps": steps,
        "roles": [{"id": role, "allowed_actions": owned} for role, owned in roles.items()],
    }
    prepared = await engine.prepare(definition, material.inputs, material.sources, **options)
    return replace(prepared, given=given)
