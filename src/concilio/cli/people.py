"""`approve`, `reject`, `answer` and `cancel`."""

import sys
from dataclasses import dataclass, field
from typing import Annotated, Any

from cyclopts import Parameter

from concilio.api.engine import Engine
from concilio.cli.arguments import text_argument
from concilio.cli.report import present
from concilio.cli.session import Basics, carry_on, with_engine
from concilio.cli.terminal import Run, say

Reason = Annotated[str, Parameter(help="Why. It goes into the record.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Deciding(Basics):
    by: Annotated[str | None, Parameter(help="Your name, if not the one you log in with.")] = None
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
    deciding: Deciding = Deciding(),
) -> int:
    """Open a gate, settle a tie or confirm an execution, and carry the run on."""
    return carry_on(
        deciding, lambda e: e.approve(run, reason, choose=choose, **deciding.details(e))
    )


def reject(run: Run, /, *, reason: Reason, deciding: Deciding = Deciding()) -> int:
    """Refuse what a run waits for. The ceremony says whether it goes back or ends."""
    return carry_on(deciding, lambda e: e.reject(run, reason, **deciding.details(e)))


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
    deciding: Deciding = Deciding(),
) -> int:
    """Give the proposal of a person's seat, and carry the run on."""
    if text == "@-" and sys.stdin.isatty():
        say("Type the proposal, and end it with Ctrl-D.")
    proposal = text_argument(text)
    return carry_on(deciding, lambda e: e.answer(run, proposal, **deciding.details(e)))


def cancel(
    run: Run,
    /,
    *,
    reason: Annotated[str | None, Parameter(help="Why. It goes into the record.")] = None,
    basics: Basics = Basics(),  # noqa: B008
) -> int:
    """End a run for good. Whichever process drives it stops."""
    present(with_engine(basics, lambda engine: engine.cancel(run, reason)), json=basics.json)
    return 0
