"""How a step's result came about, who dissented, and how far to trust it."""

import re
from collections.abc import Iterable
from contextlib import suppress

from concilio.ceremony.kinds import kind_of
from concilio.journal.phrases.amounts import LONGEST_REASON, listed
from concilio.journal.phrases.findings import dropped
from concilio.journal.proposals import LONGEST_POSITION
from concilio.journal.record import (
    Gap,
    Objection,
    Position,
    Step,
)
from concilio.journal.values import Failure, Ranking
from concilio.text.json_values import Unreadable, comparable, read_json
from concilio.text.strings import count, excerpt
from concilio.values import split_effort
lazy from concilio.journal.citations import without_citations

LEAN = 0.55
"""A preference below this is told as none."""


def firmness(step: Step) -> str:
    """How the step's result came about and how far to trust it, in a sentence."""
    said = _deliberated(step, step.ranking) if step.ranking else _otherwise(step)
    if (chosen := step.chosen) and chosen.override:  # The judge vouched for another proposal.
        held = step.winning_position if step.agreement else None
        said = f"{chosen.by} overrode the council and chose {step.proposal(chosen.proposal).author}"
        said += f", held by {holders(step, held)}" if held else ""
    elif chosen:
        said += f"; {chosen.by} chose {step.proposal(chosen.proposal).author}"
    return f"{said} ({step.attendance} seats)" if step.attendance and not step.agreement else said


def holders(step: Step, held: Position) -> str:
    """Such as "2 of 3 seats, on one model". Seats on one model are less independent."""
    models = {split_effort(step.proposal(name).model or "")[0] for name in held.drafts}
    seats = f"{len(held.seats)} of {step.seats} seats"
    if not held.seats:
        return f"{seats} (it is a draft that its author has since left)"
    if len(held.seats) > 1 and "" not in models:
        seats += f", on {'one model' if len(models) == 1 else count(len(models), 'model')}"
    # A seat that comes over in its revision is no independent voice, and is counted apart.
    came_over = (it for it in step.positions if it is not held and _is_twin(step, it, held))
    more = sum(len(it.seats) for it in came_over)
    return f"{seats}, and {more} more with another case for it" if more else seats


def _is_twin(step: Step, one: Position, other: Position) -> bool:
    """They choose alike, and are two only because a seat left its first position for one."""
    moved = {it.copy_of for it in step.proposals}
    alike = comparable(one.text) == comparable(other.text)
    return alike and any(
        it.drafts[:1] == [it.proposal] and it.proposal in moved for it in (one, other)
    )


def is_weighed(step: Step) -> bool:
    """Whether its preferences came from probabilities, ratings or a panel, and not two verdicts."""
    several = step.council.method == "score" or len(step.council.judges) > 1
    return several or any(comparison.basis == "logprobs" for comparison in step.comparisons)


def margin(step: Step, preference: float) -> str:
    if is_weighed(step):
        return f"by {preference:.2f} to {1 - round(preference, 2):.2f}"
    return "in both orders" if preference in (0, 1) else "in one order only"


def dissent(step: Step) -> list[str]:
    """Each position that seats held against the result, with the opening of its case."""
    won, lines = step.winning_position, []
    for held in step.positions if step.agreement and won else ():
        assert won
        same_veto = won.veto is not None and held.veto == won.veto
        if held.seats and not same_veto and comparable(held.text) != comparable(won.text):
            speaker = step.proposal(held.proposal or held.drafts[0])
            case, false = speaker.text, any(not it.found for it in speaker.citations)
            line, reason = held.text.rstrip("."), _reason_in(case, held.text)
            opens_with_it = re.match(rf"(?i){re.escape(line)}[.,;:]", reason)
            said = reason if opens_with_it else f"{line}. {reason}".strip()
            said = (
                excerpt(case, LONGEST_REASON)
                if held.text == excerpt(case, LONGEST_POSITION)
                else said
            )
            warning = ", with a false citation" if false else ""
            lines.append(f"Dissent ({listed(held.seats)}{warning}): {said}")
    return lines + [dropped(it) for it in step.findings if it.status != "open"]


def _reason_in(case: str, position: str) -> str:
    """The start of a case. Of a JSON object, that is its longest text."""
    with suppress(Unreadable):
        if isinstance(fields := read_json(case), dict):
            texts = (v for it in fields.values() for v in (it if isinstance(it, list) else [it]))
            unsaid = (text for text in texts if isinstance(text, str) and text not in position)
            case = max(unsaid, key=len, default="")
    if "[" in (case := case[: 8 * LONGEST_REASON]):
        case = re.sub(r" +(?=[.,;:])", "", without_citations(case))
    return "" if comparable(case) == comparable(position) else excerpt(case, LONGEST_REASON)


def answer_to(objection: Objection) -> str:
    """What became of an objection. Only someone who was asked can have ignored it."""
    if not objection.from_a_critic:
        return "not mended"
    if not objection.revised:
        return "not answered"
    if objection.end == "unconfirmed":
        return f"called fixed, but {'not met' if objection.confirmed is False else 'unconfirmed'}"
    return "fixed and confirmed" if objection.confirmed else objection.answer


