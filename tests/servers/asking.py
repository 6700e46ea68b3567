"""A server on `mcp` 1, which asks questions in the old way. Usage: asking.py PORT | stdio"""

import sys

import anyio
from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

IS_STDIO = sys.argv[1] == "stdio"
server = FastMCP("asking", log_level="CRITICAL", port=0 if IS_STDIO else int(sys.argv[1]))


class Name(BaseModel):
    name: str


@server.tool()
async def ask(ctx: Context, about: str, after: float = 0, then: float = 0) -> str:
    """Ask for a name."""
    await anyio.sleep(after)
    answer = await ctx.elicit(about, Name)
    await anyio.sleep(then)
    return answer.data.name if answer.action == "accept" else answer.action


@server.tool()
def can_ask(ctx: Context) -> bool:
    """Say whether the client takes questions."""
    return ctx.session.client_params.capabilities.elicitation is not None


server.run("stdio" if IS_STDIO else "streamable-http")
