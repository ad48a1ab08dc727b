"""What a caller hands in for a run, checked before anything is stored or called."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, TypedDict

from pydantic_core import to_jsonable_python

from concilio.api.screening import Screen
from concilio.ceremony.council import Setup
from concilio.ceremony.model import Ceremony
from concilio.ceremony.steps import ModelConfig, is_under
from concilio.errors import UsageError, suggest
from concilio.journal.values import Input, Person, SkippedFile, Source
from concilio.ports import Check, Model, UserModel
from concilio.sources import files as files
from concilio.text.decoding import read_bytes
from concilio.text.strings import fix_surrogates

ModelLike = str | UserModel
Models = ModelLike | Sequence[ModelLike]
Sources = Mapping[str, str | PathLike[str]] | Sequence[str | PathLike[str] | Source | SkippedFile]
"""Texts or paths by id; or a list of paths, or of what `sources.files` has read."""


class Options(TypedDict, total=False):
    """Set on an engine for all its runs, or on one run. None means not set."""

    model: Models | None
    judge: Models | None
    fallback: Models | None
    budget: float | None
    max_calls: int | None
    step_timeout: float | None
    fast: bool | None


class AnswerOptions(TypedDict, total=False):
    """Who answers a run's question, and which one."""

    by: str | Person | None
    subject: str | None
    """The gate or seat, if several wait."""
    shown: str | None
    """The digest of the question that the person saw. If it has changed, they are refused."""
    queue: bool
    """Leave the run for `take_up`, and do not carry it on here."""


@dataclass
class UserObjects:
    """The caller's Python objects, under the names that the record gives them."""

    models: dict[str, UserModel] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)

    def copy(self) -> UserObjects:
        return UserObjects(dict(self.models), dict(self.checks))

    def model(self, model: ModelLike) -> str:
        if isinstance(model, str):
            name = fix_surrogates(model).strip()
            return f"python:{name}" if f"python:{name}" in self.models else name
        if not (callable(model) or isinstance(model, Model)):
            raise UsageError(f"{model!r} is not a model", "Give a name, a function or a `Model`.")
        return _registered(self.models, model, "python:")

    def model_list(self, models: Models | None) -> tuple[str, ...]:
        several = isinstance(models, Sequence) and not isinstance(models, str)
        return tuple(map(self.model, models if several else [models] if models else []))  # type: ignore[arg-type]

    def is_a_function(self, name: str) -> bool:
        return name in self.models and not isinstance(self.models[name], Model)

    def check(self, check: Check) -> str:
        return _registered(self.checks, check, "")


def _registered(known: dict[str, Any], thing: object, prefix: str) -> str:
    label = getattr(thing, "name", None) or getattr(thing, "__name__", type(thing).__name__)
    name = stem = f"{prefix}{str(label).strip('<>')}"
    number = 1
    while known.setdefault(name, thing) is not thing:
        name = f"{stem}-{(number := number + 1)}"
    return name


