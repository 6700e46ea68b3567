"""A server on FastMCP 4. Usage: fast.py stdio | fast.py PORT [only-2026]"""

import json
import sys

import uvicorn
from fastmcp import FastMCP

server = FastMCP("fast")


@server.tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def without_handshake(application):
    async def guarded(scope, receive, send):
        is_current = (b"mcp-protocol-version", b"2026-07-28") in scope.get("headers", ())
        if scope["type"] != "http" or is_current:
            return await application(scope, receive, send)
        data = {"supported": ["2026-07-28"], "requested": "2025-11-25"}
        error = {"code": -32022, "message": "Unsupported protocol version", "data": data}
        headers = [(b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 400, "headers": headers})
        body = json.dumps({"jsonrpc": "2.0", "id": None, "error": error}).encode()
        return await send({"type": "http.response.body", "body": body})

    return guarded


if sys.argv[1] == "stdio":
    server.run(show_banner=False)
else:
    application = without_handshake(server.http_app()) if sys.argv[2:] else server.http_app()
    uvicorn.run(application, port=int(sys.argv[1]), log_level="critical")
