"""A stdio MCP server on the official SDK, whose tools have annotations. Usage: records.py FOLDER

Each deletion is noted in the folder's `journal`, with the process that started this server. A
deletion does not end while the folder has a file `hold`. With a file `broken`, the start fails.
"""

import json
import os
import sys
from pathlib import Path

import anyio
from mcp.types import ToolAnnotations

try:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer
    from mcp.server.fastmcp.exceptions import ToolError

FOLDER = Path(sys.argv[1])
server = MCPServer("records", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def read(name: str) -> str:
    """Read a customer record."""
    raise ToolError(f"The disk at /srv/private has no {name}.")


@server.tool(annotations=ToolAnnotations(destructiveHint=True))
async def delete(name: str) -> str:
    """Delete a customer record."""
    with (FOLDER / "journal").open("a") as journal:
        print(json.dumps([name, os.getppid()]), file=journal)
    while (FOLDER / "hold").exists():
        await anyio.sleep(0.02)
    return f"Deleted {name}."


if (FOLDER / "broken").exists():
    sys.exit("The disk at /srv/private is full.")
server.run()
