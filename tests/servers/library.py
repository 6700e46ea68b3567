"""A server with resources and prompts, on the official SDK. Usage: library.py PORT | stdio"""

import sys

from mcp import types
from pydantic import BaseModel

try:
    from mcp.server.mcpserver import Context, MCPServer

    IS_SDK_2 = True
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

    IS_SDK_2 = False

PLACE = {} if sys.argv[1] == "stdio" else {"port": int(sys.argv[1])}
server = MCPServer("library", log_level="CRITICAL", **({} if IS_SDK_2 else PLACE))


class Reason(BaseModel):
    reason: str


@server.resource("docs://refunds", title="Refund policy", mime_type="text/markdown")
def refunds() -> str:
    """When customers get their money back."""
    return "Within 30 days."


@server.resource("docs://seal", mime_type="application/octet-stream")
def seal() -> bytes:
    return b"\x00\xff"


@server.resource("orders://{number}")
def order(number: str) -> str:
    """One order."""
    return f"Order {number} has shipped."


if IS_SDK_2:

    @server.resource("vault://{box}")
    def vault(box: str, ctx: Context) -> str | types.InputRequiredResult:
        if ctx.request_state:
            return f"{box} opened for {ctx.input_responses['why'].content['reason']}"
        schema = Reason.model_json_schema()
        form = types.ElicitRequestFormParams(message="Why?", requested_schema=schema)
        asked = {"why": types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=asked, request_state="asked")

else:

    @server.resource("vault://{box}")
    async def vault(box: str, ctx: Context) -> str:
        return f"{box} opened for {(await ctx.elicit('Why?', Reason)).data.reason}"


@server.tool(structured_output=False)
def last_order():
    """Find the customer's latest purchase."""
    return types.ResourceLink(type="resource_link", uri="orders://7", name="order")


@server.tool()
async def publish(ctx: Context) -> str:
    """Put out a new page."""
    server.resource("docs://holidays", name="Holiday calendar")(lambda: "Closed on Sundays.")
    await (ctx.notify_resources_changed() if IS_SDK_2 else ctx.session.send_resource_list_changed())
    return "published"


@server.prompt()
def review(language: str) -> list[dict]:
    return [
        {"role": "user", "content": f"Review my {language}."},
        {"role": "assistant", "content": "Paste it."},
    ]


server.run("streamable-http" if PLACE else "stdio", **(PLACE if IS_SDK_2 else {}))
