"""A run's journal as server-sent events. An event's id is its number in the journal."""

import time
from collections.abc import AsyncIterator
from typing import Any

from starlette.requests import Request

from concilio.errors import ConcilioError
from concilio.hosting.following import Snapshot
from concilio.journal.events import Event
from concilio.journal.values import RunStatus
from concilio.server.site import Site

RETRY = b"retry: 2000\n\n"
HEARTBEAT = 15.0
"""Proxies drop a connection that stays silent for long."""
BULK: dict[str, Any] = {
    "run_started": {"definition": True, "sources": {"__all__": {"text"}}},
    "step_started": {"shared"},
    "call_started": {"prompt"},
}
"""Left to the record: a prompt repeats every source, and a run has dozens of prompts."""


async def events_of(
    site: Site, request: Request, run: str, seen: int, stored: int
) -> AsyncIterator[bytes]:
    """Stream events after `seen` until the run stops. `stored` is its count at the request."""
    yield RETRY
    # A shared feed can lag, and show a run as stopped after it was resumed.
    known, spoke = stored - 1, time.monotonic()
    async with site.feeds.of(run) as feed:
        while not site.closing:
            try:
                snapshot = await feed.beyond(known, 0.5)
                caller = await site.callers.of(request)  # Their token may have been revoked since.
            except ConcilioError:
                return  # The client comes back, and is told why in a response of its own.
            if not (caller and caller.may("read")):
                return
            if snapshot:
                yield _news(snapshot, seen)
                if snapshot.settled:
                    return
                seen = known = len(snapshot.events)
                spoke = time.monotonic()
            elif time.monotonic() - spoke > HEARTBEAT:
                yield b":\n\n"
                spoke = time.monotonic()


def _news(snapshot: Snapshot, seen: int) -> bytes:
    news = [_message(n, event) for n, event in enumerate(snapshot.events[seen:], seen + 1)]
    return "".join(news).encode() + (end(snapshot.record.status) if snapshot.settled else b"")


def end(status: RunStatus) -> bytes:
    return b'event: end\ndata: {"type":"end","status":"%s"}\n\n' % status.encode()


def _message(number: int, event: Event) -> str:
    # ASCII only: some clients also break lines at U+2028 and U+0085.
    data = event.model_dump_json(exclude=BULK.get(event.type), exclude_none=True, ensure_ascii=True)
    return f"id: {number}\ndata: {data}\n\n"
