"""Validation: cheap checks first, then those that need a model, then one repair."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from statistics import fmean
from typing import Any

from concilio.ceremony.checks import BUILT_IN
from concilio.ceremony.contract import Faults, claims_of, contract_checks
from concilio.ceremony.steps import Evidence, Validator
from concilio.engine.steps.deliberate.confirm import confirm_again
from concilio.engine.steps.deliberate.judge import Judging
from concilio.engine.steps.deliberate.leaving import fork_if_it_left
from concilio.engine.steps.deliberate.seats import repair
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.record import Proposal
from concilio.prompts import deliberation
from concilio.prompts.prompt import Prompt
from concilio.prompts.replies import ReplyText, says_yes
from concilio.text.json_values import Unreadable, read_object, words
from concilio.text.strings import excerpt
from concilio.threads import called

Result = tuple[bool | None, str]
"""Whether a check passed, None if it could not be made, and why."""
Named = tuple[str, Callable[[Key], Awaitable[Result]]]
"""A check's name, and the check as a function of its key."""

NO_VERDICT: Result = (None, "the judge gave no verdict")


async def validate(
    visit: Deliberation,
    judging: Judging,
    proposal: Proposal,
    *,
    mend: bool = True,
    costly: bool = True,
) -> bool:
    """Whether the proposal is valid, or with `mend` can be made so."""
    for number in count(1):
        key = visit.key("repair", number, proposal.id)
        if visit.find(e.Proposed, key):
            await confirm_again(visit, proposal, key)
            continue
        await _check(visit, judging, proposal, costly)
        failed = [
            f"{v.validator}: {v.reason}" for v in proposal.final_verdicts if v.passed is False
        ]
        if not (failed and mend) or number > visit.step.repairs:
            break
        if not await repair(visit, proposal, key, failed):
            break
        fork_if_it_left(visit, proposal)
        await confirm_again(visit, proposal, key)
    return proposal.valid


async def repair_if_undecided(visit: Deliberation, judging: Judging, draft: Proposal) -> None:
    """A draft that takes none of the choices is repaired at once, so that it can be grouped."""
    if visit.form.by_value and not draft.stance and not visit.step.grouping:
        await validate(visit, judging, draft, costly=False)


async def _check(visit: Deliberation, judging: Judging, proposal: Proposal, costly: bool) -> None:
    numbers = count(1)

    async def verdict(number: int, name: str, check: Callable[[Key], Awaitable[Result]]) -> bool:
        key = visit.key("validate", proposal.id, len(proposal.versions), number)
        if not (fact := visit.find(e.Validated, key)):
            passed, reason = await check(key)
            reason = visit.run.storable_error(reason)
            fact = visit.run.add(
                e.Validated(
                    key=key, proposal=proposal.id, validator=name, passed=passed, reason=reason
                )
            )
        return bool(fact.passed)

    cheap = [await verdict(next(numbers), *named) for named in _cheap(visit, proposal)]
    if costly and all(cheap) and (rest := list(_costly(visit, judging, proposal))):
        await gather_all([verdict(next(numbers), *named) for named in rest])


def _cheap(visit: Deliberation, proposal: Proposal) -> Iterator[Named]:
    contract, text = visit.config.output_contract, proposal.text
    if contract:
        yield "json", partial(_breaches, lambda _: iter(()), text)
        with suppress(Unreadable):
            read_object(text)
            for name, faults in contract_checks(contract, visit.evidence).items():
                yield name, partial(_breaches, faults, text)
    if visit.form.options or visit.form.required:
        yield "position", partial(_takes_a_position, visit, proposal)
    listed = [validator for validator in visit.config.validators if validator.check]
    if not contract and all(validator.check != "not_empty" for validator in listed):
        listed.insert(0, Validator(check="not_empty"))
    for validator in listed:
        yield validator.check or "", partial(_own_check, visit, validator, text)


def _costly(visit: Deliberation, judging: Judging, proposal: Proposal) -> Iterator[Named]:
    config = visit.config
    for validator in config.validators:
        if validator.question:
            prompt = visit.prompts.question(validator.question, proposal.text)
            yield validator.question, partial(_yes, visit, prompt, None)
    evidence = config.output_contract.evidence if config.output_contract else None
    if evidence and evidence.semantic_support:
        yield "semantic_support", partial(_supported, visit, evidence, proposal.text)
    if config.judge and config.judge.threshold is not None:
        yield "threshold", partial(_rated, judging, proposal, config.judge.threshold)


async def _takes_a_position(visit: Deliberation, proposal: Proposal, _key: Key) -> Result:
    options, fields = visit.config.options, visit.config.position
    if proposal.stance:
        return True, ""
    wanted = f"one of: {'; '.join(options)}" if options else "a value"
    return False, f"{' and '.join(fields) or 'its position'} must be {wanted}"


async def _breaches(faults: Faults, text: str, _key: Key) -> Result:
    try:
        found = list(faults(read_object(text)))
    except Unreadable as error:
        found = [str(error)]
    return not found, "; ".join(found)


async def _own_check(visit: Deliberation, validator: Validator, text: str, _key: Key) -> Result:
    function = visit.run.adapters.checks[validator.check or ""]
    check = partial(function, **validator.options)
    try:
        reply: Any = check(text) if function in BUILT_IN.values() else await called(check, text)
    except Exception as error:  # The caller's code: its failure is not the proposal's.
        return None, f"it raised {type(error).__name__}: {excerpt(str(error), 500)}"
    match reply:
        case bool(passed):
            return passed, "" if passed else "it did not pass"
        case str(reason) if reason:
            return False, reason
        case (bool(passed), str(reason)):
            return passed, reason
    return None, f"it returned {excerpt(repr(reply), 60)}, not True, False or a reason"


async def _yes(visit: Deliberation, prompt: Prompt, sure: int | None, key: Key) -> Result:
    def read(reply: ReplyText, _model: str) -> Result:
        fields = read_object(reply.text)
        yes = says_yes(fields, "answer")
        reason = words(fields, "reason", required=False)
        if sure is None:
            return yes, reason
        confidence: Any = fields.get("confidence")
        if type(confidence) not in (int, float) or not 0 <= confidence <= 100:
            raise Unreadable('"confidence" must be a number from 0 to 100')
        return yes and confidence >= sure, f"{reason} (confidence {confidence})"

    return await visit.call(key, "judge", visit.step.council.judges[0], prompt, read) or NO_VERDICT


async def _supported(visit: Deliberation, evidence: Evidence, text: str, key: Key) -> Result:
    assert evidence.semantic_support
    sure = evidence.semantic_support.min_confidence
    asked = [
        deliberation.support(claim, {ref: visit.evidence[ref] or "" for ref in refs})
        for claim, refs in claims_of(evidence, text)
    ]
    results = await gather_all(_yes(visit, p, sure, Key.of(key, n)) for n, p in enumerate(asked, 1))
    if faults := [f"claim {n}: {why}" for n, (ok, why) in enumerate(results, 1) if ok is False]:
        return False, "; ".join(faults)
    return NO_VERDICT if NO_VERDICT in results else (True, "")


async def _rated(judging: Judging, proposal: Proposal, threshold: float, _key: Key) -> Result:
    await judging.rate(proposal)
    if not (ratings := proposal.final_ratings):
        return NO_VERDICT
    mean = round(fmean(rating.rating for rating in ratings), 6)
    reason = f"rated {mean:.2f} against a threshold of {threshold:g}. {ratings[0].reason}"
    return mean >= threshold, reason.strip()
