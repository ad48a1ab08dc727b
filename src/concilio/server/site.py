"""What every route has at hand, and the dependencies that hand it over."""

import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from fastapi import Depends, Path, Request

from concilio.api.engine import Engine
from concilio.errors import NoSuchRun
from concilio.hosting.admission import Admission
from concilio.hosting.following import Feeds
from concilio.server.address import Address
from concilio.server.callers import Caller, Callers
from concilio.server.inbox import Inbox
from concilio.server.tokens import Right
from concilio.telemetry.metrics import Metrics
from concilio.text.strings import excerpt


@dataclass
class Site:
    engine: Engine
    admission: Admission
    address: Address
    callers: Callers
    feeds: Feeds
    metrics: Metrics
    closing: bool = False

    @cached_property
    def inbox(self) -> Inbox:
        return Inbox(self.engine, self.callers)


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def _holder(right: Right) -> Callable[[Request], Coroutine[Any, Any, Caller]]:
    async def caller(request: Request) -> Caller:
        found: Caller = request.state.caller
        found.must(right)
        return found

    return caller


Here = Annotated[Site, Depends(_site)]
Reader = Annotated[Caller, Depends(_holder("read"))]
Runner = Annotated[Caller, Depends(_holder("run"))]
Approver = Annotated[Caller, Depends(_holder("approve"))]
Scraper = Annotated[Caller, Depends(_holder("metrics"))]


async def find(site: Site, reference: str) -> str:
    """`last` is not offered: on a shared server it may be someone else's run."""
    if re.fullmatch(r"[0-9a-f]{32}", reference):
        return reference
    if not re.fullmatch(r"[0-9a-fA-F]{4,32}", reference):
        fix = "Give an id, or at least its first four digits."
        raise NoSuchRun(f"`{excerpt(reference, 80)}` does not name a run", fix)
    return await site.engine.store.find(reference)


async def _run(site: Here, id: Annotated[str, Path(description="An id, or its start.")]) -> str:
    return await find(site, id)


RunId = Annotated[str, Depends(_run)]
