"""Listing findings, merging those that make one point, and trying to refute each."""

from collections.abc import Iterator, Sequence
from itertools import batched

from concilio.ceremony.council import Seat
from concilio.engine.steps.unite.visit import Union
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal import phrases
from concilio.journal.findings import remarks_of
from concilio.journal.keys import Key
from concilio.journal.record import Step, UnitedFinding
from concilio.journal.values import Remark, Span
from concilio.prompts import findings as said
from concilio.prompts.findings import FindingPrompts
from concilio.prompts.replies import ReplyText
from concilio.text.json_values import comparable
from concilio.text.passages import around

NEAR = 30
"""Lines within which two remarks may be about one thing."""
MERGED_AT_ONCE = 60


async def unite(visit: Union) -> e.StepEnded:
    if not visit.find(e.United, key := visit.key("unite")):
        if not await _all_have_listed(visit):
            return visit.failed("failed", "not every seat examined all of the subject")
        visit.run.add(e.United(key=key, groups=await _groups(visit)))
    parts, prompts = await visit.parts(), visit.prompts()
    await gather_all(_challenge(visit, prompts, it, parts) for it in visit.step.open_findings)
    return visit.ended("done", result_of(visit.step))


def result_of(step: Step) -> str:
    lines = [f"- {phrases.finding_line(it)}" for it in step.open_findings]
    return "\n".join(lines) or "No findings."


async def _all_have_listed(visit: Union) -> bool:
    """If a server refuses a part as too long, what is still unread is cut smaller."""
    while True:
        parts = await visit.parts()
        prompts, narrowings = visit.prompts(), visit.reader.narrowings
        listings = await gather_all(
            _list(visit, prompts, seat, visit.key("find", seat.id, narrowings, number), part)
            for number, part in enumerate(parts, 1)
            for seat in visit.step.council.seats
            if not _has_read(visit.step, seat, part)
        )
        if all(listings) or visit.reader.narrowings == narrowings:
            return all(listings)


def _has_read(step: Step, seat: Seat, part: Sequence[Span]) -> bool:
    own = [it for it in step.listings if it.seat == seat.id]
    read = [span for it in own for span in it.passages]
    return bool(own) and all(
        any(it.holds(span.source, span.start, span.end) for it in read) for span in part
    )


async def _list(
    visit: Union, prompts: FindingPrompts, seat: Seat, key: Key, part: Sequence[Span]
) -> e.Listed | None:
    def read(reply: ReplyText, model: str) -> tuple[list[Remark], str]:
        return [visit.locator.located(it, part) for it in said.read_remarks(reply.text)], model

    assert seat.model
    prompt = prompts.find(seat, visit.shown(part))
    if not (first := await visit.call(key, seat.name, seat.model, prompt, read)):
        return None
    remarks, model = first
    if false := [it for it in remarks if not it.founded or (it.spot and it.spot.ambiguous)]:
        again = said.requote(prompt, false)
        if not (
            second := await visit.call(Key.of(key, "cite"), seat.name, seat.model, again, read)
        ):
            return None
        mended = {comparable(it.text) for it in second[0] if it.founded}
        remarks = [it for it in remarks if it not in false or comparable(it.text) not in mended]
        remarks += [it for it in second[0] if it.founded]
        # A tool may meanwhile have returned what one of them quotes.
        remarks = [visit.locator.located(it, part) for it in remarks]
    unique = tuple(dict.fromkeys(remarks))
    return visit.run.add(
        e.Listed(key=key, seat=seat.id, model=model, passages=tuple(part), remarks=unique)
    )


async def _groups(visit: Union) -> tuple[tuple[int, ...], ...]:
    remarks = [remark for _, remark in remarks_of(visit.step)]
    alike: dict[object, list[int]] = {}
    for number, it in sorted(enumerate(remarks), key=lambda pair: _order(pair[1])):
        alike.setdefault((it.founded, _order(it), comparable(it.text)), []).append(number)
    merged = await gather_all(
        _merge(visit, visit.key("merge", len(remarks), near[0][0]), near, remarks)
        for cluster in _clusters(list(alike.values()), remarks)
        for near in batched(cluster, MERGED_AT_ONCE, strict=False)
    )
    return tuple(tuple(group) for groups in merged for group in groups)


def _order(remark: Remark) -> tuple[str, int]:
    """Without a line, a remark may repeat any other such."""
    return (spot.file, spot.line) if (spot := remark.spot) and spot.line else ("", 0)


def _clusters(groups: list[list[int]], remarks: Sequence[Remark]) -> Iterator[list[list[int]]]:
    cluster, last = list[list[int]](), ("", 0)
    for group in groups:
        if not (remark := remarks[group[0]]).founded:
            yield [group]
            continue
        file, line = _order(remark)
        if cluster and (file != last[0] or line - last[1] > NEAR):
            yield cluster
            cluster = []
        cluster.append(group)
        last = file, line
    yield cluster


async def _merge(
    visit: Union, key: Key, groups: Sequence[list[int]], remarks: Sequence[Remark]
) -> list[list[int]]:
    """With no reply they stay apart, which loses nothing."""
    if len(groups) < 2:
        return list(groups)
    prompt, model = (
        said.merge_prompt([remarks[it[0]] for it in groups]),
        visit.step.council.models[0],
    )
    firsts = await visit.call(
        key, "the merger", model, prompt, lambda reply, _: said.read_merges(reply.text, len(groups))
    )
    merged: dict[int, list[int]] = {}
    for first, group in zip(firsts or range(len(groups)), groups, strict=True):
        merged.setdefault(first, []).extend(group)
    return list(merged.values())


async def _challenge(
    visit: Union, prompts: FindingPrompts, finding: UnitedFinding, parts: Sequence[Sequence[Span]]
) -> None:
    """Seats on other models go first. It stands as soon as one upholds it or gives no reply."""
    seats, turn = visit.step.council.seats, int(finding.id[1:]) % len(visit.step.council.seats)
    others = [
        it for it in seats[turn:] + seats[:turn] if finding.seats and it.name not in finding.seats
    ]
    theirs = {it.model for it in seats if it.name in finding.seats}
    others.sort(key=lambda it: it.model in theirs)
    prompt = prompts.refute(finding, visit.shown(_around(visit, finding, parts)))
    for seat in others[: finding.refutations_needed]:
        key = visit.key("refute", finding.id, seat.id)

        def read(reply: ReplyText, model: str, key: Key = key, by: str = seat.name) -> e.Challenged:
            refuted, reason = said.read_challenge(reply.text)
            return e.Challenged(
                key=key, finding=finding.id, by=by, model=model, refuted=refuted, reason=reason
            )

        assert seat.model
        made = await visit.recall_or_call(e.Challenged, key, seat.name, seat.model, prompt, read)
        if not (made and made.refuted):
            return


def _around(
    visit: Union, finding: UnitedFinding, parts: Sequence[Sequence[Span]]
) -> Sequence[Span]:
    """The part that holds its quotation; else the first, and the passage that does."""
    if not (finding.within and (source := visit.run.evidence.source(finding.within[0]))):
        return parts[0]
    at = finding.within[1]
    for part in parts:
        if any(it.holds(source.id, at, at + 1) for it in part):
            return part
    start, end = around(source.text, at, at + len(finding.quote or ""))
    return [*parts[0], Span(source=source.id, start=start, end=end, place="")]
