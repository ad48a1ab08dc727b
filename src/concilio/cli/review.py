"""`review`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from rich.console import RenderableType
from rich.padding import Padding

from concilio.api.engine import Engine
from concilio.api.prepared import Prepared
from concilio.audit.review import FailOn, Review, markdown, sarif, standing_of
from concilio.ceremony.loading import REVIEW
from concilio.cli.decide import show_estimate, starting
from concilio.cli.report import EXIT_STATUS
from concilio.cli.session import RunFlags, drive_with_progress
from concilio.cli.terminal import badge, emit, line, out, print_json, say
from concilio.errors import UsageError
from concilio.journal import phrases
from concilio.journal.record import Record
from concilio.sources.change import read_change

BLOCKED = 4
COLOURS = {"passed": "bold green", "blocked": "bold red", "unfinished": "bold yellow"}


def review(
    *,
    base: str | None = None,
    fail_on: FailOn = "blocker",
    format: Literal["md", "sarif", "json"] | None = None,
    ceremony: Path | None = None,
    resume: str | None = None,
    dry_run: bool = False,
    flags: RunFlags = RunFlags(),  # noqa: B008
) -> int:
    """Review a change in this git repository.

    Parameters
    ----------
    base
        The branch or commit that the change is against. Without it, the uncommitted work.
    fail_on
        Exit with 4 if a finding is this severe, or more.
    format
        Markdown for a comment, SARIF 2.1.0 or JSON, in place of the terminal's view.
    ceremony
        Your own copy of the ceremony. Never take it from the change that is under review.
    resume
        A review that was not finished, to go on with in place of a new one.
    dry_run
        Estimate calls, tokens and price; spend nothing.
    """
    format = format or ("json" if flags.json else None)
    if resume:

        async def go_on(engine: Engine) -> Record:
            if not any(it.kind == "unite" for it in (await engine.record(resume)).definition.steps):
                raise UsageError(f"run `{resume}` is not a review")
            return await engine.resume(resume, **flags.options())

        record = drive_with_progress(flags, go_on)
        return _present(Review.of(record, record.inputs.get("scope", ""), fail_on), format)
    change = read_change(Path(), base)

    async def prepare(engine: Engine) -> Prepared:
        loaded = engine.load(ceremony or REVIEW)
        if not any(step.kind == "unite" for step in loaded.steps):
            fix = "Start from a copy: concilio new NAME --from review"
            raise UsageError(f"{ceremony} has no `unite` step, so it would find nothing", fix)
        takes_scope = "scope" in (*loaded.inputs.required, *loaded.inputs.optional)
        inputs = {"scope": change.scope} if takes_scope else {}
        return await engine.prepare(loaded, inputs, change.sources)

    if not change.sources:
        made = Review(scope=change.scope)
        if not base:
            say("For work that is already committed, give --base, such as --base main.")
    elif dry_run:
        return show_estimate(replace(flags, json=format == "json"), prepare)
    else:
        made = Review.of(drive_with_progress(flags, starting(prepare)), change.scope, fail_on)
    return _present(made, format)


def _present(made: Review, format: str | None) -> int:
    match format:
        case "md":
            sys.stdout.buffer.write(markdown(made).encode())
        case "sarif" | "json":
            print_json(sarif(made) if format == "sarif" else made)
        case None:
            emit(_view(made))
    if made.verdict == "unfinished":
        return EXIT_STATUS.get(made.status) or 1
    return BLOCKED if made.verdict == "blocked" else 0


def _view(made: Review) -> Iterator[RenderableType]:
    def indented(text: str, style: str = "") -> RenderableType:
        if out.is_terminal:
            return Padding(line((text, style)), (0, 0, 0, 2), expand=False)
        return line("  " + text.replace("\n", "\n  "))

    yield line((made.scope, "bold"))
    for it in made.findings:
        yield line("\n", badge(it.severity), "  ", (it.place or "", "bold"))
        yield indented(it.text)
        yield from (indented(f"│ {row}", "cyan") for row in (it.quote or "").splitlines())
        yield from (indented(f"Also: {text}") for text in it.also)
        yield from [indented(standing_of(it), "dim")] * bool(it.seats)
    yield from [line("")] * bool(made.dropped)
    yield from (line((phrases.dropped(it), "dim")) for it in made.dropped)
    yield ""
    yield from (line((said, "yellow")) for said in filter(None, [*made.caveats, made.reason]))
    yield line((made.verdict, COLOURS[made.verdict]), f": {made.summary}")
    if made.run:
        act = "review --resume" if made.status != "completed" else "why"
        yield line((f"{phrases.spending(made.usage)} · concilio {act} {made.run[:8]}", "dim"))
