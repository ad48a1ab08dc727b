"""`approve`, `reject`, `answer` and `cancel`."""

import sys
from dataclasses import dataclass, field
from typing import Annotated, Any

from cyclopts import Parameter

from concilio.api.engine import Engine
from concilio.cli.arguments import text_argument
from concilio.cli.report import present
from concilio.cli.session import CommonFlags, drive_and_present, with_engine
from concilio.cli.terminal import By, Run, say

Reason = Annotated[str, Parameter(help="Why. It goes into the record.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AnswerFlags(CommonFlags):
    by: By = None
    role: Annotated[list[str], Parameter(help="A role that you hold.", show_default=False)] = field(
        default_factory=list
    )
    subject: Annotated[
        str | None, Parameter(name="--for", help="Which gate or seat, if several wait.")
    ] = None

    def details(self, engine: Engine) -> dict[str, Any]:
        who = engine.settings.person(self.by).model_copy(update={"roles": tuple(self.role)})
        return {"by": who, "subject": self.subject, "queue": bool(engine.settings.nats_url)}


def approve(
    run: Run,
    /,
    *,
    reason: Reason,
    choose: Annotated[
        str | None, Parameter(help="A proposal's id or author, in place of the judge's.")
    ] = None,
    flags: AnswerFlags = AnswerFlags(),
) -> int:
    """Open a gate, settle a tie or confirm an execution, and carry the run on."""
    return drive_and_present(
        flags, lambda e: e.approve(run, reason, choose=choose, **flags.details(e))
    )


def reject(run: Run, /, *, reason: Reason, flags: AnswerFlags = AnswerFlags()) -> int:
    """Refuse what a run waits for. The ceremony says whether it goes back or ends."""
    return drive_and_present(flags, lambda e: e.reject(run, reason, **flags.details(e)))


def answer(
    run: Run,
    /,
    *,
    text: Annotated[
        str,
        Parameter(
            help="The proposal, or @FILE. Else it is read from standard input.", show_default=False
        ),
    ] = "@-",
    flags: AnswerFlags = AnswerFlags(),
) -> int:
    """Give the proposal of a person's seat, and carry the run on."""
    if text == "@-" and sys.stdin.isatty():
        say("Type the proposal, and end it with Ctrl-D.")
    proposal = text_argument(text)
    return drive_and_present(flags, lambda e: e.answer(run, proposal, **flags.details(e)))


def cancel(
    run: Run,
    /,
    *,
    reason: Annotated[str | None, Parameter(help="Why. It goes into the record.")] = None,
    by: By = None,
    flags: CommonFlags = CommonFlags(),  # noqa: B008
) -> int:
    """End a run for good. Whichever process drives it stops."""
    present(with_engine(flags, lambda engine: engine.cancel(run, reason, by=by)), json=flags.json)
    return 0
