"""The ceremony file as data. Its JSON Schema and its reference page come from these models."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from concilio.ceremony.kinds import KINDS, AnyConfig, Kind, StepConfig, kind_of
from concilio.ceremony.part import RENAMED, Id, Names, Part, Words, short_for
from concilio.ceremony.steps import (
    ContestSettings,
    DeliberateConfig,
    ModelSettings,
)

STORED = object()
"""The validation context of a ceremony that is read from a journal."""

Status = Literal["PENDING", "IN_PROGRESS", "COMPLETED", "FAILED", "WAITING_FOR_HUMAN", "CANCELLED"]


def _entries(value: Any) -> Any:
    """A map of names without the `x-` keys and the `description` that any map may carry."""
    if not isinstance(value, dict):
        return value
    return {
        key: entry or {}
        for key, entry in value.items()
        if not str(key).startswith("x-") and not (key == "description" and isinstance(entry, str))
    }


class Inputs(Part):
    required: Names = ()
    optional: Names = ()
    help: dict[str, str] = Field(default={}, description="What to give for each input.")
    examples: dict[str, str] = Field(default={}, description="Values that `run --example` uses.")
    example_sources: dict[Words, Words] = Field(default={}, description="Its sources, by id.")


class Output(Part):
    model_config = ConfigDict(extra="allow")

    step: Id | None = Field(default=None, description="The step whose result this is.")


class State(Part):
    id: Id
    initial: bool = False
    terminal: bool = False
    max_visits: int = Field(default=3, ge=1, le=100, description="How often the run may enter it.")


class Transition(Part):
    source: Id = Field(alias="from")
    to: Id
    trigger: Words | None = None
    guards: Names = Field(default=(), description="Names under `guards`. All must hold.")
    when: Words | None = Field(default=None, description="A CEL expression that must hold.")


class Guard(Part):
    type: Literal["automated", "human"] = "automated"
    check: Words | None = Field(
        default=None,
        description="`step_status:STEP:STATUS`, `all_steps_completed` or `manual_approval`.",
    )
    when: Words | None = Field(default=None, description="A CEL expression that must hold.")
    role: Words | None = Field(default=None, description="Only a holder of this role may decide.")
    not_requester: bool = Field(
        default=False, description="Whoever started the run may not approve."
    )

    @property
    def human(self) -> bool:
        return self.type == "human" or self.check == "manual_approval"

    @property
    def step_status(self) -> tuple[str, str] | None:
        match (self.check or "").split(":"):
            case ["step_status", step, status]:
                return step.strip(), status.strip()
        return None


class Role(Part):
    id: Words
    allowed_actions: Names = Field(default=(), description="Step ids and triggers.")


class Timeouts(Part):
    step_default: float = Field(default=0, ge=0, description="Seconds without progress; 0 is none.")


class RetryPolicy(Part):
    max_attempts: int = Field(default=1, ge=1, le=100, description="Attempts at a step in all.")
    backoff_seconds: float = Field(default=0, ge=0, le=3600)


class RetryPolicies(Part):
    default: RetryPolicy = Field(default_factory=RetryPolicy)


class Step(Part):
    id: Id
    state: Id | None = None
    kind: Kind = "deliberate"
    handler: Words | None = None
    config: AnyConfig

    @field_validator("config", mode="before")
    @classmethod
    def _of_its_kind(cls, config: Any, info: ValidationInfo) -> StepConfig:
        if "kind" not in info.data:  # That mistake is reported, and would only cause others here.
            return kind_of("deliberate")()
        kind = kind_of(info.data["kind"])
        if info.context is STORED:  # Journal format 1 gave each step the keys of every kind.
            others = {key for name in KINDS for key in kind_of(name).model_fields}
            others -= kind.model_fields.keys()
            config = {k: v for k, v in config.items() if RENAMED.get(k, k) not in others}
        return kind.model_validate(config)

    @property
    def specialty(self) -> str:
        return self.config.specialty or self.handler or self.id


class Ceremony(ContestSettings, ModelSettings):
    name: Words = "ceremony"
    version: str | None = None
    inputs: Inputs = Field(default_factory=Inputs)
    sources: dict[Words, Words] = Field(default={}, description="Texts by id.")
    outputs: Annotated[
        dict[str, Annotated[Output, short_for("type")]], BeforeValidator(_entries)
    ] = {}
    states: tuple[State, ...] = Field(default=(), max_length=1000)
    transitions: tuple[Transition, ...] = Field(default=(), max_length=5000)
    steps: tuple[Step, ...] = Field(min_length=1, max_length=1000)
    guards: Annotated[dict[Id, Guard], BeforeValidator(_entries)] = {}
    roles: tuple[Role, ...] = ()
    timeouts: Timeouts = Field(default_factory=Timeouts)
    retry_policies: RetryPolicies = Field(default_factory=RetryPolicies)

    @classmethod
    def stored(cls, definition: str) -> Self:
        """Read the long form as a run's journal holds it, whichever release wrote it."""
        return cls.model_validate_json(definition, context=STORED)

    def expanded(self) -> Self:
        """The long form: states written out, and the ceremony's settings in every step."""
        steps = [
            step.model_copy(
                update={"state": step.state or "START", "config": step.config.expanded(self)}
            )
            for step in self.steps
        ]
        update: dict[str, Any] = {"steps": tuple(steps), "constraints": ()}
        if not self.states:
            update["states"] = (State(id="START", initial=True), State(id="DONE", terminal=True))
            update["transitions"] = (Transition.model_validate({"from": "START", "to": "DONE"}),)
        return self.model_copy(update=update)

    @property
    def initial(self) -> State:
        return next(state for state in self.states if state.initial)

    def state(self, name: str) -> State:
        return next(state for state in self.states if state.id == name)

    def step(self, name: str) -> Step:
        return next(step for step in self.steps if step.id == name)

    def deliberation(self, name: str) -> DeliberateConfig:
        """The settings of a step that is known to be a deliberation."""
        config = self.step(name).config
        assert isinstance(config, DeliberateConfig)
        return config

    def steps_in(self, state: str) -> list[Step]:
        return [step for step in self.steps if step.state == state]

    def ways_out(self, state: str) -> list[tuple[int, Transition]]:
        return [(n, way) for n, way in enumerate(self.transitions) if way.source == state]

    def onward(self) -> dict[str, list[str]]:
        """The states that each state's transitions lead to."""
        edges: dict[str, list[str]] = {}
        for way in self.transitions:
            edges.setdefault(way.source, []).append(way.to)
        return edges

    def role_of(self, step: str) -> str | None:
        return next((role.id for role in self.roles if step in role.allowed_actions), None)
