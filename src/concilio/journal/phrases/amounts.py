"""Lists, money and time in words."""

from concilio.journal.record import (
    Usage,
)
from concilio.text.strings import count

LONGEST_REASON = 240


def listed(items: list[str], last: str = "and") -> str:
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def money(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return (
        f"${cost:,.2f}"
        if cost >= 0.1 or cost == 0
        else f"${cost:.2g}"
        if cost >= 1e-4
        else "<$0.0001"
    )


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{seconds:.1f} s"


def cost_of(usage: Usage) -> str:
    return f"{'at most ' if usage.cost and usage.reserved else ''}{money(usage.cost)}"


def spending(usage: Usage) -> str:
    known = usage.input_tokens is not None and usage.output_tokens is not None
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out" if known else None
    return f"{count(usage.calls, 'call')} · {tokens or 'tokens unknown'} · {cost_of(usage)}"
