"""An execute step. What may already have happened is never done again without a person's word."""

from collections.abc import Iterator

from pydantic import Field

from concilio.ceremony.checks import Checks
from concilio.ceremony.kinds import StepConfig
from concilio.ceremony.model import Ceremony, Step
from concilio.ceremony.part import Id, Words
from concilio.engine.gates import settlement
from concilio.engine.visit import Visit
from concilio.errors import Problem, suggest
from concilio.journal import events as e
from concilio.journal import record
from concilio.journal.keys import Key
from concilio.ports import ExecutorResult, Job
from concilio.rules.adoption import may_act_on
from concilio.text.strings import excerpt

NO_RESULT = "no earlier step left a result"


class Execute(StepConfig):
    """Hands an earlier step's result to one of the operator's executors."""

    required = "executor"
    acts = True

    executor: Words | None = Field(
        default=None, description="An executor that the operator configured."
    )
    input: Id | None = Field(default=None, description="The step whose result the executor gets.")

    @property
    def executor_names(self) -> set[str]:
        return {self.executor} if self.executor else set()

    @property
    def input_step(self) -> str | None:
        return self.input

    def lint(self, step: Step, ceremony: Ceremony, checks: Checks) -> Iterator[Problem]:
        others = [other.id for other in ceremony.steps if other is not step] if self.input else []
        if self.input and self.input not in others:
            message = f"`{self.input}` is not another step"
            yield Problem(("input",), message, suggest(self.input, others))

    async def run(self, visit: Visit[Execute]) -> e.StepEnded:
        named = self.input
        source = visit.run.record.standing(named) if named else visit.run.record.result
        if source is None or source.text is None:
            return visit.failed("failed", f"`{named}` left no result" if named else NO_RESULT)
        if why := visit.run.rules.divided(visit.run.record, source):
            key = visit.key("divided", visit.step.reopened)
            if not (answer := visit.run.ask_person(settlement(source, why, key))).approved:
                return visit.failed("failed", f"{answer.by.name} chose none: {answer.text}")
        for number in range(1, visit.step.reopened + 2):
            key = visit.key("execute", number)
            if not visit.find(e.ExecutionStarted, key) and (no := _objection(visit, key, source)):
                if number > visit.step.reopened:
                    return visit.failed("failed", no)
                continue
            done = await _once(visit, key, source.text)
            if done.ok:
                return visit.ended("done", done.output)
        cause = excerpt(done.output, 500)
        return visit.failed("failed", f"the executor `{self.executor}` failed: {cause}")

    @staticmethod
    def explain(step: record.Step) -> str | None:
        done = step.outcome == "done" and step.executions
        return f"handed to {step.executions[-1].executor}" if done else None


def _objection(visit: Visit[Execute], key: Key, source: record.Step) -> str | None:
    """In an adopted run or a revisit a person must first see the text. Returns any refusal."""
    run, name = visit.run, visit.config.executor
    if may_act_on(run.record, source):
        return None
    adoptions = run.record.adoptions
    why = "was adopted" if adoptions else "revisits one that may already have acted"
    answer = run.ask_person(
        e.Asked(
            key=Key.of(key, adoptions[-1].nonce if adoptions else "revisit"),
            kind="confirmation",
            subject=visit.step.id,
            prompt=f"This run {why}, so `{name}` gets this text only if a person approves it",
            shown=source.text or "",
        )
    )
    return None if answer.approved else f"{answer.by.name} withheld it from `{name}`: {answer.text}"


async def _once(visit: Visit[Execute], key: Key, text: str) -> ExecutorResult:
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
