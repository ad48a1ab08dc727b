"""From drafts to positions. Where it cannot tell, it errs towards less agreement."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from concilio.journal.proposals import LONGEST_POSITION
from concilio.journal.record import Proposal, Step, seat_order
from concilio.journal.values import Group, Grouping
from concilio.text.json_values import comparable
from concilio.text.strings import excerpt

WAVES = 4
"""In each wave one line meets all that have no group yet, so the calls are linear in the seats."""

Drafts = list[Proposal]


class Grouped(NamedTuple):
    grouping: Grouping
    groups: tuple[Group, ...]


def group(step: Step, can_ask: bool) -> Grouped | list[tuple[str, str]]:
    """The groups; or first the pairs of drafts whose lines the judge must compare."""
    drafts = step.proposals
    stances = {draft.id: stance for draft in drafts if (stance := draft.stance)}
    if any(stance.value for stance in stances.values()):
        valued = [d for d in drafts if d.id in stances and stances[d.id].value is not None]
        return _as("positions", _by([[d] for d in valued], lambda d: stances[d.id].value))
    if sum(stance.no_choice for stance in stances.values()) > len(drafts) / 2:
        return _as("merged", [drafts])
    alike = _by([[draft] for draft in drafts], lambda draft: comparable(draft.text))
    alike = _by(alike, lambda d: comparable(d.position) if d.position else (d.id,))
    if len(stances) == len(drafts) and (can_ask or len(alike) == 1):
        pending: list[tuple[str, str]] = []
        judged = _in_waves(step, alike, pending)
        if pending:
            return pending
        if all(pairing.same is not None for pairing in step.pairings):
            return _as("positions", judged)
    # With no verdict on the rest, drafts that are alike still show how many agree at the least.
    return _as("positions" if len(alike) < len(drafts) else "alone", alike)


def _by(groups: Sequence[Drafts], key: Callable[[Proposal], Hashable]) -> list[Drafts]:
    joined: dict[Hashable, Drafts] = {}
    for drafts in groups:
        joined.setdefault(key(drafts[0]), []).extend(drafts)
    return list(joined.values())


def _in_waves(step: Step, groups: list[Drafts], pending: list[tuple[str, str]]) -> list[Drafts]:
    """Two lines are one position only if both orders say so. A no spares the second call."""
    said = {(pairing.first, pairing.second): pairing.same for pairing in step.pairings}
    settled = [drafts for drafts in groups if not drafts[0].position]
    rest = [drafts for drafts in groups if drafts[0].position]
    for _ in range(WAVES):
        if pending or not rest:
            break
        pivot = _most_typical(rest)
        same = [pivot]
        for other in (other for other in rest if other is not pivot):
            orders = [(pivot[0].id, other[0].id), (other[0].id, pivot[0].id)]
            doubt = next((order for order in orders if not said.get(order)), None)
            same += [other] if doubt is None else []
            pending += [doubt] if doubt and doubt not in said else []
        settled.append([draft for drafts in same for draft in drafts])
        rest = [drafts for drafts in rest if not any(drafts is it for it in same)]
    return settled + rest


def _most_typical(groups: Sequence[Drafts]) -> Drafts:
    """The line that shares most words with the others is the likeliest to gather them."""
    words = [set(comparable(drafts[0].position or "").split()) for drafts in groups]

    def likeness(n: int) -> float:
        shares = (len(words[n] & other) / (len(words[n] | other) or 1) for other in words)
        return round(
            sum(len(drafts) * share for drafts, share in zip(groups, shares, strict=True)), 6
        )

    return groups[max(range(len(groups)), key=likeness)]


def _as(grouping: Grouping, groups: Sequence[Drafts]) -> Grouped:
    """The largest group first, and the drafts of each in the seats' order."""
    found = []
    for drafts in (sorted(drafts, key=lambda d: seat_order(d.id)) for drafts in groups):
        first, seats = drafts[0], tuple(draft.author for draft in drafts)
        veto = first.stance.veto if first.stance else None
        found.append(
            Group(
                text=first.position or excerpt(first.text, LONGEST_POSITION),
                drafts=tuple(draft.id for draft in drafts),
                seats=seats,
                veto=veto,
                vetoed_by=() if veto is None else seats,
            )
        )
    found.sort(key=lambda group: (-len(group.drafts), seat_order(group.drafts[0])))
    return Grouped(grouping, tuple(found))
