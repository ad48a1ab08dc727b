"""Loads a ceremony, and says where each of its mistakes is."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from concilio.ceremony.checks import BUILT_IN, Checks
from concilio.ceremony.kinds import KINDS, StepConfig, kind_of
from concilio.ceremony.lint import check_names, lint
from concilio.ceremony.model import Ceremony
from concilio.ceremony.part import ID_PATTERN
from concilio.errors import BadCeremony, Location, Problem, UsageError, suggest
from concilio.text.decoding import decode, read_bytes
from concilio.text.json_values import MAX_DEPTH, too_deep
from concilio.text.strings import excerpt, fix_surrogates
lazy from concilio.ceremony.yaml_tree import YamlTree

MAX_BYTES = 2**20
MAX_PROBLEMS = 100
CATALOG = Path(__file__).parent.parent / "catalog"
REVIEW = CATALOG / "review.yaml"
"""By its path, since a name would first be looked for in the folder under review."""
EXAMPLE = "The least is:  steps: [{id: decide, config: {prompt: What should we do?}}]"

FindChecks = Callable[[Iterable[str]], Checks]


@lru_cache(maxsize=8)
def _tree(text: str) -> YamlTree:
    """A program often runs one file many times."""
    return YamlTree(text)


def _built_in(_names: Iterable[str]) -> Checks:
    return BUILT_IN


def catalog() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CATALOG.glob("*.yaml"))}


def locate(name: str | Path) -> Path:
    """A file, or else the catalogue's ceremony of that name."""
    path = Path(name).expanduser()
    with suppress(OSError, ValueError):
        if path.exists() and not path.is_dir():
            return path
    known = catalog()
    if listed := known.get(str(name).replace("_", "-")):
        return listed
    beside = [str(path.parent / file.name) for file in path.parent.glob("*.y*ml")]
    message = f"`{excerpt(str(name), 200)}` is neither a file nor a ceremony in the catalogue"
    raise UsageError(message, suggest(str(name), [*beside, *known]))


def load(name: str | Path, checks: FindChecks = _built_in) -> Ceremony:
    """The ceremony in a file, in its long form."""
    path = locate(name)
    text = decode(read_bytes(path, MAX_BYTES), str(path))
    return parse(text, str(path), checks)


