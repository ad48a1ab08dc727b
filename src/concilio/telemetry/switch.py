"""Turns on the telemetry that the environment asks for, and imports no other."""

import logging
from collections.abc import Callable, Mapping

from concilio.ports import Watcher


class Telemetry:
    def __init__(self, environment: Mapping[str, str], notify: Callable[[str], None]) -> None:
        self.watchers: list[Watcher] = []
        if logging.getLogger("concilio.runs").isEnabledFor(logging.INFO):
            from concilio.telemetry.logs import RunLog

            self.watchers.append(RunLog())

    async def close(self) -> None:
        pass
