"""Whether a proposal's new version has left its position, and keeping the version that held it."""

import re

from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.journal import events as e
from concilio.journal.record import Proposal
from concilio.text.json_values import comparable, is_json
from concilio.text.strings import stems

_NEGATIVE = re.compile(r"(?:(?:we|you|they|it) )?(?:no\b|never|\w+n['’]t|(?:\w+ )?not\b|cannot)")


def has_left(visit: Deliberation, proposal: Proposal, check: e.Confirmed | None) -> bool:
    """`check` is what another seat found in that version, if one looked at it."""
    if visit.step.grouping != "positions" or not visit.step.position_of(proposal.id):
        return False
    if was_forked(visit, proposal) or _changed_its_value(proposal):
        return True
    *_, old, last = proposal.origins
    if last.kind == "repair":  # It was asked for no line, so any other one is a change of mind.
        new, was = last.stance, old.stance
        return bool(
            new and was and new.value is None and comparable(new.text) != comparable(was.text)
        )
    return bool(check and check.left) or _changed_its_line(visit, proposal, bool(check))


def fork_if_it_left(
    visit: Deliberation, proposal: Proposal, check: e.Confirmed | None = None
) -> None:
    """A new version that takes another position holds it alone. The one before keeps the old."""
    if has_left(visit, proposal, check):
        fork(visit, proposal, len(proposal.versions) - 2, left=True)


def was_forked(visit: Deliberation, proposal: Proposal) -> bool:
    """The version before its newest is already a proposal of its own."""
    return bool(visit.find(e.Forked, visit.key("fork", proposal.id, len(proposal.versions) - 2)))


def _changed_its_line(visit: Deliberation, proposal: Proposal, checked: bool) -> bool:
    """Whether a new line went unchecked, or is a rival's, or turns a negation or a number round.

    A weak checker passes such a change, and the case would then count seats that oppose it.
    """
    held = visit.step.position_of(proposal.id)
    if not (held and proposal.stance and proposal.stance.value is None):
        return False
    line, old = comparable(proposal.stance.text), proposal.origins[-2].stance
    if line in (comparable(held.text), old and comparable(old.text)):
        return False
    if not checked or any(line == comparable(group.text) for group in visit.step.groups):
        return True
    if bool(_NEGATIVE.match(line)) != bool(_NEGATIVE.match(comparable(held.text))):
        return True
    new, own = stems(proposal.stance.text), stems(held.text)
    now, before = _numbers(proposal.stance.text), _numbers(held.text)
    rivals = (stems(group.text) for group in visit.step.groups)
    return bool(now - before and before - now) or any(
        len(new & (rival - own)) >= max(1, len(new & own)) and not new & (own - rival)
        for rival in rivals
    )


def _numbers(line: str) -> set[float]:
    return {float(it.replace(",", "")) for it in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", line)}


def _changed_its_value(proposal: Proposal) -> bool:
    """From the last one that it took before its newest version."""
    earlier = (origin.stance for origin in reversed(proposal.origins[:-1]))
    held, new = next((stance.value for stance in earlier if stance), None), proposal.stance
    if new and new.value == "":  # It holds no figure. A text that is no JSON is merely invalid.
        return bool(held) and is_json(proposal.text)
    return bool(new and new.value and new.value != held)


def fork(visit: Deliberation, proposal: Proposal, version: int, *, left: bool) -> None:
    name, key = f"{proposal.id}v{version + 1}", visit.key("fork", proposal.id, version)
    if not visit.find(e.Forked, key):
        visit.run.add(e.Forked(key=key, proposal=proposal.id, version=version, id=name, left=left))
