"""Asking at the terminal before a run that may pass the ceiling."""

import math

lazy from rich.prompt import Confirm

from concilio.api.engine import Engine
from concilio.api.prepared import Prepared
from concilio.ceremony.council import Setup
from concilio.ceremony.estimate import Range
from concilio.cli.session import someone_is_there
from concilio.cli.terminal import err, line
from concilio.errors import ConcilioError
from concilio.journal.phrases import money
from concilio.threads import in_a_thread

HEADROOM = 1.25
"""Calls reserve more than they turn out to cost."""


async def within_means(engine: Engine, prepared: Prepared) -> Prepared:
    """The run, with a higher ceiling if its estimate needs one and the person agrees."""
    if not may_ask(setup := prepared.start.setup):
        return prepared
    cost = engine.estimate(prepared, priced_only=True).total.cost
    return prepared.with_start(setup=await agreed(setup, cost))


def may_ask(setup: Setup) -> bool:
    return setup.budget is None and setup.ceiling is not None and someone_is_there()


async def agreed(setup: Setup, cost: Range | None) -> Setup:
    if cost is None or cost.high <= (setup.ceiling or 0):
        return setup
    ceiling = float(math.ceil(cost.high * HEADROOM))
    question = (
        f"This may cost {money(cost.low)} to {money(cost.high)}, and the ceiling is "
        f"{money(setup.ceiling)}. Spend up to {money(ceiling)}?"
    )
    if not await in_a_thread(lambda: _agrees(question)):
        raise ConcilioError("nothing was run", "Use fewer seats or sources, or give a --budget.")
    return setup.model_copy(update={"ceiling": ceiling})


def _agrees(question: str) -> bool:
    try:
        return Confirm.ask(line(question), console=err, default=False)
    except EOFError:
        return False
