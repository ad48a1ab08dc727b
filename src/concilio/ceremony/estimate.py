"""What a run will take, worked out before anything is spent."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import comb

from concilio.ceremony.council import Council
from concilio.ceremony.guards import reachable
from concilio.ceremony.model import Ceremony, Step
from concilio.journal.record import Record
from concilio.rules.v1.ranking import ALL_PAIRS_UP_TO, PAIRS_A_PROPOSAL
from concilio.text.strings import estimate_tokens
from concilio.values import CompactModel, Tokens

ANSWER_TOKENS = (150, 1200)
"""A short answer and a long one. Reviews are taken to be half of that, and verdicts a tenth."""
INSTRUCTION_TOKENS = 150


class Range(CompactModel):
    low: float
    high: float


class StepEstimate(CompactModel):
    id: str
    models: list[str]
    calls: Range
    input_tokens: Range
    output_tokens: Range
    cost: Range | None
    """None if a model has no known price."""


class Estimate(CompactModel):
    """From no objections and short answers, to every revision, long answers and every loop.

    Retries, repairs and hidden reasoning are not counted.
    """

    ceremony: str
    steps: list[StepEstimate]
    total: StepEstimate


@dataclass(frozen=True)
class _Calls:
    model: str | None
    number: int
    read: float
    written: float


def estimate(record: Record, prices: Mapping[str, Callable[[Tokens], float] | None]) -> Estimate:
    """`record` is that of a run which has yet to begin."""
    steps, everything = [], ([], [])  # type: ignore[var-annotated]
    visits = _most_visits(record.definition)
    for position, step in enumerate(record.definition.steps):
        low = list(_calls(record, step, position, False, 1))
        high = list(_calls(record, step, position, True, visits[step.state]))
        steps.append(_summed(step.id, low, high, prices))
        everything[0].extend(low)
        everything[1].extend(high)
    if len(models := record.models) > 1:
        for calls in everything:
            calls += [
                _Calls(m, 1, 15, 3)
                for m in models
                if not m.startswith(("local:", "python:", "noop"))
            ]
    return Estimate(
        ceremony=record.ceremony, steps=steps, total=_summed("total", *everything, prices)
    )


def _summed(
    name: str,
    low: list[_Calls],
    high: list[_Calls],
    prices: Mapping[str, Callable[[Tokens], float] | None],
) -> StepEstimate:
    def both(of: Callable[[_Calls], float], digits: int = 0) -> Range:
        ends = [
            round(sum(of(c) * c.number for c in calls if c.model), digits) for calls in (low, high)
        ]
        return Range(low=ends[0], high=ends[1])

    def cost(calls: _Calls) -> float:
        price = prices[calls.model or ""]
        return price(Tokens(input=int(calls.read), output=int(calls.written))) if price else 0.0

    models = list(dict.fromkeys(calls.model for calls in high if calls.model))
    return StepEstimate(
        id=name,
        models=models,
        calls=both(lambda _: 1),
        input_tokens=both(lambda calls: calls.read),
        output_tokens=both(lambda calls: calls.written),
        cost=both(cost, 6) if all(prices[model] for model in models) else None,
    )


def _most_visits(ceremony: Ceremony) -> dict[str | None, int]:
    """For each state: more than one only if a way leads back to it."""
    onward = ceremony.onward()
    return {
        state.id: state.max_visits if state.id in reachable(onward.get(state.id, ()), onward) else 1
        for state in ceremony.states
    }


def _calls(record: Record, step: Step, position: int, most: bool, visits: int) -> Iterator[_Calls]:
    config, council, answer = step.config, record.cast[step.id], ANSWER_TOKENS[most]
    sources = {source.id: estimate_tokens(source.text) for source in record.sources}
    given = [*record.inputs.values(), config.prompt or "", *config.constraints]
    read = (
        INSTRUCTION_TOKENS + sum(map(estimate_tokens, given)) + config.see_prior * position * answer
    )
    if step.kind == "delegate":
        once = _delegation(step, council, sources, read, answer, most)
    else:
        once = _deliberation(step, council, read + sum(sources.values()), answer, most)
    for calls in once:
        yield _Calls(calls.model, calls.number * visits, calls.read, calls.written)


def _deliberation(
    step: Step, council: Council, read: int, answer: int, most: bool
) -> Iterator[_Calls]:
    config, seats = step.config, len(council.seats)
    rounds = config.rounds if seats > 1 else 0
    for seat in council.seats:
        yield _Calls(seat.model, 1, read, answer)
        yield _Calls(seat.model, rounds, read + answer, answer / 2)
        yield _Calls(seat.model, rounds * most, read + answer * 1.5, answer * 1.2)
    pairs = comb(seats, 2) if seats <= ALL_PAIRS_UP_TO else seats * 3 // 2
    pairs = PAIRS_A_PROPOSAL * seats if most and seats > ALL_PAIRS_UP_TO else pairs
    pairs = pairs * (council.method == "pairwise") + bool(config.baseline) * (1 + most)
    rated = council.method == "score" or (config.judge and config.judge.threshold is not None)
    for judge in council.judges:
        yield _Calls(judge, 2 * pairs, read + 2 * answer, answer / 10)
        yield _Calls(judge, seats * bool(rated), read + answer, answer / 10)
    evidence = config.output_contract and config.output_contract.evidence
    claims = (5 if most else 1) * bool(evidence and evidence.semantic_support)
    if questions := claims + sum(bool(validator.question) for validator in config.validators):
        yield _Calls(council.judges[0], seats * questions, read + answer, answer / 10)
    if config.baseline:
        yield _Calls(council.models[0], 1, read, answer)


def _delegation(
    step: Step, council: Council, sources: Mapping[str, int], read: int, answer: int, most: bool
) -> Iterator[_Calls]:
    config = step.config
    sizes = [sum(sources[name] for name in brief.sources) for brief in config.briefs]
    if not sizes:
        yield _Calls(council.orchestrator, 1, read + 100 * len(sources), answer / 2)
        sizes = [sum(sources.values())] * config.max_briefs if most else [min(sources.values())]
    for number, size in enumerate(sizes):
        worker = council.seats[number % len(council.seats)]
        yield _Calls(worker.model, 1, INSTRUCTION_TOKENS + size, answer / 3)
    if config.join == "write":
        yield _Calls(council.orchestrator, 1, read + len(sizes) * answer / 3, answer)
