"""Which failures are worth another attempt, how many, and after how long."""

import random
from collections.abc import Sequence

from concilio.journal.values import Failure, FailureKind

ATTEMPTS: dict[FailureKind, int] = {
    "rate_limited": 12,
    "upstream_error": 7,
    "malformed_body": 7,
    "transport": 7,
    "unsupported": 6,
    "stalled": 5,
    "empty_content": 5,
    "truncated": 5,
    "unreachable": 3,
    "timeout": 2,
    "unreadable": 2,
}
"""The most attempts for each kind of failure. Other kinds are permanent, and get one."""

MISCONFIGURED: frozenset[FailureKind] = frozenset({"unauthorized", "out_of_quota", "unknown_model"})
BUSY: frozenset[FailureKind] = frozenset(
    {"rate_limited", "upstream_error", "malformed_body", "transport", "unreachable"}
)
LONGEST_WAIT = 120.0


def times(kind: FailureKind, failures: Sequence[Failure]) -> int:
    return [failure.kind for failure in failures].count(kind)


def exhausted(failures: Sequence[Failure]) -> bool:
    return bool(failures) and times(kind := failures[-1].kind, failures) >= ATTEMPTS.get(kind, 1)


def pause(failures: Sequence[Failure], asked: float | None) -> float:
    """Seconds of backoff, with jitter. Never less than `asked`, the server's Retry-After."""
    kind = failures[-1].kind
    if asked is not None:
        return asked + random.uniform(0, 0.1 + asked / 10)
    if kind not in BUSY:
        return 0.0
    first, longest = (1.0, 20.0) if kind == "rate_limited" else (0.125, 8.0)
    return min(first * (1 << times(kind, failures)), longest) * random.uniform(0.5, 1)
