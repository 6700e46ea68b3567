"""A server alone, or mounted in Starlette. Usage: mounted.py PORT sdk|fastmcp alone|mounted

Starlette redirects `/mcp` to `/mcp/` for an application that is mounted there.
"""

import sys

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

PORT, LIBRARY, PLACE = sys.argv[1:4]
PATH = "/" if PLACE == "mounted" else "/mcp"


def echo(message: str) -> str:
    """Repeat a message."""
    return f"Echo: {message}"


def on_fastmcp():
    from fastmcp import FastMCP

    application = FastMCP("echo", tools=[echo]).http_app(path=PATH)
    return application, application.lifespan


def on_the_sdk():
    try:
        from mcp.server.mcpserver import MCPServer
    except ImportError:
        from mcp.server.fastmcp import FastMCP

        server, options = FastMCP("echo", log_level="CRITICAL", streamable_http_path=PATH), {}
    else:
        server, options = MCPServer("echo", log_level="CRITICAL"), {"streamable_http_path": PATH}
    server.add_tool(echo)
    return server.streamable_http_app(**options), lambda _: server.session_manager.run()


application, lifespan = on_fastmcp() if LIBRARY == "fastmcp" else on_the_sdk()
if PLACE == "mounted":
    application = Starlette(routes=[Mount("/mcp", application)], lifespan=lifespan)
uvicorn.run(application, port=int(PORT), log_level="critical")
