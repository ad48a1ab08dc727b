"""The table of the kinds of step, and what each kind must say about itself.

A kind is one class: its fields are the keys under a step's `config`, and its methods lint, cast,
estimate, run, verify and explain such a step. Running needs the engine, so the classes live there,
and this table names them as an entry point would. They are imported when a ceremony is first read.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, Union

from pydantic import Field, GetPydanticSchema

from concilio.ceremony.council import Council
from concilio.ceremony.part import Part, Words
from concilio.errors import Problem
from concilio.values import among

if TYPE_CHECKING:
    from concilio.ceremony.casting import ModelPicker
    from concilio.ceremony.checks import Checks
    from concilio.ceremony.estimate import Calls, Sizes
    from concilio.ceremony.model import Ceremony, Step
    from concilio.engine.visit import Visit
    from concilio.journal import record
    from concilio.journal.events import StepEnded

KINDS = {
    "deliberate": "concilio.engine.steps.deliberate.kind:Deliberate",
    "delegate": "concilio.engine.steps.delegate.kind:Delegate",
    "unite": "concilio.engine.steps.unite.kind:Unite",
    "execute": "concilio.engine.steps.execute:Execute",
}


class StepConfig(Part):
    """The settings and behaviour of one kind of step. Only `run` has no default."""

    required: ClassVar[str | None] = None
    """The key that the lint insists on."""
    acts: ClassVar[bool] = False
    """It changes the world, so it runs alone, and its result is not the run's decision."""
    large_sources: ClassVar[str | None] = None
    """What becomes of sources that do not fit its models' context."""

    see_prior: bool = Field(default=True, description="Show the results of earlier steps.")
    specialty: Words | None = None

    @property
    def task(self) -> str | None:
        """What the step is asked to do, for readers and for search."""
        return None

    @property
    def needs_sources(self) -> bool:
        return False

    @property
    def check_names(self) -> set[str]:
        """The registered checks that it needs."""
        return set()

    @property
    def executor_names(self) -> set[str]:
        """The operator's executors that it needs."""
        return set()

    @property
    def tool_names(self) -> Sequence[str]:
        """The operator's tools that it needs."""
        return ()

    @property
    def input_step(self) -> str | None:
        """For a step that acts: the one whose result it takes, if that is not just the latest."""
        return None

    def sees_input(self, name: str) -> bool:
        return True

    def sees_source(self, name: str) -> bool:
        return True

    def expanded(self, ceremony: Ceremony) -> Self:
        """These settings, with what the ceremony sets for all its steps filled in."""
        return self

    def lint(self, step: Step, ceremony: Ceremony, checks: Checks) -> Iterable[Problem]:
        """The mistakes in these settings, each placed by its path under `config`."""
        return ()

    def check_material(
        self, step: str, inputs: Mapping[str, str], sources: Mapping[str, str]
    ) -> None:
        """Raise `UsageError` if a run's inputs and sources lack something that the step needs."""

    def cast(self, models: ModelPicker) -> Council:
        """Who takes part."""
        return Council()

    def estimate(self, council: Council, sizes: Sizes) -> Iterable[Calls]:
        """The calls of one visit."""
        return ()

    async def run(self, visit: Visit[Any]) -> StepEnded:
        """Do the step. It is run again on resuming, and must find its earlier work by its keys."""
        raise NotImplementedError

    @staticmethod
    def verify(run: record.Record, step: record.Step, end: StepEnded) -> str | None:
        """Why a successful end does not follow from the step's events, if it does not."""
        return None

    @staticmethod
    def explain(step: record.Step) -> str | None:
        """How the step's result came about, in a few words, where no ranking tells it."""
        return None


@cache
def kind_of(name: str) -> type[StepConfig]:
    kind: type[StepConfig] = resolve_name(KINDS[name])
    return kind


Kind = Annotated[str, among(KINDS)]
AnyConfig = Annotated[
    StepConfig,
    GetPydanticSchema(lambda _, schema: schema(Union[tuple(map(kind_of, KINDS))])),  # noqa: UP007
]
