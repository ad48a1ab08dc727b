"""An execute step. What may already have happened is never done again without a person's word."""

from concilio.engine.visit import Visit
from concilio.journal import events as e
from concilio.ports import ExecutorResult, Job
from concilio.text.strings import excerpt


async def execute(visit: Visit) -> e.StepEnded:
    record, named = visit.run.record, visit.config.input
    source = record.standing(named) if named else record.result
    if source is None or source.text is None:
        return visit.failed("failed", f"{f'`{named}`' if named else 'no step'} left no result")
    for number in range(1, visit.step.reopened + 2):
        done = await _once(visit, visit.key("execute", number), source.text)
        if done.ok:
            return visit.ended("done", done.output)
    cause = excerpt(done.output, 500)
    return visit.failed("failed", f"the executor `{visit.config.executor}` failed: {cause}")


async def _once(visit: Visit, key: str, text: str) -> ExecutorResult:
    run, step, name = visit.run, visit.step, visit.config.executor or ""
    idempotency_key = f"{run.record.id}-{run.record.steps.index(step) + 1}"
    if not visit.find(e.ExecutionStarted, key):
        run.add(
            e.ExecutionStarted(key=key, executor=name, idempotency_key=idempotency_key, input=text)
        )
        await run.writer.committed()
        done = await run.adapters.executors[name](
            Job(run.record.id, step.id, text, idempotency_key)
        )
        run.add(e.ExecutionEnded(key=key, ok=done.ok, output=run.storable(done.output)))
    ended = visit.find(e.ExecutionEnded, key)
    if ended and ended.ok is not None:
        return ExecutorResult(ended.ok, ended.output)
    answer = run.ask_person(
        e.Asked(
            key=key,
            kind="execution",
            subject=step.id,
            prompt=(
                f"Nobody knows whether `{name}` acted on {idempotency_key}: "
                f"{ended.output if ended else 'the run stopped while it was at work'}. "
                "Approve if it did; reject if it did not."
            ),
            shown=text,
        )
    )
    verdict = "it took effect" if answer.approved else "it did not take effect"
    return ExecutorResult(answer.approved, f"{answer.by.name} says that {verdict}: {answer.text}")
