"""The MCP server as a process. It drives only the runs that its own assistant asks about."""

from concilio.api.engine import Engine
from concilio.hosting.admission import Admission
from concilio.hosting.dispatch import InProcess
from concilio.hosting.policy import Policy
from concilio.mcp.runs import Runs
from concilio.mcp.tools import build
from concilio.settings import Settings
from concilio.telemetry import logs


async def serve(settings: Settings) -> None:
    """Until standard input ends. Runs that are under way then are interrupted."""
    policy = Policy.load(settings.environment)
    logs.configure(settings.environment, settings.keys)
    async with (
        Engine(env=settings.environment) as engine,
        InProcess(engine, policy.max_running) as dispatcher,
        Runs(Admission(engine, dispatcher, policy)) as runs,
    ):
        await runs.admission.check()
        await build(runs).run_stdio_async()
