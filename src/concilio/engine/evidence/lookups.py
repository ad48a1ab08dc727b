"""Carrying out what a seat asks for: a search, the reading of a place, or a tool's call."""

from collections.abc import Sequence

from concilio.ceremony.steps import ModelConfig
from concilio.engine.evidence.reading import Reader
from concilio.engine.run import Run
from concilio.engine.waiting import gather_all
from concilio.errors import UsageError, suggest
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.record import Lookup, Step
from concilio.journal.values import Span
from concilio.ports import ToolFailed, ToolServer
from concilio.prompts.evidence import MOST_REQUESTS, Request, Tool
from concilio.text.secrets import MASK, refuse_secrets, without_credentials
from concilio.text.strings import fix_surrogates
from concilio.threads import in_a_thread

MOST_TOOL_CALLS = 32
"""In one visit to a step."""
LONGEST_ARGUMENTS = 4000
LONGEST_RESULT = 16_000
NO_RESULT = "the run stopped during this call, which is not made again"


async def list_tools(run: Run, names: Sequence[str]) -> str | None:
    """Ask their servers about these tools, for `run.tools`. Returns why one cannot be used."""

    async def listed(name: str) -> str | None:
        try:
            run.tools[name] = await run.adapters.tools[name].tools()
        except ToolFailed as error:
            cause, fix = run.storable_error(str(error)), "Mend its server or its settings"
            return f"the tool `{name}` cannot be used: {cause}\n{fix}, and resume."
        return None

    return next(filter(None, await gather_all(map(listed, names))), None)


class Lookups:
    def __init__(self, run: Run, step: Step, config: ModelConfig, reader: Reader) -> None:
        self._run, self._step, self._reader = run, step, reader
        self.tools: dict[str, tuple[Tool, ToolServer]] = {
            tool.name: (tool, run.adapters.tools[name])
            for name in config.tools
            for tool in run.tools[name]
        }

    async def look_up(self, key: Key, by: str, request: Request, known: list[Span]) -> Lookup:
        """From the journal, if it is there. `known` are the passages that the seat has."""
        run, is_tool = self._run, request.kind == "tool"
        if not (begun := run.journal.find(e.LookUpStarted, key)):
            calls = sum(it.kind == "tool" for step in run.record.steps for it in step.lookups)
            name = f"{request.what}-{calls + 1}" if is_tool and request.what in self.tools else None
            asked = without_credentials(str(request), run.adapters.keys)[:LONGEST_ARGUMENTS]
            run.add(e.LookUpStarted(key=key, by=by, kind=request.kind, request=asked, id=name))
        if not run.journal.find(e.LookedUp, key):
            try:
                if not is_tool:
                    run.add(
                        e.LookedUp(key=key, passages=tuple(await self._passages(request, known)))
                    )
                elif begun:
                    raise ToolFailed(NO_RESULT)
                else:
                    run.add(e.LookedUp(key=key, result=await self._call(request)))
            except (ToolFailed, UsageError) as error:
                said = error.message if isinstance(error, UsageError) else str(error)
                run.add(e.LookedUp(key=key, result=run.storable_error(said), failed=True))
        return next(it for it in self._step.lookups if it.key == key)

    async def _passages(self, request: Request, known: list[Span]) -> list[Span]:
        if not (reading := self._step.reading):
            raise ToolFailed("the sources are all shown")
        library = self._reader.library
        room = self._reader.window(self._step.council.models).extra // (MOST_REQUESTS - 1)
        if request.kind == "search":
            return await in_a_thread(
                lambda: library.search(request.what, room, [*reading.opening, *known])
            )
        source = self._run.evidence.source(request.what)
        if not source or source.id not in library.sources:
            raise ToolFailed(f"there is no such source. {suggest(request.what, library.sources)}")
        if spans := await in_a_thread(lambda: library.read(source, request.at, room)):
            return spans
        raise ToolFailed(f"it has no such {source.unit}")

    async def _call(self, request: Request) -> str:
        keys, asked = self._run.adapters.keys, str(request)
        if request.what not in self.tools:
            raise ToolFailed(f"there is no such tool. {suggest(request.what, self.tools)}")
        if sum(it.kind == "tool" for it in self._step.lookups) > MOST_TOOL_CALLS:
            raise ToolFailed(f"this step has had its {MOST_TOOL_CALLS} calls of tools")
        if len(asked) > LONGEST_ARGUMENTS:
            raise ToolFailed(f"arguments may have at most {LONGEST_ARGUMENTS:,} characters")
        refuse_secrets(asked, "the request")
        if MASK in without_credentials(asked, keys):
            raise ToolFailed("the request holds a key, and was not sent")
        await self._run.writer.committed()
        server = self.tools[request.what][1]
        result = fix_surrogates(
            await server.call(request.what.partition(".")[2], request.arguments or {})
        )
        refuse_secrets(result, "the result")
        result = without_credentials(result, keys)
        cut = f"\n[cut at {LONGEST_RESULT:,} characters]" * (len(result) > LONGEST_RESULT)
        return result[:LONGEST_RESULT] + cut or "The tool returned nothing."
