"""What a caller sends to start a run. Nothing in it is ever read as a path."""

import base64
import binascii
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from concilio.api import adhoc
from concilio.api.intake import Options
from concilio.ceremony.steps import MAX_ROUNDS, MAX_SEATS
from concilio.errors import UsageError
from concilio.journal.values import SkippedFile, Source
from concilio.sources.files import MAX_SOURCES, source_of_bytes, source_of_text
from concilio.text.json_values import MAX_DEPTH, too_deep

Name = Annotated[str, Field(min_length=1, max_length=300)]
Models = Name | Annotated[list[Name], Field(max_length=MAX_SEATS)]
Definition = Annotated[
    str | dict[str, Any],
    Field(
        description="A name that the server knows, or a definition: an object, or YAML as text.",
        examples=[{"steps": [{"id": "decide", "config": {"prompt": "Which battery?"}}]}],
    ),
]
RunId = Annotated[str, Field(pattern=r"^[0-9a-f]{4,32}$")]
Follow = Annotated[
    RunId | None,
    Field(description="An earlier run. The seats get its question, decision, dissent and sources."),
]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _shallow(cls, body: Any) -> Any:
        if too_deep(body):
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        return body


class UploadedFile(Body):
    """A document: text, PDF, an Office file or HTML."""

    filename: Name
    base64: str

    def source(self, name: str) -> Source:
        try:
            data = base64.b64decode("".join(self.base64.split()), validate=True)
        except binascii.Error, ValueError:
            raise UsageError(f"the source `{name}` is not valid base64") from None
        return source_of_bytes(name, data, self.filename)


class Choices(Body):
    """Models and limits, for a new run or for one that is resumed."""

    model: Models | None = Field(default=None, description="Replaces every seat's model.")
    judge: Models | None = Field(default=None, description="Several make a panel.")
    fallback: Models | None = Field(default=None, description="For calls whose model fails.")
    max_calls: int | None = Field(default=None, ge=1, description="Then the run waits.")
    budget: float | None = Field(default=None, ge=0, description="US dollars. Then the run waits.")
    step_timeout: float | None = Field(default=None, gt=0, description="Seconds for each step.")

    @property
    def models(self) -> list[str]:
        return _listed(self.model)

    @property
    def judges(self) -> list[str]:
        return _listed(self.judge)

    @property
    def fallbacks(self) -> list[str]:
        return _listed(self.fallback)

    def run_options(self) -> Options:
        return {
            "model": self.models,
            "judge": self.judges,
            "fallback": self.fallbacks,
            "max_calls": self.max_calls,
            "budget": self.budget,
            "step_timeout": self.step_timeout,
        }


def _listed(models: str | list[str] | None) -> list[str]:
    return [name.strip() for name in ([models] if isinstance(models, str) else models or [])]


class Material(Choices):
    sources: dict[Name, str | UploadedFile] = Field(
        default={}, max_length=MAX_SOURCES, description="Texts or files, by id."
    )
    fast: bool = Field(default=False, description="Short critiques and bare verdicts.")

    def read_sources(self) -> Sequence[Source | SkippedFile]:
        return [
            given.source(name) if isinstance(given, UploadedFile) else source_of_text(name, given)
            for name, given in self.sources.items()
        ]

    def run_options(self) -> Options:
        return super().run_options() | {"fast": self.fast or None}


class RunRequest(Material):
    """A ceremony to run, and what it works on."""

    ceremony: Definition
    inputs: dict[str, JsonValue] = Field(
        default={}, description="By name. A value that is not text is shown to the seats as JSON."
    )
    follow: Follow = None

    @property
    def left_out(self) -> Sequence[str]:
        """The ids of those sources of the run that it follows which it is not to get."""
        return ()


class ReadAlready(RunRequest):
    """For a front door that has read the user's own files. No caller can send one."""

    read: Sequence[Source | SkippedFile]
    without: Sequence[str] = ()

    @property
    def left_out(self) -> Sequence[str]:
        return self.without

    def read_sources(self) -> Sequence[Source | SkippedFile]:
        return [*self.read, *super().read_sources()]


class RevisitRequest(Material):
    """What is to differ from the earlier run. All else is as it was stored."""

    inputs: dict[str, JsonValue] = Field(default={}, description="Those that have changed.")
    without: list[Name] = Field(default=[], description="The ids of sources to leave out.")


@dataclass(frozen=True)
class Revisiting:
    run: str
    changes: RevisitRequest
    read: Sequence[Source | SkippedFile] = ()
    may_read: Callable[[Path], bool] = lambda _: False
    """A server opens no path for a caller."""


class DeliberationRequest(Material):
    """One question for one council, with no ceremony."""

    question: str = Field(pattern=r"\S", examples=["Should we shard the orders table?"])
    seats: int | None = Field(default=None, ge=1, le=MAX_SEATS, description="By default three.")
    rounds: int = Field(default=1, ge=0, le=MAX_ROUNDS, description="Of critique and revision.")
    options: list[str] = Field(default=[], description="The choices. Every seat takes one.")
    constraints: list[str] = Field(default=[], description="Shown to every seat and judge.")
    criteria: list[str] = Field(default=[], description="What the judge compares by.")
    follow: Follow = None

    def as_run(self, models: int, inputs: Mapping[str, str], **terms: Any) -> RunRequest:
        """`terms` are further keywords of `adhoc.question`."""
        ceremony = adhoc.question(
            self.question,
            self.seats,
            self.rounds,
            models,
            list(inputs),
            options=self.options,
            constraints=self.constraints,
            criteria=self.criteria,
            **terms,
        )
        material = {name: getattr(self, name) for name in Material.model_fields}
        return RunRequest(ceremony=ceremony, inputs={**inputs}, follow=self.follow, **material)
