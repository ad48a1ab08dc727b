"""`serve`, `token` and `mcp`."""

import asyncio
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from concilio.cli.terminal import Json, emit, grid, line, print_json, say
from concilio.errors import UsageError, needs_extra
from concilio.server.tokens import Right, TokenFile
from concilio.settings import Settings

TokensPath = Annotated[
    Path | None, Parameter(help="The tokens file. By default it lies beside concilio.toml.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Serving:
    model: Annotated[
        list[str] | None, Parameter(help="Replaces every model that a ceremony names.")
    ] = None
    judge: Annotated[list[str] | None, Parameter(help="Replaces the judge.")] = None
    ceremonies: Annotated[Path | None, Parameter(help="A folder of your own ceremonies.")] = None
    config: Annotated[Path | None, Parameter(help="A concilio.toml to use.")] = None

    def settings(self, **more: object) -> Settings:
        """Each flag stands for a variable, and wins over it."""
        flags = {
            "replace_models": self.model and ",".join(self.model),
            "replace_judges": self.judge and ",".join(self.judge),
            "ceremonies": self.ceremonies,
            "config": self.config,
            **more,
        }
        given = {f"CONCILIO_{k.upper()}": str(v) for k, v in flags.items() if v is not None}
        return Settings.load(env=os.environ | given)


def serve(
    *,
    host: Annotated[
        str | None, Parameter(help="By default 127.0.0.1. Any other needs tokens.")
    ] = None,
    port: Annotated[int | None, Parameter(help="By default 8484. 0 takes a free one.")] = None,
    tokens: TokensPath = None,
    serving: Serving = Serving(),
) -> int:
    """Serve the HTTP API and the web app. Interrupted runs are taken up again."""
    try:
        from concilio.server import process
    except ImportError as error:
        raise needs_extra("server", error) from None
    process.serve(serving.settings(listen_host=host, listen_port=port, tokens=tokens))
    return 0


def mcp(
    *,
    files: Annotated[
        Path | None, Parameter(help="A folder whose files the assistant may name as sources.")
    ] = None,
    serving: Serving = Serving(),
) -> int:
    """Serve a coding assistant over standard input and output."""
    try:
        from concilio.mcp import process
    except ImportError as error:
        raise needs_extra("mcp", error) from None
    if sys.stdin.isatty():
        say("This speaks MCP to an assistant that starts it; see docs/mcp.md. Ctrl-D ends it.")
    asyncio.run(process.serve(serving.settings(mcp_files=files)))
    return 0


token = App(name="token", help="Make, list and revoke the server's tokens.")


def _tokens(file: Path | None) -> TokenFile:
    return TokenFile(file or Settings.load().tokens)


@token.command
def create(
    name: Annotated[str, Parameter(help="Who holds it. Their runs and approvals carry this name.")],
    /,
    *,
    right: Annotated[list[Right], Parameter(help="What it allows. Give it once for each.")],
    role: Annotated[list[str] | None, Parameter(help="A role that a gate may demand.")] = None,
    file: TokensPath = None,
) -> int:
    """Make a token and print it. Only its hash is kept."""
    if not right:
        raise UsageError("a token needs a right", "Add --right read.")
    tokens = _tokens(file)
    print(tokens.create(name, list(dict.fromkeys(right)), list(dict.fromkeys(role or ()))))
    say(f"It is shown only this once. Its hash is in {tokens.path}")
    return 0


@token.command(name="list")
def list_tokens(*, file: TokensPath = None, json: Json = False) -> int:
    """List the tokens' names, rights and roles."""
    tokens = _tokens(file).read()
    if json:
        print_json([held.model_dump(exclude={"sha256"}) for held in tokens])
    elif not tokens:
        say("There is no token. Make one: concilio token create NAME --right read")
    else:
        table = grid("name", "rights", "roles")
        for held in tokens:
            rights, roles = ", ".join(held.rights), ", ".join(held.roles)
            table.add_row(line((held.name, "bold")), line(rights), line(roles))
        emit([table])
    return 0


@token.command
def revoke(name: str, /, *, file: TokensPath = None) -> int:
    """Revoke a token, and its browser sessions. A running server obeys at once."""
    _tokens(file).revoke(name)
    say(f"Revoked the token of {name}.")
    return 0
