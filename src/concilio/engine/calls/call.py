"""The one place that calls a model. Only a whole, readable reply gets past it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from concilio.engine.calls import retry, room
from concilio.engine.calls.deadline import CallClock, Deadline, StepClock
from concilio.engine.calls.throttle import Throttle, throttle_of
from concilio.engine.run import Run
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.record import Call, Record
from concilio.journal.values import Failure
from concilio.ports import Deployment, Habits, ProviderError, Reply
from concilio.prompts import deliberation
from concilio.prompts.prompt import Prompt
from concilio.prompts.reasoning import split_reasoning
from concilio.prompts.refusals import Refusal, is_refusal
from concilio.prompts.replies import ReplyText
from concilio.text.json_values import Unreadable
from concilio.text.secrets import MASK
from concilio.text.strings import estimate_tokens, excerpt

ABANDONED = Failure(kind="abandoned", cause="the call was dropped before its reply came")
BUG = "This is a fault in Concilio, not in the server. Please report it."
USE_ANOTHER = "Try another model, or name one as `fallback`."


@dataclass(frozen=True, slots=True)
class Request[T]:
    key: Key
    who: str
    """The seat or role, for messages."""
    models: Sequence[str]
    """The first choice, then the fallbacks."""
    prompt: Prompt
    read: Callable[[ReplyText, str], T]
    """Takes the reply and the model that gave it. Raises `Unreadable` to have it repaired."""
    clock: StepClock = field(default_factory=StepClock)
    max_tokens: int | None = None
    timeout: float | None = None
    once: bool = False
    refit: Callable[[Failure, Prompt, str], Awaitable[Prompt | None]] | None = None
    """Given a prompt that was too long, and the model, it may make a shorter one to try."""


async def call[T](run: Run, request: Request[T]) -> T | None:
    """What `read` makes of the reply, from the journal if it is there. None if we gave up."""
    journal, key = run.journal, request.key
    if journal.find(e.GaveUp, key):
        return None
    if (stored := journal.attempts(key)) and stored[-1].reply and not stored[-1].failure:
        with suppress(Unreadable):  # An earlier release read replies less strictly.
            return request.read(ReplyText(stored[-1].reply, stored[-1].odds), stored[-1].model)
    for model in dict.fromkeys(request.models):
        deployment = run.adapters.deployments[model]
        failures = [
            attempt.failure
            for attempt in stored
            if attempt.model == model and attempt.failure and attempt.failure != ABANDONED
            if not (request.refit and attempt.failure.kind == "context")
        ]
        wait = 0.0
        while not (retry.exhausted(failures) or (failures and request.once)):
            if wait:
                await asyncio.sleep(wait)
            match await _attempt(run, request, deployment, failures):
                case ProviderError() as error:
                    if shorter := await _refitted(request, error.failure, model):
                        request, wait = replace(request, prompt=shorter), 0.0
                        continue
                    failures.append(error.failure)
                    wait = retry.pause(failures, error.wait)
                case (value,):
                    return value
    run.add(e.GaveUp(key=key, who=request.who, model=model, failure=failures[-1]))
    return None


async def _refitted[T](request: Request[T], failure: Failure, model: str) -> Prompt | None:
    if failure.kind != "context" or not request.refit:
        return None
    return await request.refit(failure, request.prompt, model)


def _worded[T](request: Request[T], deployment: Deployment, failures: Sequence[Failure]) -> Prompt:
    """The prompt as this model needs it on this attempt."""
    prompt = request.prompt
    faults = [failure.cause for failure in failures if failure.kind == "unreadable"]
    # After an unreadable reply, an enforced schema is worth more than the cache.
    to_save_cache = deployment.schemas == "unless_cached" and prompt.worth_caching and not faults
    # A schema or a small model's grammar would leave no way to ask for a look-up.
    offered = prompt.offer and not (deployment.sentences or deployment.drafts_only or faults)
    if prompt.schema and (to_save_cache or offered or deployment.schemas == "in_words"):
        prompt = deliberation.with_schema_in_words(prompt)
    if offered:
        prompt = replace(prompt, own=prompt.own + prompt.offer)
    if deployment.sentences:
        prompt = deliberation.shortened(prompt, deployment.sentences)
        if retry.times("truncated", failures):
            prompt = deliberation.with_correction(prompt, "it was far too long")
    if faults:
        prompt = deliberation.with_correction(prompt, faults[-1])
    return replace(prompt, max_tokens=request.max_tokens) if request.max_tokens else prompt


async def _attempt[T](
    run: Run, request: Request[T], deployment: Deployment, failures: Sequence[Failure]
) -> tuple[T] | ProviderError:
    prompt, clock = _worded(request, deployment, failures), request.clock
    prompt, most = room.fitted(prompt, deployment, failures, run.budget.free)
    throttle = throttle_of(deployment.endpoint, deployment.concurrency)
    await run.budget.reserve(most or 0.0)
    made: Call | None = None
    try:
        clock.elapsed(queued=1)
        try:
            await throttle.enter()
        finally:
            clock.elapsed(queued=-1)
        clock.elapsed(sent=1)
        try:
            kept, kept_from = run.journal.shared_opening(parts := prompt.parts)
            run.add(
                e.CallStarted(
                    key=request.key,
                    phase=prompt.phase,
                    model=deployment.name,
                    kept=kept,
                    kept_from=kept_from,
                    prompt=parts[kept:],
                    reserved=most,
                )
            )
            made = run.record.calls[-1]
            await run.writer.committed()
            stalls = retry.times("stalled", failures)
            reply = await _send(run, request, deployment, prompt, throttle, stalls, made)
        finally:
            clock.elapsed(sent=-1)
            throttle.leave()
        return _take(run, request, deployment, reply)
    except ProviderError as error:
        cause = run.storable_error(error.failure.cause)
        error.failure = error.failure.model_copy(update={"cause": cause})
        if error.failure.kind == "context":
            error.failure = _too_long(error.failure, prompt, run.record)
        deployment.habits.thinks |= error.failure.kind == "truncated"  # It wrote no answer.
        cost = 0.0 if error.free else None
        run.add(e.CallEnded(key=request.key, failure=error.failure, sent=error.sent, cost=cost))
        return error
    except asyncio.CancelledError:
        if made:
            run.add(e.CallEnded(key=request.key, failure=ABANDONED))
        raise
    finally:
        run.budget.settle(most or 0.0, made)


async def _send[T](
    run: Run,
    request: Request[T],
    deployment: Deployment,
    prompt: Prompt,
    throttle: Throttle,
    stalls: int,
    made: Call,
) -> Reply:
    timeout = request.timeout or deployment.timeout
    clock = CallClock(deployment, timeout, stalls, throttle, request.clock)

    def heard(characters: int) -> None:
        made.heard += characters
        clock.heard(progress=characters > 0)

    stream = run.adapters.stream or request.clock.idle_limit
    try:
        async with Deadline(clock.left, clock.first_look):
            reply = await deployment.model.ask(prompt, heard if stream else None)
    except TimeoutError:
        raise clock.error() from None
    except ProviderError as error:
        if error.wait and error.wait > retry.LONGEST_WAIT:
            cause = f"{error.failure.cause} (it asks for a wait of {error.wait:.0f} s)"
            raise ProviderError("out_of_quota", cause, "Resume the run after that.") from None
        if error.failure.kind == "rate_limited":
            throttle.rate_limited(error.wait)
        raise
    except Exception as error:  # A caller's own model may raise anything, and an adapter a bug.
        cause = f"{type(error).__name__}: {excerpt(run.storable_error(str(error)), 500)}"
        remedy = "Mend the function, then resume." if deployment.name.startswith("python:") else BUG
        raise ProviderError("exception", cause, remedy) from error
    clock.heard()
    throttle.replied(None if prompt.phase == "check" else deployment.name, clock.sent)
    return reply


def _take[T](
    run: Run, request: Request[T], deployment: Deployment, reply: Reply
) -> tuple[T] | ProviderError:
    """Record a reply, and read it unless it is damaged."""
    at = e.now()
    said = run.storable(reply.text)
    text, inline = split_reasoning(said)
    _note_habits(deployment.habits, reply, text, inline)
    result: tuple[T] | ProviderError | None = None
    if request.prompt.phase != "check":
        result = _damage(reply, text)
    try:
        result = result or (request.read(ReplyText(text, reply.odds), deployment.name),)
    except Refusal as refusal:
        result = _refused(str(refusal))
    except Unreadable as fault:
        result = ProviderError("unreadable", f"the reply was unusable: {fault}", USE_ANOTHER)
    price = deployment.price
    run.add(
        e.CallEnded(
            at=at,
            key=request.key,
            reply=text,
            reasoning=run.storable(reply.reasoning) if reply.reasoning else inline,
            failure=result.failure if isinstance(result, ProviderError) else None,
            served_by=reply.served_by and run.storable(reply.served_by),
            sent=reply.sent,
            odds=reply.odds,
            tokens=reply.tokens,
            cost=price(reply.tokens) if price and reply.tokens else None,
            masked=said.count(MASK) > reply.text.count(MASK) or None,
        )
    )
    return result


def _note_habits(habits: Habits, reply: Reply, text: str, inline: str | None) -> None:
    used_all_unseen = reply.ending == "truncated" and not text
    habits.thinks |= bool(reply.reasoning or reply.reasoning_tokens or inline or used_all_unseen)
    habits.longest = max(habits.longest, reply.tokens.output if reply.tokens else 0)


def _refused(said: str) -> ProviderError:
    cause = f"the model refused: {excerpt(said, 200) or 'no reason given'}"
    return ProviderError("refused", cause, USE_ANOTHER)


def _damage(reply: Reply, text: str) -> ProviderError | None:
    if reply.ending == "refused" or is_refusal(text):
        return _refused(text)
    if reply.ending == "truncated":
        remedy = "Ask for a shorter answer, or raise `provider.max_tokens` or the server's context."
        return ProviderError("truncated", "the reply was cut off at its length limit", remedy)
    if not text:
        return ProviderError("empty_content", "the reply held no answer", USE_ANOTHER)
    return None


def _too_long(failure: Failure, prompt: Prompt, record: Record) -> Failure:
    names = {
        **{step.text or "": f"the result of `{step.id}`" for step in record.steps},
        **{text: f"the input `{name}`" for name, text in record.inputs.items()},
        **{source.text: f"the source `{source.id}`" for source in record.sources},
    }
    largest = max(prompt.parts, key=len)
    name = names.get(largest) or f'the text "{excerpt(largest, 40)}"'
    size = (
        f"The prompt is about {sum(map(estimate_tokens, prompt.parts)):,} tokens, "
        f"of which {name} is {estimate_tokens(largest):,}."
    )
    return failure.model_copy(update={"remedy": f"{size} {failure.remedy}"})
