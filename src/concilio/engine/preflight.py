"""A tiny call to every model, so that a wrong key or name is found before the seats are paid."""

from concilio.engine.calls.call import Request, call
from concilio.engine.calls.retry import MISCONFIGURED
from concilio.engine.run import Run
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal import phrases
from concilio.journal.keys import Key
from concilio.journal.record import Gap, Record
from concilio.prompts import deliberation

SEAT_TIMEOUT = 20.0


async def preflight(run: Run) -> str | None:
    """Why the run must not go on, if there is a reason."""
    record = run.record
    roles = _roles(record)
    if len(roles) < 2:
        return None  # The first draft is the check, and costs nothing if it fails.
    proven = {made.model for made in record.calls if made.reply is not None}
    judges = {judge for council in record.cast.values() for judge in council.judges}

    async def check(number: int, model: str) -> Gap | None:
        if model in proven or not run.adapters.deployments[model].remote:
            return None
        key = Key.of("/check", len(record.stops), number)
        # A seat that is only down for now may come back, and the quorum allows for it.
        once, timeout = (False, None) if model in judges else (True, SEAT_TIMEOUT)
        prompt = deliberation.check()
        await call(
            run, Request(key, roles[model], [model], prompt, _any, timeout=timeout, once=once)
        )
        gave_up = run.journal.find(e.GaveUp, key)
        return Gap(**vars(gave_up)) if gave_up else None

    down = {
        g.model: g for g in await gather_all(map(check, range(len(roles)), roles, strict=True)) if g
    }
    fatal: dict[str, Gap] = {}
    for council in record.cast.values():
        if any(model not in down for model in council.fallbacks):
            continue
        no_judge = all(judge in down for judge in council.judges)
        for model in down.keys() & {*council.models, *council.fallbacks}:
            if down[model].failure.kind in MISCONFIGURED or (no_judge and model in council.judges):
                fatal[model] = down[model]
    if not fatal:
        return None
    lines = ["a model failed its check, so no seat was called", *phrases.gaps(fatal.values())]
    return "\n".join(lines).replace("\n", "\n  ")


def _any(*_: object) -> bool:
    return True


def _roles(record: Record) -> dict[str, str]:
    """Each model, and the first part that it plays. Judging comes first: it matters most."""
    roles: dict[str, str] = {}
    for step, council in record.cast.items():
        parts = [
            *((judge, "the judge") for judge in council.judges),
            (council.orchestrator, "the orchestrator"),
            *((seat.model, f"seat {seat.name}") for seat in council.seats),
            *((model, "the fallback") for model in council.fallbacks),
        ]
        for model, part in parts:
            if model:
                roles.setdefault(model, f"{part} of `{step}`")
    return roles
