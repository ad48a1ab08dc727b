"""An MCP server with a tool that reads and one that acts. It notes every call in a file."""

import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("tickets", log_level="ERROR")


def note(call):
    with Path(sys.argv[1]).open("a") as calls:
        print(call, file=calls)


@server.tool()
async def search(words: str) -> str:
    """Finds tickets."""
    note(words)
    await anyio.sleep(600 if words == "slow" else 0)
    return {"long": "x " * 50_000, "token": "Use ghp_" + "a1B2" * 9}.get(
        words, "T-7: the pump leaks."
    )


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def close(ticket: str) -> str:
    """Closes a ticket."""
    note(f"closed {ticket}")
    return "Closed."


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[2])) if sys.argv[2:] else server.run()
