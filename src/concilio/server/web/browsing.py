"""The pages over many runs: the search, the comparison and the statistics."""

import asyncio
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, get_args

from fastapi import APIRouter, Query, Request, Response

from concilio.audit.changes import abridged
from concilio.audit.difference import compare
from concilio.audit.statistics import statistics
from concilio.audit.tallies import Day
from concilio.errors import UsageError
from concilio.journal.summary import Query as Which
from concilio.journal.summary import title_of
from concilio.journal.values import RunStatus
from concilio.server.bodies import Search
from concilio.server.site import Here, Reader, Site, find
from concilio.server.web.frame import render
from concilio.values import Outcome

router = APIRouter()
PERIODS = {"7": "Last 7 days", "30": "Last 30 days", "90": "Last 90 days", "all": "All time"}
RECENT = 50
"""Runs that the comparison's menus offer. Its search finds any other."""
POOR_A_PAGE = 100


def _given(request: Request) -> dict[str, str]:
    return {name: value for name, value in request.query_params.items() if value.strip()}


async def _ceremonies(site: Site, chosen: str | None) -> list[str]:
    return sorted({*await site.engine.store.ceremonies(), *([chosen] if chosen else [])})


@router.get("/")
async def decisions(request: Request, _: Reader, site: Here) -> Response:
    search = Search.model_validate(_given(request))
    return await render(
        request,
        "decisions.html",
        page=await search.page(site.engine),
        search=search,
        filters=search.model_dump(exclude_defaults=True, exclude={"before"}),
        ceremonies=await _ceremonies(site, search.ceremony),
        statuses=get_args(RunStatus),
        outcomes=get_args(Outcome),
        admission=site.admission,
    )


@router.get("/compare")
async def comparison(
    request: Request, _: Reader, site: Here, run: Annotated[tuple[str, ...], Query()] = ()
) -> Response:
    if len(named := list(filter(None, run))) > 2:
        raise UsageError(f"two runs can be compared, and {len(named)} were chosen")
    records = [await site.engine.record(await find(site, name)) for name in named]
    search = Search.model_validate(_given(request) | {"limit": 10})
    return await render(
        request,
        "compare.html",
        search=search,
        found=await search.page(site.engine) if search.q else None,
        abridged=abridged,
        title_of=title_of,
        records=records,
        recent=await site.engine.runs(Which(limit=RECENT)),
        difference=await asyncio.to_thread(compare, *records) if len(records) == 2 else None,
    )


@router.get("/stats")
async def overview(
    request: Request, _: Reader, site: Here, skip: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Response:
    """`skip` is how many poor deliberations the pages before have shown."""
    given, today = _given(request), datetime.now(UTC).date()
    period = given["days"] if given.get("days") in PERIODS else "30"
    first = None if period == "all" else today - timedelta(int(period) - 1)
    since = datetime.combine(first, time(), UTC) if first else None
    figures = await site.engine.store.figures(
        Which(ceremony=given.get("ceremony"), since=since, limit=None)
    )
    stats = await asyncio.to_thread(statistics, figures, skip + POOR_A_PAGE)
    return await render(
        request,
        "stats.html",
        stats=stats,
        skip=skip,
        days=_every_day(stats.days, first, today),
        period=period,
        periods=PERIODS,
        ceremony=given.get("ceremony"),
        ceremonies=await _ceremonies(site, given.get("ceremony")),
    )


def _every_day(days: list[Day], first: date | None, today: date) -> list[Day]:
    """A chart that left out the quiet days would show a steadier use than there was."""
    stored = [date.fromisoformat(day.day) for day in days]
    last = max([today, *stored])
    span = max(7, (last - (first or min(stored, default=last))).days + 1)
    known = {day.day: day for day in days}
    names = [str(last - timedelta(back)) for back in reversed(range(span))]
    return [known.get(name) or Day(day=name, runs=0, failed=0, cost=None) for name in names]
