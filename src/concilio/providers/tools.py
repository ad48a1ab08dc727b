"""An MCP server's tools, for seats to look things up with. Each call has its own connection."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import EmbeddedResource, TextContent, TextResourceContents

from concilio.ports import ToolFailed
from concilio.prompts.evidence import Tool
from concilio.proxies import proxy_for
from concilio.text.strings import excerpt

LONGEST_DESCRIPTION = 1000


@dataclass(frozen=True)
class McpTools:
    name: str
    allowed: Collection[str]
    """The operator's list. What the server says of its tools, such as read-only, grants nothing."""
    timeout: float
    command: Sequence[str] | None
    variables: Mapping[str, str]
    """For the program, besides PATH, HOME and the like."""
    url: str | None
    key: str | None

    async def tools(self) -> list[Tool]:
        async def listed(client: Client) -> dict[str, Any]:
            found, cursor = dict[str, Any](), None
            while True:
                page = await client.list_tools(cursor=cursor)
                found |= {tool.name: tool for tool in page.tools}
                if not (cursor := page.next_cursor):
                    return found

        served = await self._with_client(listed)
        if missing := [name for name in self.allowed if name not in served]:
            raise ToolFailed(
                f"it has no tool `{missing[0]}`, only {excerpt(', '.join(served), 300)}"
            )
        return [
            Tool(
                f"{self.name}.{it.name}",
                excerpt(it.description or "", LONGEST_DESCRIPTION),
                it.input_schema,
            )
            for it in map(served.__getitem__, self.allowed)
        ]

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        result = await self._with_client(lambda client: client.call_tool(tool, arguments))
        text = "\n".join(map(_text_of, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolFailed(excerpt(text, 500))
        return text

    async def _with_client[T](self, work: Callable[[Client], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(self.timeout), AsyncExitStack() as stack:
                return await work(await stack.enter_async_context(Client(await self._way(stack))))
        except TimeoutError:
            raise ToolFailed(f"it gave no answer within {self.timeout:g} s") from None
        except Exception as error:  # The SDK raises its transports' errors, often in groups.
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            raise ToolFailed(f"{type(cause).__name__}: {excerpt(str(cause), 300)}") from None

    async def _way(self, stack: AsyncExitStack) -> Any:
        if self.command:
            program, *rest = self.command
            server = StdioServerParameters(command=program, args=rest, env=dict(self.variables))
            return stdio_client(server, stack.enter_context(open(os.devnull, "w")))
        url = self.url or ""
        http = httpx2.AsyncClient(
            headers={"authorization": f"Bearer {self.key}"} if self.key else {},
            transport=httpx2.AsyncHTTPTransport(proxy=proxy_for(url, secret=True)),
            timeout=None,
            trust_env=False,
        )
        return streamable_http_client(url, http_client=await stack.enter_async_context(http))


def _text_of(part: object) -> str:
    match part:
        case TextContent(text=text) | EmbeddedResource(resource=TextResourceContents(text=text)):
            return text
    return "[a part that is not text]"
