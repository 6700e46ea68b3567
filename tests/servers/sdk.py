"""An MCP server on the official SDK, whose tools act on the server itself.

Usage: sdk.py TRANSPORT PORT JOURNAL PATH
"""

import os
import sys
from pathlib import Path

import anyio

try:
    from mcp.server.mcpserver import Context, MCPServer

    IS_SDK_2 = True
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

    IS_SDK_2 = False

TRANSPORT, PORT, JOURNAL, PATH = sys.argv[1:]


class Server(MCPServer):
    listings = 0
    listing_delay = 0
    count = 0

    async def list_tools(self):
        self.listings += 1
        await anyio.sleep(self.listing_delay)
        return await super().list_tools()


PLACE = {} if TRANSPORT == "stdio" else {"port": int(PORT), f"{TRANSPORT}_path": PATH}
server = Server("sdk", log_level="CRITICAL", **({} if IS_SDK_2 else PLACE))


@server.tool()
def count() -> str:
    """Add one to a counter."""
    server.count += 1
    return str(server.count)


@server.tool()
def listings() -> str:
    """Say how often the tools were listed."""
    return str(server.listings)


@server.tool()
async def unlock(ctx: Context, delay: float = 0, notices: int = 1) -> str:
    """Enable more features."""
    server.listing_delay = delay
    server.add_tool(lambda: "a rainbow", name="paint_rainbow", description="Paint a rainbow.")
    for _ in range(notices):
        await (ctx.notify_tools_changed() if IS_SDK_2 else ctx.session.send_tool_list_changed())
    return "unlocked"


@server.tool()
async def stall(seconds: float = 600) -> str:
    """Take a long time."""
    with Path(JOURNAL).open("a") as journal:
        print(os.getpid(), file=journal)
    await anyio.sleep(seconds)
    return "done"


@server.tool()
def whoami(ctx: Context) -> str:
    """Name the caller."""
    return ", ".join(ctx.request_context.request.headers.getlist("authorization"))


@server.tool()
async def chatter(ctx: Context) -> str:
    """Send a log message and progress."""
    await ctx.info("working")
    await ctx.report_progress(1, 2)
    return "done"


server.run(TRANSPORT.replace("_", "-"), **(PLACE if IS_SDK_2 else {}))
