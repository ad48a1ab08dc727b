"""`ask`, `run` and `resume`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from cyclopts import Parameter

from concilio.api import adhoc
from concilio.api.engine import Engine
from concilio.api.prepared import Prepared
from concilio.ceremony.estimate import Estimate, Range
from concilio.ceremony.model import Inputs
from concilio.cli.arguments import inputs_given, sources_given, text_argument
from concilio.cli.ceiling import within_means
from concilio.cli.session import EngineCall, RunFlags, drive_and_present, with_engine
from concilio.cli.terminal import By, Run, emit, grid, line, print_json, say
from concilio.errors import UsageError
from concilio.journal.phrases import money
from concilio.journal.record import Record
from concilio.settings import Settings
from concilio.text.strings import excerpt
lazy from concilio.verify import adoption


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Start(RunFlags):
    input: Annotated[list[str], Parameter(help="NAME=TEXT or NAME=@FILE.", show_default=False)] = (
        field(default_factory=list)
    )
    source: Annotated[
        list[str],
        Parameter(
            help="[ID=]PATH: a document, a folder, or - for standard input.",
            allow_leading_hyphen=True,
            show_default=False,
        ),
    ] = field(default_factory=list)
    dry_run: Annotated[bool, Parameter(help="Estimate calls, tokens and price; spend nothing.")] = (
        False
    )


def ask(
    question: str,
    /,
    *,
    option: list[str] | None = None,
    constraint: list[str] | None = None,
    criteria: list[str] | None = None,
    tool: list[str] | None = None,
    follow: str | None = None,
    seats: int | None = None,
    rounds: int = 1,
    baseline: bool = False,
    start: Start = Start(),
) -> int:
    """Put one question to a council.

    Parameters
    ----------
    question
        The question, or @FILE.
    option
        A choice. Give it for each, and every seat takes one.
    constraint
        What any answer must respect. May be repeated.
    criteria
        What the judge compares by. May be repeated.
    tool
        A tool in concilio.toml that the seats may look things up with. May be repeated.
    follow
        An earlier run. The seats get its question, decision, dissent and sources.
    seats
        Three, or one for each --model if there are more.
    rounds
        Rounds of critique and revision.
    baseline
        Also judge the winner against one model's plain answer.
    """
    if os.path.isfile(question):  # As after `--source *.md`, which takes the first file alone.
        fix = f"Write @{question} to ask what it holds. --source takes one file, or a folder."
        raise UsageError(f"the question is the name of a file, {question}", fix)
    if follow:
        say(f"Its sources are taken as they were stored. `concilio stale {follow}` checks them.")
    inputs = inputs_given(start.input)
    definition = adhoc.question(
        text_argument(question),
        seats,
        rounds,
        len(start.model or Settings.load(start.config).usual_models),
        list(inputs),
        options=option or (),
        constraints=constraint or (),
        criteria=criteria or (),
        baseline=baseline,
        tools=tool or (),
    )
    return _begin(
        start,
        lambda engine: engine.prepare(
            definition, inputs, sources_given(start.source), follow=follow
        ),
    )


def run(ceremony: str, /, *, example: bool = False, start: Start = Start()) -> int:
    """Run a ceremony.

    Parameters
    ----------
    ceremony
        A file, or a name from `concilio catalog`.
    example
        Use the ceremony's examples for the inputs and sources that are not given.
    """

    async def prepare(engine: Engine) -> Prepared:
        loaded = engine.load(ceremony)
        examples = loaded.inputs if example else Inputs()
        inputs = examples.examples | inputs_given(start.input)
        sources = sources_given(start.source) or examples.example_sources
        return await engine.prepare(loaded, inputs, sources)

    return _begin(start, prepare)


def revisit(run: Run, /, *, without: list[str] | None = None, start: Start = Start()) -> int:
    """Run a decision's ceremony again, on today's sources. Once it completes, it supersedes.

    Parameters
    ----------
    without
        The id of a source to leave out. May be repeated.
    """

    async def prepare(engine: Engine) -> Prepared:
        earlier, inputs = await engine.trusted_record(run), inputs_given(start.input)
        given = sources_given(start.source)
        prepared = await engine.prepare_revisit(
            earlier, inputs, given, without or (), **start.options()
        )
        if kept := [
            it.id for it in prepared.start.sources if not it.path and it in earlier.sources
        ]:
            say(f"As stored, since no file is recorded: {excerpt(', '.join(kept), 300)}")
        return prepared

    return _begin(start, prepare)


def resume(
    run: Run,
    /,
    *,
    adopt: bool = False,
    by: By = None,
    choices: RunFlags = RunFlags(),  # noqa: B008
) -> int:
    """Go on with a run that stopped. No call that was answered is made again.

    Parameters
    ----------
    adopt
        Answer for a run that no trusted key wrote. Its approvals are asked again.
    """

    async def go_on(engine: Engine) -> Record:
        whole_id = await engine.store.find(run)
        if adopt:
            await adoption.adopt(engine, whole_id, by)
        carry_on = engine.requeue if engine.settings.nats_url else engine.resume
        return await carry_on(whole_id, by=by, **choices.options())

    return drive_and_present(choices, go_on)


def _begin(start: Start, prepare: EngineCall[Prepared]) -> int:
    if start.dry_run:
        return show_estimate(start, prepare)
    return drive_and_present(start, starting(prepare))


def starting(prepare: EngineCall[Prepared]) -> EngineCall[Record]:
    """Prepares a run, asks if it may pass the ceiling, and drives it."""

    async def begin(engine: Engine) -> Record:
        return await engine.start(await within_means(engine, await prepare(engine)))

    return begin


def show_estimate(flags: RunFlags, prepare: EngineCall[Prepared]) -> int:
    async def estimate(engine: Engine) -> Estimate:
        return engine.estimate(await prepare(engine))

    (print_json if flags.json else print_estimate)(with_engine(flags, estimate))
    return 0


def print_estimate(estimate: Estimate) -> None:
    def between(ends: Range, spell: Callable[[float], str] = "{:,.0f}".format) -> str:
        return " to ".join(dict.fromkeys([spell(ends.low), spell(ends.high)]))

    table = grid("step", "calls", "tokens in", "tokens out", "price", "models")
    ways = [step.sources for step in estimate.steps]
    if any(ways):
        table.add_column("sources")
    for step in [*estimate.steps, estimate.total]:
        price = between(step.cost, money) if step.cost else "unknown"
        amounts = map(between, (step.calls, step.input_tokens, step.output_tokens))
        cells = [step.id, *amounts, price, ", ".join(step.models), *[step.sources] * any(ways)]
        table.add_row(*map(line, cells), style="bold" if step is estimate.total else None)
    note = (
        "Nothing was called. The range runs from short answers and no objections to long answers "
        "and every revision and loop. Retries, repairs and long reasoning come on top."
    )
    emit([table, "", line((note, "dim"))])
