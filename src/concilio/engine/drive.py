"""Takes a run from its current state to its next stop. Resuming is running this again."""

import asyncio
from collections.abc import Iterator, Sequence

from concilio.ceremony.kinds import StepConfig
from concilio.ceremony.model import Step
from concilio.engine.calls.deadline import Deadline, StepClock
from concilio.engine.gates import ask_again, gate, settlement
from concilio.engine.preflight import preflight
from concilio.engine.run import Run
from concilio.engine.visit import Visit
from concilio.engine.waiting import Waiting, gather_all
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.values import RunStatus
from concilio.ports import Stale
from concilio.rules.moves import Ask, Halt, Settle, Take


async def drive(run: Run) -> None:
    """Raises `Stale` if the run was taken from us, and `StoreError` if it cannot be written."""
    writer = run.writer
    walk = asyncio.create_task(_walk(run))
    lost = asyncio.create_task(writer.claim.lost.wait())
    lost.add_done_callback(lambda _: walk.cancel())
    try:
        await writer.stop(*await walk)
    except Waiting as waiting:
        await writer.stop("waiting", str(waiting))
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if not (task and task.cancelling()):
            raise writer.failure or Stale("the run was taken over") from None
        if not writer.claim.lost.is_set() and run.record.status == "running":
            await writer.stop("interrupted", None)
        raise
    finally:
        lost.cancel()
        await writer.close()


async def _walk(run: Run) -> tuple[RunStatus, str | None]:
    record, ceremony = run.record, run.record.definition
    if refusal := ask_again(run):
        return "rejected", refusal
    if fault := await preflight(run):
        return "failed", fault
    while not ceremony.state(record.state).terminal:
        for group in _side_by_side(ceremony.steps_in(record.state)):
            if not all(await gather_all(_complete(run, step) for step in group)):
                break
        match run.rules.next_move(record):
            case Take(index, way):
                run.add(e.Transitioned(index=index, source=way.source, target=way.to))
            case Ask(guard, way):
                run.ask_person(gate(record, guard, way.to))
                return "failed", f"the answer recorded for `{guard}` does not fit it"
            case Settle(step, why):
                run.ask_person(settlement(step, why, Key.of("/divided", step.key, step.reopened)))
                return "failed", f"the answer recorded for `{step.id}` does not fit it"
            case Halt(status, reason):
                return status, reason
    return "completed", None


def _side_by_side(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """A step that sees nothing earlier starts with the one before it, unless either acts."""
    group: list[Step] = []
    for step in steps:
        if group and (step.config.see_prior or step.config.acts or group[0].config.acts):
            yield group
            group = []
        group.append(step)
    yield group


async def _complete(run: Run, declared: Step) -> bool:
    record = run.record
    key = Key.of(declared.id, record.visits[record.state])
    if not run.journal.find(e.StepStarted, key):
        run.add(e.StepStarted(key=key))
    step, policy = record.latest(declared.id), record.definition.retry_policies.default
    assert step
    while True:
        if step.ended is None:
            clock = StepClock(record.definition.timeouts.step_default or None)
            run.add(await _attempt(Visit(run, step, declared.config, clock)))
        # A person's refusal is an answer, and no fault that another attempt could mend.
        answers = (q.decision for q in record.questions if q.key.place == key)
        refused = any(answer and not answer.approved for answer in answers)
        if step.status == "COMPLETED" or refused or step.retries + 1 >= policy.max_attempts:
            return step.status == "COMPLETED"
        await asyncio.sleep(policy.backoff_seconds)
        run.add(e.StepReopened(key=key, by="retry"))


async def _attempt(visit: Visit[StepConfig]) -> e.StepEnded:
    if not (limit := visit.run.record.setup.step_timeout):
        return await visit.work()
    try:
        async with Deadline(lambda: limit - visit.clock.elapsed(), limit):
            return await visit.work()
    except TimeoutError:
        remedy = "Resume it with a longer step timeout: its finished calls are kept."
        return visit.failed("failed", f"it passed its limit of {limit:g} s", remedy)
