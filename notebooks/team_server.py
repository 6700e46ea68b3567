"""The FastMCP server of notebook 5. `python team_server.py PORT` runs it."""

import sys

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.server.auth import AccessToken, TokenVerifier
from fastmcp.server.dependencies import get_access_token
from fastmcp.server.middleware import Middleware
from starlette.responses import Response

USERS = {"demo-token-1": "manager", "demo-token-2": "intern", "demo-token-3": "intern"}


class Tokens(TokenVerifier):
    async def verify_token(self, token: str) -> AccessToken | None:
        user = USERS.get(token)
        return AccessToken(token=token, client_id=user, scopes=[]) if user else None


def user() -> str:
    return get_access_token().client_id


class ByRole(Middleware):
    async def on_list_tools(self, context, call_next):
        tools = await call_next(context)
        return [tool for tool in tools if user() == "manager" or "managers" not in tool.tags]


server = FastMCP("hr", auth=Tokens(), middleware=[ByRole()])


@server.tool
def holiday_balance() -> str:
    """Say how many days of holiday the user has left."""
    return f"The {user()} has {21 if user() == 'manager' else 4} days left."


@server.tool
async def export_payslips(ctx: Context) -> str:
    """Export the user's payslips."""
    for month in (1, 2, 3):
        await ctx.report_progress(month, 3, f"month {month} of the {user()}")
    return "Exported."


@server.tool(tags={"managers"})
def team_salaries() -> str:
    """List the salaries of the team."""
    return "The team earns 9,000 a month." if user() == "manager" else "Not allowed."


@server.custom_route("/revoke/{token}", ["POST"])
async def revoke(request) -> Response:
    USERS.pop(request.path_params["token"])
    return Response()


uvicorn.run(server.http_app(), port=int(sys.argv[1]), log_level="error")
