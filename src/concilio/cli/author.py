"""`check`, `catalog`, `new` and `schema`: for whoever writes ceremonies."""

import json as jsonlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from concilio.ceremony import loading
from concilio.ceremony.checks import find_checks
from concilio.ceremony.diagram import mermaid
from concilio.ceremony.schema import DIALECT, Schema, ceremony_schema
from concilio.cli.terminal import Json, emit, grid, line, out, print_error, print_json, say
from concilio.errors import BadCeremony, Problem, UsageError
from concilio.text.strings import count, escape_controls
lazy from concilio.journal.export import Export
lazy from concilio.journal.record import Record

STARTER = """\
name: {name}
description: What this ceremony decides.

inputs:
  required: [brief]
  examples:
    brief: Our nightly report takes six hours and is often late. What should we do?

# Every seat, critic and judge sees these.
constraints:
  - Say what each choice costs, in money or in time.

# Steps run in order, and each sees the results of those before it.
steps:
  - id: decide
    config:
      prompt: Recommend one course of action, and say why it beats the next best.
      # Where the choices are known, name them, and every seat takes one:
      # options: [Tune the queries, Buy a larger server, Move to a warehouse]
      participants:
        - {{name: builder, persona: You want what can be delivered soonest.}}
        - {{name: sceptic, persona: You look for the way that a plan fails.}}
        - {{name: operator, persona: You will run the result every day.}}
      judge:
        criteria:
          - It commits to one course of action.
          - Its reasons follow from the brief.
"""


def check(
    ceremony: Annotated[list[str], Parameter(help="Files, or names from the catalogue.")],
    /,
    *,
    diagram: Annotated[bool, Parameter(help="Print each as a Mermaid flowchart.")] = False,
    json: Json = False,
) -> int:
    """Find every mistake in ceremony files, each with its place and a fix. No model is needed."""
    results = []
    for name in ceremony:
        problems: tuple[Problem, ...] = ()
        try:
            loaded = loading.load(name, find_checks)
        except UsageError as error:
            whole_file = (Problem((), error.message, error.fix),)
            problems = error.problems if isinstance(error, BadCeremony) else whole_file
            if not json:
                print_error(error)
        results.append({"file": name, "ok": not problems, "problems": list(map(asdict, problems))})
        if not (problems or json):
            said = line(("✓ ", "green"), f"{name}: {count(len(loaded.steps), 'step')}, no mistakes")
            out.print(escape_controls(mermaid(loaded)) if diagram else said, soft_wrap=True)
    if json:
        print_json(results)
    return 0 if all(result["ok"] for result in results) else 2


def catalog(*, json: Json = False) -> int:
    """List the ceremonies that come with Concilio."""
    ceremonies = {name: loading.load(path) for name, path in loading.catalog().items()}
    if json:
        print_json(
            [
                {
                    "name": name,
                    "description": c.description,
                    "inputs": c.inputs,
                    "steps": [s.id for s in c.steps],
                }
                for name, c in ceremonies.items()
            ]
        )
        return 0
    table = grid("name", "inputs", "what it decides")
    for name, ceremony in ceremonies.items():
        needs = ", ".join(ceremony.inputs.required)
        table.add_row(line((name, "bold")), line(needs), line(ceremony.description))
    hints = "Try one: concilio run NAME --example\nAdapt one: concilio new FILE --from NAME"
    emit([table, "", line((hints, "dim"))])
    return 0


def new(
    name: Annotated[str, Parameter(help="The file to write; .yaml is added.")],
    /,
    *,
    template: Annotated[
        str | None, Parameter(name="--from", help="A ceremony in the catalogue to copy.")
    ] = None,
) -> int:
    """Start a ceremony file."""
    if name.endswith(".json"):
        raise UsageError("a new ceremony is written as YAML", "End its name in .yaml.")
    path = Path(name if name.endswith((".yaml", ".yml")) else f"{name}.yaml")
    text = STARTER.format(name=jsonlib.dumps(path.stem, ensure_ascii=False))
    if template:
        _, _, rest = loading.locate(template).read_text("utf-8").partition("\n")
        text = text.partition("\n")[0] + "\n" + rest
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}", "Choose another name.") from None
    out.print(line(str(path)), soft_wrap=True)
    say(f"Try its flow: concilio run {path} --example --model noop")
    return 0


def record_schema() -> Schema:
    return {"$schema": DIALECT, **Record.model_json_schema(mode="serialization")}


def export_schema() -> Schema:
    return {"$schema": DIALECT, **Export.model_json_schema(mode="serialization")}


SCHEMAS: dict[str, Callable[[], Schema]] = {
    "ceremony": ceremony_schema,
    "record": record_schema,
    "export": export_schema,
}


def schema(of: Literal["ceremony", "record", "export"] = "ceremony", /) -> int:
    """Print a JSON Schema: of ceremony files, for editors, of the record, or of its export."""
    print_json(SCHEMAS[of]())
    return 0