def setup_of(options: Options, objects: UserObjects, base: Setup) -> Setup:
    """`base`, with whatever the options set."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(
            f"unknown option `{(name := min(unknown))}`. {suggest(name, Options.__annotations__)}"
        )
    limits: dict[str, Any] = {k: options.get(k) for k in ("budget", "max_calls", "step_timeout")}
    for name, value in limits.items():
        kinds = (int,) if name == "max_calls" else (int, float)
        if value is not None and not (type(value) in kinds and 0 <= value < float("inf")):
            raise UsageError(
                f"{name} must be a number that is not negative (calls are whole), not {value!r}"
            )
    given = limits | {
        "models": objects.model_list(options.get("model")) or None,
        "judges": objects.model_list(options.get("judge")) or None,
        "fallbacks": objects.model_list(options.get("fallback")) or None,
        "fast": options.get("fast"),
    }
    return Setup.model_validate(
        vars(base) | {name: value for name, value in given.items() if value is not None}
    )


def inputs_of(ceremony: Ceremony, given: Mapping[str, Any], screen: Screen) -> tuple[Input, ...]:
    declared = [*ceremony.inputs.required, *ceremony.inputs.optional]
    for name in given:
        if name not in declared:
            fix = suggest(str(name), declared) if declared else "Declare it under `inputs`."
            raise UsageError(f"`{ceremony.name}` has no input `{name}`", fix)
    texts = {name: _input(given[name]) for name in declared if given.get(name) is not None}
    if missing := [name for name in ceremony.inputs.required if not texts.get(name, "").strip()]:
        about = {name: ceremony.inputs.help.get(name, "") for name in missing}
        flags = [f"--input {n}=TEXT or --input {n}=@FILE  {help}" for n, help in about.items()]
        fields = [f"Give `{name}` under `inputs`. {help}" for name, help in about.items()]
        fixes = ("\n  ".join(map(str.strip, ways)) for ways in (flags, fields))
        raise UsageError(f"`{ceremony.name}` needs {', '.join(missing)}", *fixes)
    return tuple(
        Input(name=n, text=screen(t, f"the input `{n}`")) for n, t in texts.items() if t.strip()
    )


def _input(value: Any) -> str:
    if isinstance(value, PathLike):
        return files.text_of(read_bytes(Path(value).expanduser(), files.MAX_FILE_BYTES), str(value))
    return (
        value
        if isinstance(value, str)
        else json.dumps(to_jsonable_python(value, fallback=_not_data), ensure_ascii=False)
    )


def _not_data(value: Any) -> NoReturn:
    raise UsageError(f"an input cannot hold a {type(value).__name__}", "Give text, a Path or JSON.")


def read(given: Sources) -> list[Source | SkippedFile]:
    found: list[Source | SkippedFile] = []
    given = [given] if isinstance(given, str | PathLike) else given
    named: Iterable[tuple[str | None, Any]]
    named = given.items() if isinstance(given, Mapping) else ((None, item) for item in given)
    for name, item in named:
        if isinstance(item, Source | SkippedFile):
            found.append(item)
        elif name is not None and isinstance(item, str):
            found.append(files.source_of_text(name, item))
        elif not isinstance(item, str | PathLike):
            raise UsageError(f"a source cannot be a {type(item).__name__}", "Give text or a Path.")
        else:
            found += [part for parts in files.read_sources(Path(item), name) for part in parts]
    return found


def sources_of(
    ceremony: Ceremony, given: Sources, screen: Screen
) -> tuple[tuple[Source, ...], tuple[SkippedFile, ...]]:
    found = [*(files.source_of_text(*it) for it in ceremony.sources.items()), *read(given)]
    sources: dict[str, Source] = {}
    for source in (item for item in found if isinstance(item, Source)):
        if source.id in sources or not source.id.strip():
            fix = "Give each its own id, as in --source ID=PATH."
            raise UsageError(
                f"two sources have the id `{source.id}`"
                if source.id.strip()
                else "a source has no id",
                fix,
                "Give each its own id under `sources`.",
            )
        text = screen(source.text, f"the source `{source.id}`")
        sources[source.id] = source.model_copy(update={"text": text})
    return tuple(sources.values()), tuple(item for item in found if isinstance(item, SkippedFile))


def check_material(ceremony: Ceremony, inputs: Sequence[Input], sources: Sequence[Source]) -> None:
    """Check that every input and source that a step refers to was given."""
    texts = {source.id: source.text for source in sources}
    size = sum(len(given.text) for given in inputs) + sum(map(len, texts.values()))
    if size > files.MAX_TEXT or len(sources) > files.MAX_SOURCES:
        limits = f"{files.MAX_TEXT >> 20} MiB of text or {files.MAX_SOURCES:,} sources"
        raise UsageError(f"the inputs and sources pass the limit of {limits}")
    for step in ceremony.steps:
        config = step.config
        seen = {name: text for name, text in texts.items() if config.sees_source(name)}
        for name in (config.sources if isinstance(config, ModelConfig) else None) or ():
            if not any(is_under(source, [name]) for source in seen):
                message = f"step `{step.id}` needs the source `{name}`"
                raise UsageError(message, suggest(name, texts))
        named = {given.name: given.text for given in inputs if config.sees_input(given.name)}
        config.check_material(step.id, named, seen)
