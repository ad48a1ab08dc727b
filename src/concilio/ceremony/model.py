"""The ceremony file as data. Its JSON Schema and its reference page come from these models."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from concilio.values import Method

MAX_SEATS = 64
MAX_ROUNDS = 16
MAX_BRIEFS = 1000
MAX_NAMES = 5000
ID_PATTERN = r"^\w[\w .-]{0,99}$"

Id = Annotated[str, Field(pattern=ID_PATTERN)]
Words = Annotated[str, Field(pattern=r"\S")]
Kind = Literal["deliberate", "delegate", "execute"]
OnTie = Literal["pick", "ask", "fail"]
Status = Literal["PENDING", "IN_PROGRESS", "COMPLETED", "FAILED", "WAITING_FOR_HUMAN", "CANCELLED"]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _short_for(key: str, convert: Any = str) -> BeforeValidator:
    return BeforeValidator(lambda v: {key: convert(v)} if isinstance(v, str | bool) else v)


def _entries(value: Any) -> Any:
    """A map of names without the `x-` keys and the `description` that any map may carry."""
    if not isinstance(value, dict):
        return value
    return {
        key: entry or {}
        for key, entry in value.items()
        if not str(key).startswith("x-") and not (key == "description" and isinstance(entry, str))
    }


def _parsed(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


ONE_OR_MORE = BeforeValidator(_listed)
Names = Annotated[tuple[Words, ...], Field(max_length=MAX_NAMES), ONE_OR_MORE]


class Part(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )

    description: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        """Drop `x-` keys and keys with no value; read `provider.model` as a nested key."""
        if not isinstance(data, dict):
            return data
        tidy = {k: v for k, v in data.items() if v is not None and not str(k).startswith("x-")}
        for key in [key for key in tidy if "." in str(key)]:
            head, _, rest = key.partition(".")
            if key == "agent.kind" and "agent_kind" not in tidy:
                tidy["agent_kind"] = tidy.pop(key)
            elif head == "provider" and isinstance(block := tidy.get(head, {}), dict):
                if rest in block:
                    raise ValueError(f"`{key}` is also set under `provider`")
                tidy[head] = {**block, rest: tidy.pop(key)}
        return tidy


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


class Participant(Part):
    name: Words | None = None
    persona: Words | None = Field(
        default=None, description="The seat's perspective; else its name."
    )
    model: Words | None = None
    human: bool = Field(default=False, description="A person writes this seat's proposal.")


class Judge(Part):
    enabled: bool = Field(default=True, description="`judge: false` is short for turning this off.")
    model: Names = Field(default=(), description="One model, or several for a panel.")
    criteria: Names = ()
    method: Method | None = None
    threshold: float | None = Field(
        default=None, ge=0, le=1, description="Rated below it cannot win."
    )


class Provider(Part):
    model: Words | None = None
    endpoint: Words | None = Field(default=None, description="A configured address, without `/v1`.")
    max_tokens: int | None = Field(default=None, ge=1, le=1_000_000)
    timeout_secs: float | None = Field(default=None, gt=0)


class SemanticSupport(Part):
    min_confidence: int = Field(default=70, ge=0, le=100)
    bodies_from_context: Words | None = None


class Evidence(Part):
    claims_field: Words = "claims"
    refs_field: Words = "evidence_refs"
    allowed_refs: Names = ()
    allowed_refs_from_context: Words | None = None
    semantic_support: SemanticSupport | None = None


class Contract(Part):
    contract_id: str | None = None
    format: Literal["json_object"] = "json_object"
    required_fields: Names = ()
    allowed_values: dict[str, Annotated[tuple[Any, ...], ONE_OR_MORE]] = {}
    json_schema: Annotated[dict[str, Any], BeforeValidator(_parsed)] | None = None
    evidence: Evidence | None = None


class Validator(Part):
    check: Words | None = Field(default=None, description="A built-in check, or a registered one.")
    options: dict[str, Any] = Field(default={}, description="Keyword arguments for the check.")
    question: Words | None = Field(default=None, description="The judge must answer it with yes.")


class Brief(Part):
    id: Id
    question: Words
    sources: Names = Field(min_length=1)
    shape: Words | None = Field(default=None, description="What the answer should look like.")
    max_words: int = Field(default=500, ge=1, le=100_000)


class Shared(Part):
    """What a step may set for itself, or the ceremony for all its steps."""

    model: Words | None = None
    fallback: Names = Field(
        default=(), description="Models to try, in turn, when one gives no reply."
    )
    constraints: Names = Field(default=(), description="Shown to every seat, critic and judge.")
    judge: Annotated[Judge, _short_for("enabled", lambda v: v)] | None = None
    quorum: int | None = Field(
        default=None, ge=1, le=MAX_SEATS, description="Default: more than half."
    )
    on_tie: OnTie | None = None
    baseline: bool | None = Field(
        default=None, description="Also judge the winner against one model."
    )


class Config(Shared):
    prompt: Words | None = Field(
        default=None, description="The task: literal text, never a template."
    )
    num_agents: int | None = Field(default=None, ge=1, le=MAX_SEATS)
    participants: Annotated[tuple[Annotated[Participant, _short_for("name")], ...], ONE_OR_MORE] = (
        Field(default=(), max_length=MAX_SEATS)
    )
    rounds: int = Field(
        default=1, ge=0, le=MAX_ROUNDS, description="Rounds of critique and revision."
    )
    see_prior: bool = Field(default=True, description="Show the results of earlier steps.")
    specialty: Words | None = None
    agent_kind: Literal["noop", "vllm", "openai", "anthropic"] | None = None
    provider: Provider = Field(default_factory=Provider)
    output_contract: Contract | None = None
    validators: Annotated[tuple[Annotated[Validator, _short_for("check")], ...], ONE_OR_MORE] = (
        Field(default=(), max_length=64)
    )
    briefs: tuple[Brief, ...] = Field(default=(), max_length=MAX_BRIEFS)
    max_briefs: int = Field(
        default=8, ge=1, le=MAX_BRIEFS, description="The most that a plan may hold."
    )
    join: Literal["write", "list"] = Field(
        default="write", description="`list` joins with no model."
    )
    executor: Words | None = Field(
        default=None, description="An executor that the operator configured."
    )
    input: Id | None = Field(default=None, description="The step whose result the executor gets.")

    @property
    def seats(self) -> int:
        return self.num_agents or len(self.participants) or 1


class Step(Part):
    id: Id
    state: Id | None = None
    kind: Kind = "deliberate"
    handler: Words | None = None
    config: Config

    @property
    def specialty(self) -> str:
        return self.config.specialty or self.handler or self.id


class Ceremony(Shared):
    name: Words = "ceremony"
    version: str | None = None
    inputs: Inputs = Field(default_factory=Inputs)
    sources: dict[Words, Words] = Field(default={}, description="Texts by id.")
    outputs: Annotated[
        dict[str, Annotated[Output, _short_for("type")]], BeforeValidator(_entries)
    ] = {}
    states: tuple[State, ...] = Field(default=(), max_length=1000)
    transitions: tuple[Transition, ...] = Field(default=(), max_length=5000)
    steps: tuple[Step, ...] = Field(min_length=1, max_length=1000)
    guards: Annotated[dict[Id, Guard], BeforeValidator(_entries)] = {}
    roles: tuple[Role, ...] = ()
    timeouts: Timeouts = Field(default_factory=Timeouts)
    retry_policies: RetryPolicies = Field(default_factory=RetryPolicies)

    def expanded(self) -> Self:
        """The long form: states written out, and the ceremony's settings in every step."""
        steps = [
            step.model_copy(update={"state": step.state or "START", "config": self._config(step)})
            for step in self.steps
        ]
        update: dict[str, Any] = {"steps": tuple(steps), "constraints": ()}
        if not self.states:
            update["states"] = (State(id="START", initial=True), State(id="DONE", terminal=True))
            update["transitions"] = (Transition.model_validate({"from": "START", "to": "DONE"}),)
        return self.model_copy(update=update)

    def _config(self, step: Step) -> Config:
        own = step.config
        judge: dict[str, Any] = {}
        for level in (self.judge, own.judge):
            judge |= {"enabled": True} | level.model_dump(exclude_unset=True) if level else {}
        return own.model_copy(
            update={
                "fallback": own.fallback or self.fallback,
                "constraints": self.constraints + own.constraints,
                "judge": Judge.model_validate(judge),
                "quorum": own.quorum or min(self.quorum or own.seats // 2 + 1, own.seats),
                "on_tie": own.on_tie or self.on_tie or "pick",
                "baseline": bool(self.baseline) if own.baseline is None else own.baseline,
            }
        )

    @property
    def initial(self) -> State:
        return next(state for state in self.states if state.initial)

    def state(self, name: str) -> State:
        return next(state for state in self.states if state.id == name)

    def step(self, name: str) -> Step:
        return next(step for step in self.steps if step.id == name)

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
