"""Adding up what calls used and cost. What is unknown is never counted as zero."""

from collections.abc import Sequence

from concilio.journal.record import Call, Usage


def add_call(usage: Usage, call: Call, rules: int) -> None:
    """Count a call that is over. Under rules 1, one that brought no reply counted as free."""
    if call.reply is not None:
        tokens = call.tokens
        usage.input_tokens = _plus(usage.input_tokens, tokens.input if tokens else None)
        usage.cached_tokens = _plus(usage.cached_tokens, tokens.cached if tokens else None)
        usage.output_tokens = _plus(usage.output_tokens, tokens.output if tokens else None)
    elif rules == 1:
        return
    cost = call.cost if rules == 1 else call.charged
    usage.cost = None if cost is None or usage.cost is None else round(usage.cost + cost, 10)
    if cost and call.cost is None:
        usage.reserved = round(usage.reserved + cost, 10)


def total(usages: Sequence[Usage]) -> Usage:
    columns = {name: [getattr(usage, name) for usage in usages] for name in Usage.model_fields}
    return Usage.model_validate({n: None if None in c else sum(c) for n, c in columns.items()})


def _plus(total: int | None, more: int | None) -> int | None:
    return None if total is None or more is None else total + more
