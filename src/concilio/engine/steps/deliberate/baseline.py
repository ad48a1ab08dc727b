"""Whether the council earned its cost: the winner against one model, and against its own draft."""

from statistics import fmean
from typing import Literal

from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.prompts.replies import read_comparison
from concilio.rules.v1.ranking import Duel


async def plain_answer(visit: Deliberation) -> tuple[str, str] | None:
    """The first model's answer with no perspective and no review, and that model's name."""
    model = next((seat.model for seat in visit.step.council.seats if seat.model), None)
    if not (visit.config.baseline and model):
        return None
    key, prompt = visit.key("baseline", "answer"), visit.prompts.plain()
    return await visit.call(key, "baseline", model, prompt, lambda reply, by: (reply.text, by))


async def compare_with_baselines(visit: Deliberation) -> None:
    step = visit.step
    assert step.ranking and step.ranking.winner
    winner = step.proposal(step.winner or step.ranking.winner)
    work = []
    if plain := await plain_answer(visit):
        work.append(_compare(visit, winner.text, "one_model", *plain))
    if winner.versions[0] != winner.text:
        work.append(_compare(visit, winner.text, "first_draft", winner.versions[0], winner.model))
    await gather_all(work)


async def _compare(
    visit: Deliberation,
    winner: str,
    against: Literal["one_model", "first_draft"],
    text: str,
    model: str | None,
) -> None:
    key = visit.key("baseline", against)
    if visit.find(e.Baselined, key):
        return

    async def preference(panel: int, judge: str, order: int, a: str, b: str) -> float | None:
        return await visit.call(
            Key.of(key, panel, order, *visit.again),
            "judge",
            judge,
            visit.prompts.compare(a, b),
            lambda reply, _: read_comparison(reply).value,
        )

    orders = list(enumerate([(winner, text), (text, winner)]))
    by_judge = await gather_all(
        gather_all(preference(panel, judge, order, *shown) for order, shown in orders)
        for panel, judge in enumerate(visit.step.council.judges)
    )
    both = [(a, 1 - b) for a, b in by_judge if a is not None and b is not None]
    if not both:
        return
    duel = Duel(fmean(a for a, _ in both), fmean(b for _, b in both))
    outcome: Literal["better", "tied", "worse"] = "tied"
    if duel.outcome != "tied":
        outcome = "better"
    elif duel.reversed.outcome != "tied":
        outcome = "worse"
    visit.run.add(
        e.Baselined(
            key=key,
            against=against,
            text=text,
            model=model,
            outcome=outcome,
            preference=duel.preference,
        )
    )
