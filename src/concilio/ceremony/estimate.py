"""What a run will take, worked out before anything is spent."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from concilio.ceremony.council import Council
from concilio.ceremony.guards import reachable
from concilio.ceremony.model import Ceremony, Step
from concilio.ceremony.steps import ModelConfig
from concilio.ceremony.window import ASSUMED_CONTEXT, Window, fits
from concilio.text.strings import estimate_tokens
from concilio.values import CompactModel, Tokens

ANSWER_TOKENS = (150, 1200)
"""A short answer and a long one. Reviews are taken to be half of that, and verdicts a tenth."""
INSTRUCTION_TOKENS = 150
THINKING_TOKENS = 2000
"""Added to each reply at the high end, for a model that may think."""
TOKENIZERS = (0.75, 1.4)
"""How far a model's own count of a prompt may lie from ours."""


class Range(CompactModel):
    low: float
    high: float

    def __add__(self, other: Range) -> Range:
        return Range(low=self.low + other.low, high=self.high + other.high)


class StepEstimate(CompactModel):
    id: str
    models: list[str]
    calls: Range
    input_tokens: Range
    output_tokens: Range
    cost: Range | None
    """None if a model has no known price."""
    sources: str | None = None
    """`whole`, `searched` or `split`; `whole if they fit` where no model's context is known."""

    def __add__(self, other: StepEstimate) -> StepEstimate:
        amounts = ("calls", "input_tokens", "output_tokens")
        sums = {name: getattr(self, name) + getattr(other, name) for name in amounts}
        return self.model_copy(
            update=sums | {"cost": self.cost and other.cost and self.cost + other.cost}
        )


class Estimate(CompactModel):
    """From no objections and short answers, to every revision, long answers and every loop.

    At the low end the cost takes shared text from a cache. Retries and repairs are not counted.
    """

    ceremony: str
    steps: list[StepEstimate]
    total: StepEstimate

    def __add__(self, other: Estimate) -> Estimate:
        """Of two runs of one ceremony."""
        steps = [one + another for one, another in zip(self.steps, other.steps, strict=True)]
        return Estimate(ceremony=self.ceremony, steps=steps, total=self.total + other.total)


class Calls(NamedTuple):
    """Some calls of one size. A person's seat has no model, and its calls are not counted."""

    model: str | None
    number: int
    read: float
    written: float
    cached: float = 0


class Sizes(NamedTuple):
    """The token counts from which a step estimates its calls."""

    read: int
    """The instructions, inputs, task and earlier results."""
    sources: Mapping[str, int]
    answer: int
    most: bool
    """Whether this is the high end of the range."""
    context: int | None = None

    @property
    def window(self) -> Window | None:
        """None if the sources fit."""
        tokens, window = (
            sum(self.sources.values()),
            Window(self.context or ASSUMED_CONTEXT, self.read),
        )
        return (
            None
            if fits(self.read + tokens, self.context) or tokens * 4 <= window.opening
            else window
        )

    @property
    def shown(self) -> int:
        """The tokens of the sources that a call is given."""
        if not (window := self.window):
            return sum(self.sources.values())
        return (window.outline * self.most + window.opening + window.extra * self.most) // 4


class Known(NamedTuple):
    """What is known of a model, by its name."""

    price: Callable[[str], Callable[[Tokens], float] | None]
    may_think: Callable[[str], bool]
    context: Callable[[str], int | None]


def estimate(
    ceremony: Ceremony,
    cast: Mapping[str, Council],
    inputs: Mapping[str, str],
    sources: Mapping[str, str],
    known: Known,
) -> Estimate:
    prices = {model: known.price(model) for council in cast.values() for model in council.models}
    contexts = {model: known.context(model) for model in prices if sources}
    tokens = {name: estimate_tokens(text) for name, text in sources.items()}
    steps, everything = [], (list[Calls](), list[Calls]())
    visits, warm = _most_visits(ceremony), set[str | None]()
    thinks: dict[str | None, bool] = {model: known.may_think(model) for model in prices}
    for earlier, step in enumerate(ceremony.steps):
        context = min(filter(None, map(contexts.get, cast[step.id].models)), default=None)
        sizes, largest = (
            _sizes(step, inputs, earlier, tokens, most)._replace(context=context)
            for most in (False, True)
        )
        low, once = (list(step.config.estimate(cast[step.id], it)) for it in (sizes, largest))
        high = [
            calls._replace(
                number=calls.number * visits[step.state],
                written=calls.written + THINKING_TOKENS * thinks.get(calls.model, False),
            )
            for calls in once
        ]
        low = list(_with_cache(low, sizes.read + sizes.shown, warm))
        steps.append(_summed(step.id, low, high, prices))
        if sizes.sources and (way := step.config.large_sources):
            steps[-1].sources = way if sizes.window else "whole" if context else "whole if they fit"
        everything[0].extend(low)
        everything[1].extend(high)
    if len(prices) > 1:
        remote = [model for model in prices if not model.startswith(("local:", "python:", "noop"))]
        for calls in everything:
            calls += [Calls(model, 1, 15, 3) for model in remote]
    total = _summed("total", *everything, prices)
    return Estimate(ceremony=ceremony.name, steps=steps, total=total)


def _with_cache(calls: list[Calls], shared: int, warm: set[str | None]) -> Iterator[Calls]:
    """Every call but a model's first may find the step's shared text in a cache."""
    for some in (some for some in calls if some.number):
        first = some.model not in warm
        warm.add(some.model)
        yield some._replace(number=first)
        yield some._replace(number=some.number - first, cached=min(shared, some.read))


def _summed(
    name: str,
    low: list[Calls],
    high: list[Calls],
    prices: Mapping[str, Callable[[Tokens], float] | None],
) -> StepEstimate:
    def both(of: Callable[[Calls, bool], float], digits: int = 0) -> Range:
        ends = [
            round(sum(of(c, calls is high) * c.number for c in calls if c.model), digits)
            for calls in (low, high)
        ]
        return Range(low=ends[0], high=ends[1])

    def cost(calls: Calls, most: bool) -> float:
        price = prices[calls.model or ""]
        read, cached = (int(tokens * TOKENIZERS[most]) for tokens in (calls.read, calls.cached))
        tokens = Tokens(input=read, output=int(calls.written), cached=cached)
        return price(tokens) if price else 0.0

    models = list(dict.fromkeys(calls.model for calls in high if calls.model))
    return StepEstimate(
        id=name,
        models=models,
        calls=both(lambda *_: 1),
        input_tokens=both(lambda calls, _: calls.read),
        output_tokens=both(lambda calls, _: calls.written),
        cost=both(cost, 6) if all(prices[model] for model in models) else None,
    )


def _most_visits(ceremony: Ceremony) -> dict[str | None, int]:
    """For each state: more than one only if a way leads back to it."""
    onward = ceremony.onward()
    return {
        state.id: state.max_visits if state.id in reachable(onward.get(state.id, ()), onward) else 1
        for state in ceremony.states
    }


def _sizes(
    step: Step, given: Mapping[str, str], earlier: int, sources: Mapping[str, int], most: bool
) -> Sizes:
    config, answer = step.config, ANSWER_TOKENS[most]
    constraints = config.constraints if isinstance(config, ModelConfig) else ()
    texts = [
        *(text for name, text in given.items() if config.sees_input(name)),
        config.task or "",
        *constraints,
    ]
    read = (
        INSTRUCTION_TOKENS + sum(map(estimate_tokens, texts)) + config.see_prior * earlier * answer
    )
    return Sizes(
        read,
        {name: size for name, size in sources.items() if config.sees_source(name)},
        answer,
        most,
    )