def parse(text: str, file: str = "ceremony", checks: FindChecks = _built_in) -> Ceremony:
    """The ceremony in a text of YAML or JSON. Its name defaults to the stem of `file`."""
    if len(text) > MAX_BYTES:
        raise UsageError(f"{file} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    tree = _tree(fix_surrogates(text))
    ceremony, found = _validated(tree.value, file, checks) if tree.readable else (None, [])
    problems = list(tree.problems)
    for problem, on_key in found[:MAX_PROBLEMS]:
        line, column = tree.position(_as_written(problem.at, tree.value), key=on_key)
        problems.append(replace(problem, line=line, column=column))
    if problems or not ceremony:
        problems.sort(key=lambda problem: (problem.line, problem.column))
        raise BadCeremony(file, list(dict.fromkeys(problems))[:MAX_PROBLEMS])
    return ceremony


def define(definition: Mapping[str, Any], checks: FindChecks = _built_in) -> Ceremony:
    """The ceremony in a mapping, such as a JSON body. Its mistakes are placed by their path."""
    try:
        plain = json.loads(
            fix_surrogates(json.dumps(definition, ensure_ascii=False, default=_plain))
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"the ceremony is not plain data: {error}") from None
    if too_deep(plain):
        raise UsageError(f"the ceremony is nested more than {MAX_DEPTH} deep")
    ceremony, found = _validated(plain, "ceremony", checks)
    if found or not ceremony:
        raise BadCeremony("ceremony", [problem for problem, _ in found[:MAX_PROBLEMS]])
    return ceremony


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        fix = "Pass it as `output=` to `ask` or `deliberate`, or give its `model_json_schema()`."
        raise UsageError(f"a ceremony cannot hold the class {value.__name__}", fix)
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    return dict(value)


def _validated(
    data: Any, file: str, checks: FindChecks
) -> tuple[Ceremony | None, list[tuple[Problem, bool]]]:
    """Each problem comes with whether it lies in the key rather than in the value."""
    if not isinstance(data, dict):
        what = "the file is empty" if data is None else "a ceremony is a map of keys to values"
        return None, [(Problem((), what, EXAMPLE), False)]
    data = {"name": Path(file).stem or "ceremony"} | data
    found: list[tuple[Problem, bool]] = []
    try:
        ceremony = Ceremony.model_validate(data)
    except ValidationError as error:
        errors = _causes(error.errors(include_url=False))[:MAX_PROBLEMS]
        found = [(_problem(e, data), e["type"] == "extra_forbidden") for e in errors]
        try:  # What is left may hold other mistakes, and the author wants them all at once.
            ceremony = Ceremony.model_validate(_without(data, [e["loc"] for e in errors]))
        except ValidationError:
            return None, found
    dropped = {problem.at[:-1] for problem, _ in found}
    problems = lint(ceremony, checks(check_names(ceremony)))
    found += [(problem, False) for problem in problems if problem.at not in dropped]
    return (None if found else ceremony.expanded()), found


def _causes(errors: list[ErrorDetails]) -> list[ErrorDetails]:
    """Without the complaints that a list is too short only because its items are wrong."""
    holders = {error["loc"][:n] for error in errors for n in range(len(error["loc"]))}
    return [e for e in errors if not (e["type"] == "too_short" and e["loc"] in holders)]


def _as_written(at: Location, data: Any) -> Location:
    """The path in the file, where `provider.model` may be one key."""
    for index, part in enumerate(at):
        dotted = ".".join(map(str, at[index : index + 2]))
        if isinstance(data, dict) and dotted in data:
            return (*at[:index], dotted, *at[index + 2 :])
        try:
            data = data[part]
        except LookupError, TypeError:
            break
    return at


def _without(data: dict[str, Any], places: Iterable[Location]) -> dict[str, Any]:
    data = copy.deepcopy(data)
    for place in places:
        *path, last = _as_written(place, data) or ("",)
        with suppress(LookupError, TypeError, AttributeError):
            holder: Any = data
            for part in path:
                holder = holder[part]
            holder.pop(last, None)
    return data


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if (
        get_origin(annotation) is None
        and isinstance(annotation, type)
        and issubclass(annotation, BaseModel)
    ):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _keys_at(at: Location, kind: str) -> list[str]:
    """The keys that the map at this place may have, where any step is of this kind."""
    model: type[BaseModel] = Ceremony
    entry = False  # The next part names an entry of a map, not a field.
    for part in at:
        field = None if entry else model.model_fields.get(str(part))
        entry = field is not None and get_origin(field.annotation) is dict
        model = next(_models_in(field.annotation), model) if field else model
        model = kind_of(kind) if model is StepConfig else model
    return [field.alias or name for name, field in model.model_fields.items()]


def _unknown_key(at: Location, key: str, data: Any) -> Problem:
    step = data["steps"][at[1]] if at[0] == "steps" else {}
    kind = step["kind"] if str(step.get("kind")) in KINDS else "deliberate"
    keys = _keys_at(at[:-1], kind)
    if other := next((other for other in KINDS if key in _keys_at(at[:-1], other)), None):
        message = f"`{key}` means nothing in a step of kind `{kind}`"
        return Problem(at, message, f"Remove it, or give the step `kind: {other}`.")
    below = "config" in keys and key in _keys_at((*at[:-1], "config"), kind)
    fix = "Put it under `config`." if below else suggest(key, keys)
    return Problem(at, f"`{key}` is not a key here", fix)


def _problem(error: ErrorDetails, data: dict[str, Any]) -> Problem:
    at = tuple(part for part in error["loc"] if part != "[key]")
    key = next((excerpt(part, 80) for part in reversed(at) if isinstance(part, str)), "ceremony")
    given, context = error["input"], error.get("ctx", {})
    shown = "a map" if isinstance(given, dict) else "a list" if isinstance(given, list) else None
    shown = shown or ("nothing" if given is None else f"`{excerpt(str(given), 60)}`")
    match error["type"]:
        case "extra_forbidden":
            return _unknown_key(at, key, data)
        case "missing":
            return Problem(at, f"`{key}` is missing", EXAMPLE if key in ("steps", "config") else "")
        case "literal_error":
            options = [
                option.strip(" '") for option in context["expected"].replace(" or ", ",").split(",")
            ]
            return Problem(at, f"`{key}` cannot be {shown}", suggest(str(given), options))
        case "string_pattern_mismatch" if context["pattern"] == ID_PATTERN:
            fix = "Use up to 100 letters, digits, spaces, `_`, `-` and `.`."
            return Problem(at, f"{shown} cannot be an id", fix)
        case "string_pattern_mismatch":
            return Problem(at, f"`{key}` is blank", "Write it, or remove the key.")
        case "string_type":
            fix = "Put quotes around a text that holds `: `, or starts with `{` or `[`."
            return Problem(at, f"`{key}` must be text, and YAML read {shown}", fix)
        case "tuple_type":
            return Problem(at, f"`{key}` must be a list, not {shown}", "Start each item with `- `.")
        case "model_type" | "dict_type":
            return Problem(
                at, f"`{key}` must hold keys and values, not {shown}", "Check the indentation."
            )
        case "int_parsing" | "int_type" | "int_from_float" | "float_parsing" | "float_type":
            kind = "a whole number" if error["type"].startswith("int") else "a number"
            return Problem(at, f"`{key}` must be {kind}, not {shown}")
        case "bool_parsing" | "bool_type":
            return Problem(at, f"`{key}` must be true or false, not {shown}")
        case "too_short" | "too_long":
            limit = context.get("max_length")
            return Problem(
                at, f"`{key}` has more than {limit:,} items" if limit else f"`{key}` is empty"
            )
        case "value_error":
            return Problem(at, f"`{key}` cannot be read: {context['error']}")
    return Problem(at, f"`{key}` is {shown}, and {error['msg'].replace('Input should', 'must')}")
