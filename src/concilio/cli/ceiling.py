"""Asking at the terminal before a run that may pass the ceiling."""

import math

lazy from rich.prompt import Confirm

from concilio.api.engine import Engine, Prepared
from concilio.cli.session import someone_is_there
from concilio.cli.terminal import err, line
from concilio.errors import ConcilioError
from concilio.journal.phrases import money
from concilio.threads import in_a_thread

HEADROOM = 1.25
"""Calls reserve more than they turn out to cost."""


async def within_means(engine: Engine, prepared: Prepared) -> Prepared:
    """The run, with a higher ceiling if its estimate needs one and the person agrees."""
    setup = prepared.start.setup
    if setup.budget is not None or setup.ceiling is None or not someone_is_there():
        return prepared
    if (cost := engine.estimate(prepared, priced_only=True).total.cost) is None or (
        cost.high <= setup.ceiling
    ):
        return prepared
    ceiling = float(math.ceil(cost.high * HEADROOM))
    question = (
        f"This may cost {money(cost.low)} to {money(cost.high)}, and the ceiling is "
        f"{money(setup.ceiling)}. Spend up to {money(ceiling)}?"
    )
    if not await in_a_thread(lambda: _agrees(question)):
        raise ConcilioError("nothing was run", "Use fewer seats or sources, or give a --budget.")
    return prepared.with_start(setup=setup.model_copy(update={"ceiling": ceiling}))


def _agrees(question: str) -> bool:
    try:
        return Confirm.ask(line(question), console=err, default=False)
    except EOFError:
        return False
