"""The settings of the steps that call models, as they are written under `config`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from concilio.ceremony.kinds import StepConfig
from concilio.ceremony.part import ONE_OR_MORE, Id, Names, Part, Words, short_for
from concilio.text.json_values import bare_json
from concilio.values import Method

if TYPE_CHECKING:
    from concilio.ceremony.model import Ceremony


MAX_SEATS = 64
MAX_ROUNDS = 16
MAX_BRIEFS = 1000
OnTie = Literal["pick", "ask", "fail"]


def _parsed(value: Any) -> Any:
    return bare_json(value, strict=True) if isinstance(value, str) else value


def is_under(source: str, names: Iterable[str]) -> bool:
    """Whether it is one of these sources, or in one of these folders of them."""
    return any(f"{source}/".startswith(f"{name}/") for name in names)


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


class ModelSettings(Part):
    """What a step that calls models may set for itself, or the ceremony for all such steps."""

    model: Words | None = None
    fallback: Names = Field(
        default=(), description="Models to try, in turn, when one gives no reply."
    )
    constraints: Names = Field(default=(), description="Shown to every seat, critic and judge.")


class ContestSettings(Part):
    """What a deliberation may set for itself, or the ceremony for all its deliberations."""

    judge: Annotated[Judge, short_for("enabled", lambda v: v)] | None = None
    quorum: int | None = Field(
        default=None, ge=1, le=MAX_SEATS, description="Default: more than half."
    )
    on_tie: OnTie | None = None
    baseline: bool | None = Field(
        default=None, description="Also judge the winner against one model."
    )
    positions: bool | None = Field(
        default=None, description="Group drafts by what they choose. With false, each stands alone."
    )


class ModelConfig(StepConfig, ModelSettings):
    """The settings of any step that calls models."""

    required = "prompt"

    prompt: Words | None = Field(
        default=None, description="The task: literal text, never a template."
    )
    participants: Annotated[tuple[Annotated[Participant, short_for("name")], ...], ONE_OR_MORE] = (
        Field(default=(), max_length=MAX_SEATS)
    )
    agent_kind: Literal["noop", "vllm", "openai", "anthropic"] | None = None
    provider: Provider = Field(default_factory=Provider)
    inputs: Names | None = Field(default=None, description="The inputs that it sees; else all.")
    sources: Names | None = Field(
        default=None, description="The sources, or folders of them, that it sees; else all."
    )
    tools: Names = Field(default=(), description="Tools of the operator's, for looking things up.")

    @property
    def tool_names(self) -> tuple[str, ...]:
        return self.tools

    @property
    def task(self) -> str | None:
        return self.prompt

    def sees_input(self, name: str) -> bool:
        return self.inputs is None or name in self.inputs

    def sees_source(self, name: str) -> bool:
        return self.sources is None or is_under(name, self.sources)

    def expanded(self, ceremony: Ceremony) -> Self:
        inherited = {
            "fallback": self.fallback or ceremony.fallback,
            "constraints": ceremony.constraints + self.constraints,
        }
        return self.model_copy(update=inherited)


class DeliberateConfig(ContestSettings, ModelConfig):
    num_agents: int | None = Field(default=None, ge=1, le=MAX_SEATS)
    rounds: int = Field(
        default=1, ge=0, le=MAX_ROUNDS, description="Rounds of critique and revision."
    )
    options: Names = Field(default=(), description="The choices. Every seat takes one.")
    position: Names = Field(default=(), description="The contract's fields that hold the choice.")
    veto: Names = Field(default=(), description="Choices that win if any seat takes them.")
    output_contract: Contract | None = None
    validators: Annotated[tuple[Annotated[Validator, short_for("check")], ...], ONE_OR_MORE] = (
        Field(default=(), max_length=64)
    )

    @property
    def seats(self) -> int:
        return self.num_agents or len(self.participants) or 1

    def expanded(self, ceremony: Ceremony) -> Self:
        judge: dict[str, Any] = {}
        for level in (ceremony.judge, self.judge):
            judge |= {"enabled": True} | level.model_dump(exclude_unset=True) if level else {}
        inherited = {
            "judge": Judge.model_validate(judge),
            "quorum": self.quorum or min(ceremony.quorum or self.seats // 2 + 1, self.seats),
            "on_tie": self.on_tie or ceremony.on_tie,
            "positions": ceremony.positions is not False
            if self.positions is None
            else self.positions,
            "baseline": bool(ceremony.baseline) if self.baseline is None else self.baseline,
        }
        return super().expanded(ceremony).model_copy(update=inherited)


class DelegateConfig(ModelConfig):
    briefs: tuple[Brief, ...] = Field(default=(), max_length=MAX_BRIEFS)
    max_briefs: int = Field(
        default=8, ge=1, le=MAX_BRIEFS, description="The most that a plan may hold."
    )
    join: Literal["write", "list"] = Field(
        default="write", description="`list` joins with no model."
    )


class UniteConfig(ModelConfig):
    num_agents: int | None = Field(default=None, ge=1, le=MAX_SEATS)
    subject: Names = Field(
        default=(), description="The sources to examine. The others are only there to be searched."
    )

    @property
    def seats(self) -> int:
        return self.num_agents or len(self.participants) or 3

    def examines(self, source: str) -> bool:
        return is_under(source, self.subject) if self.subject else self.sees_source(source)

    def sees_source(self, name: str) -> bool:
        return super().sees_source(name) or is_under(name, self.subject)
