"""Ceremonies as callers are told of them: what each needs, and what is wrong with one."""

from typing import Any, Self

from pydantic import BaseModel, Field

from concilio.errors import BadCeremony, Problem, UsageError
from concilio.hosting.ceremony_registry import (
    CeremonyRegistry,
    NoSuchCeremony,
    Origin,
    RegisteredCeremony,
)


class Wanted(BaseModel):
    """One input."""

    name: str
    required: bool
    help: str | None
    example: str | None


class Described(BaseModel):
    name: str = Field(description="What to give as `ceremony`.")
    origin: Origin
    description: str | None
    inputs: list[Wanted]
    needs_sources: bool
    steps: list[str]
    gates: list[str] = Field(description="Where a person must approve.")

    @classmethod
    def of(cls, entry: RegisteredCeremony) -> Self:
        ceremony, inputs = entry.ceremony, entry.ceremony.inputs
        needs_sources = any(step.config.needs_sources for step in ceremony.steps)
        return cls(
            name=entry.name,
            origin=entry.origin,
            description=ceremony.description,
            inputs=[
                Wanted(
                    name=name,
                    required=name in inputs.required,
                    help=inputs.help.get(name),
                    example=inputs.examples.get(name),
                )
                for name in (*inputs.required, *inputs.optional)
            ],
            needs_sources=needs_sources and not ceremony.sources,
            steps=[step.id for step in ceremony.steps],
            gates=[name for name, guard in ceremony.guards.items() if guard.human],
        )


class Ceremonies(BaseModel):
    ceremonies: list[Described]

    @classmethod
    def on(cls, registry: CeremonyRegistry) -> Self:
        return cls(ceremonies=list(map(Described.of, registry.entries())))


class Checked(BaseModel):
    ok: bool
    problems: list[Problem]
    ceremony: Described | None

    @classmethod
    def of(cls, registry: CeremonyRegistry, given: str | dict[str, Any]) -> Self:
        try:
            return cls(ok=True, problems=[], ceremony=Described.of(registry.resolve(given)))
        except NoSuchCeremony:
            raise
        except BadCeremony as error:
            problems = list(error.problems)
        except UsageError as error:
            problems = [Problem((), error.message, error.fix)]
        return cls(ok=False, problems=problems, ceremony=None)