def _deliberated(step: Step, ranking: Ranking) -> str:
    def author(name: str | None) -> str:
        return step.proposal(name).author if name else "nobody"

    by_rule = f"; the tie rule picked {author(step.winner)}"
    settled = by_rule if step.winner and not step.chosen else ""
    if ranking.ground and (held := step.position_of(ranking.winner)):
        return _on_its_ground(step, ranking, held)
    match ranking.outcome:
        case "clear" | "lean":
            merged = step.grouping == "merged" and step.proposal(ranking.winner or "").draws_on
            winner = "the merge of the drafts" if merged else author(ranking.winner)
            return (
                f"the judge preferred {winner} to {author(ranking.rival)}, "
                f"the closest rival, {margin(step, ranking.preference or 0)}"
            )
        case "tied":
            names = listed([author(name) for name in ranking.tied])
            why = " (it followed the order shown)" if ranking.follows_order else ""
            if step.grouping == "merged" and step.proposal(ranking.winner or "").draws_on:
                settled = settled and "; a tie goes to the merge of the drafts"
            split = "the seats are split, and " if step.agreement else ""
            return f"{split}the judge could not separate {names}{why}{settled}"
        case "uncontested" if len(step.council.seats) == 1:
            return "a lone seat, neither critiqued nor compared"
        case "uncontested" if ranking.same_as:
            return "every valid proposal had the same text, so nothing was compared"
        case "uncontested":
            return f"only {author(ranking.winner)} had a valid proposal, so nothing was compared"
        case "unjudged" if ranking.winner:
            return f"the judge is off{settled}"
        case "unjudged":
            return "the judge gave too few verdicts to name a winner"
    return "no proposal passed validation"


def _on_its_ground(step: Step, ranking: Ranking, held: Position) -> str:
    seats, preference = holders(step, held), ranking.preference
    match ranking.ground:
        case "veto":
            vetoing = step.vetoing(held)
            holding = any(it.seats for it in step.positions if it.veto == held.veto)
            since = "" if holding else ", which stands though it was withdrawn"
            return f"a veto by {listed(vetoing)} ({len(vetoing)} of {step.seats} seats){since}"
        case "judge":
            verb = "agreed" if len(held.seats) > step.seats / 2 else "preferred it"
            return f"{seats}; the judge {verb} {margin(step, preference or 0)}"
        case "overruled":
            most = max(len(other.seats) for other in step.positions)
            by = margin(step, preference or 0)
            return f"{seats}; the judge overruled {count(most, 'seat')} {by}"
        case "seats" if preference is not None:
            duel = "leaned the same way" if preference >= LEAN else "could not tell"
            duel = "leaned the other way" if preference <= 1 - LEAN else duel
            return f"{seats}; the judge {duel}"
        case "only" if any(other.seats for other in step.positions if other is not held):
            return f"{seats}; no other position had a valid case of its own"
    return seats


def _otherwise(step: Step) -> str:
    plain = {"COMPLETED": "the step completed", "FAILED": "the step failed"}
    return kind_of(step.kind).explain(step) or plain.get(step.status, "not finished")


def robustness(step: Step) -> str | None:
    """Whether the winner rests on one order of showing, or on one judge."""
    if not (step.ranking and (checked := step.ranking.robustness)) or step.outcome == "tied":
        return None
    if step.ranking.ground == "seats" or (step.chosen and step.chosen.override):
        return None  # The result does not rest on the judge.
    needs = [
        *(["when shown first"] if checked.shown_first is False else []),
        *(["when shown second"] if checked.shown_second is False else []),
        *(
            f"without {judge}"
            for judge, holds in zip(step.council.judges, checked.without_judge, strict=False)
            if not holds
        ),
    ]
    if needs:
        return f"the winner does not hold {listed(needs, 'or')}"
    held = [
        *(["in each order alone"] if checked.shown_first else []),
        *(["with any one judge left out"] if checked.without_judge else []),
    ]
    return f"the winner holds {listed(held)}" if held else None


def gaps(missing: Iterable[Gap]) -> list[str]:
    """Who gave no reply, why, and what to do about it. Each cause is told once."""
    affected: dict[tuple[str, Failure], dict[str, None]] = {}
    for gap in missing:
        affected.setdefault((gap.model, gap.failure), {})[gap.who] = None
    return [
        f"{listed(list(who))} ({model}): {failure.cause}\n  {failure.remedy}".rstrip()
        for (model, failure), who in affected.items()
    ]


def baselines(step: Step) -> list[str]:
    """How the winner fared against what it would have been without the council."""
    rivals = {"one_model": "one model's plain answer", "first_draft": "its own first draft"}
    verbs = {"better": "beat", "tied": "tied with", "worse": "lost to"}
    return [
        f"the winner {verbs[b.outcome]} {rivals[b.against]}"
        + ("" if b.outcome == "tied" else f" {margin(step, max(b.preference, 1 - b.preference))}")
        for b in step.baselines
        if not (step.chosen and step.chosen.override and b.outcome != "worse")
    ]


def step_name(step: Step) -> str:
    return step.id if step.visit == 1 else f"{step.id} (visit {step.visit})"
