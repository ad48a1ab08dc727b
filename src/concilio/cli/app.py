"""The commands. Each is imported only when it is run, so that the others start quickly."""

import gc
import io
import os
import shlex
import sys

from cyclopts import App, CycloptsError, Group, Parameter, UnusedCliTokensError

from concilio import __version__
from concilio.errors import ConcilioError, UsageError

COMMANDS = {
    "Decide": {
        "ask": ("decide:ask", "Put one question to a council."),
        "run": ("decide:run", "Run a ceremony: a file, or a name from the catalogue."),
        "revisit": ("decide:revisit", "Decide anew, on today's sources, and supersede the run."),
        "review": ("review:review", "Review a change in this git repository."),
        "batch": ("batch:batch", "Run a ceremony on each row of a spreadsheet."),
        "models": ("models:models", "List the providers and what each lacks, or try a model."),
        "resume": ("decide:resume", "Go on with a run that stopped."),
        "cancel": ("people:cancel", "End a run for good."),
        "approve": ("people:approve", "Open a gate, settle a tie or confirm an execution."),
        "reject": ("people:reject", "Refuse what a run waits for."),
        "answer": ("people:answer", "Give the proposal of a person's seat."),
    },
    "Write ceremonies": {
        "check": ("author:check", "Find every mistake in ceremony files."),
        "catalog": ("author:catalog", "List the ceremonies that come with Concilio."),
        "new": ("author:new", "Start a ceremony file."),
        "schema": ("author:schema", "Print a JSON Schema."),
    },
    "Read decisions": {
        "list": ("browse:list_runs", "List stored runs, newest first."),
        "show": ("browse:show", "Reopen a run."),
        "why": ("explain:why", "Explain a run or a step, from the record alone."),
        "diff": ("explain:diff", "Compare two runs."),
        "stale": ("stale:stale", "Find the decisions whose sources have changed."),
        "stats": ("explain:stats", "Find the poor deliberations among many runs."),
        "export": ("records:export", "Write a run as minutes, a decision record, a page or JSON."),
        "verify": ("records:verify", "Check a run's chain, seals and results."),
        "redact": ("records:redact", "Mask a text wherever it occurs in a finished run."),
        "delete": ("records:delete", "Delete a run."),
    },
    "Prove the judge": {
        "calibrate": ("assess:calibrate", "Measure judges on pairs with a known answer."),
        "rejudge": ("assess:rejudge", "Judge a run's proposals again with another model."),
    },
    "Serve a team": {
        "serve": ("serve:serve", "Serve the HTTP API and the web app."),
        "token": ("serve:token", "Make, list and revoke the server's tokens."),
        "worker": ("work:worker", "Drive the runs on the NATS work queue."),
        "mcp": ("serve:mcp", "Serve a coding assistant over standard input and output."),
    },
}

ONE_VALUE = """\
Put quotes around a text of several words. An option takes one value: give it again for the next, \
or give --source a folder."""


def _as_ours(error: CycloptsError) -> UsageError:
    if isinstance(error, UnusedCliTokensError):
        return UsageError(f"nothing takes {shlex.join((error.unused_tokens or [])[:5])}", ONE_VALUE)
    return UsageError(str(error))


app = App(
    name="concilio",
    help="Councils of models for decisions that someone must later defend.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for order, (heading, commands) in enumerate(COMMANDS.items()):
    group = Group(heading, sort_key=order)
    for place, (name, (target, summary)) in enumerate(commands.items()):
        app.command(f"concilio.cli.{target}", name=name, help=summary, group=group, sort_key=place)
app["--help"].group = app["--version"].group = Group("Options", sort_key=len(COMMANDS))


def main() -> None:
    # A start makes 150,000 objects and no garbage: at its default rate the collector is 40% of it.
    gc.set_threshold(200_000, 5, 10)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # A console that cannot print it fails no run.
    if sys.argv[1:] in ([], ["--help"], ["-h"]):
        app.help_format = "plaintext"  # This list has no markup, and Markdown is slow to import.
    try:
        status = app(exit_on_error=False, print_error=False) or 0
        sys.stdout.flush()
    except (CycloptsError, ConcilioError) as error:
        from concilio.cli.terminal import print_error

        print_error(ours := _as_ours(error) if isinstance(error, CycloptsError) else error)
        status = 2 if isinstance(ours, UsageError) else 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # As with `concilio list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    gc.freeze()  # Nor is a last collection of any use.
    sys.exit(status)
