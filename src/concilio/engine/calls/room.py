"""How many tokens a reply may take: enough not to be cut off, and no more than can be paid for."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace

from concilio.engine.calls import retry
from concilio.journal.values import Failure
from concilio.ports import Deployment
from concilio.prompts.prompt import Prompt
from concilio.text.strings import estimate_tokens, max_token_count
from concilio.values import Tokens

USUAL_CAP = 4096
"""A budget lowers no cap below this."""
MOST_GROWTH = 8
LARGEST_CAP = 128_000
SHARE = 1 / 4
"""Of what is left of the budget, so that several calls can be under way at once."""


def wanted_cap(first: int, deployment: Deployment, failures: Sequence[Failure]) -> int:
    """It doubles after each cut reply, or goes to its most at once if the model thinks."""
    habits, cuts = deployment.habits, retry.times("truncated", failures)
    if deployment.sentences:  # A small model that hit its limit would only fill a higher one.
        return first * (2 if cuts else 1)
    most = max(first, min(first * MOST_GROWTH, LARGEST_CAP))
    if habits.thinks and (cuts or habits.longest >= first):
        return most
    return min(max(first << cuts, 2 * habits.longest), most)


def max_cost(prompt: Prompt, deployment: Deployment) -> Callable[[int], float]:
    """The most that a call can cost under each cap: an overestimated prompt, of which nothing is
    read from a cache and all is written to one, and a full-length reply."""
    price = deployment.price
    assert price
    read = sum(map(max_token_count, [*prompt.parts, str(prompt.schema)]))
    return lambda cap: price(
        Tokens(input=read, output=cap * deployment.choices, cache_written=read)
    )


def fitted(
    prompt: Prompt, deployment: Deployment, failures: Sequence[Failure], free: float | None
) -> tuple[Prompt, float | None]:
    """The prompt with the cap that is sent, and its reserve. `free` is the unreserved budget."""
    cap = wanted_cap(prompt.max_tokens or deployment.max_tokens, deployment, failures)
    if deployment.context and cap > USUAL_CAP:
        left = deployment.context - sum(map(estimate_tokens, prompt.parts)) * 5 // 4
        cap = max(USUAL_CAP, min(cap, left))
    cap = deployment.fixed_cap or max(cap, deployment.least_cap)
    if deployment.price is None:
        return replace(prompt, max_tokens=cap), None
    cost = max_cost(prompt, deployment)
    needed = USUAL_CAP << retry.times("truncated", failures)
    least = deployment.fixed_cap or max(
        needed, deployment.habits.longest * 3 // 2, deployment.least_cap
    )
    if free is not None and least < cap and cost(cap) > free * SHARE:
        # The prompt is paid for whatever the cap, so only the reply's room is held to the share.
        means = cost(0) + max(free - cost(0), 0) * SHARE
        caps = range(least, cap + 1, 256)
        cap = caps[max(bisect_right(caps, means, key=cost) - 1, 0)]
    return replace(prompt, max_tokens=cap), cost(cap)
