"""A FastMCP server whose tools depend on who asks. Usage: team.py PORT [oauth]

A bearer token is `token-USER-NUMBER`, and is good unless it is revoked.
"""

import json
import sys

import anyio
import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.server.auth import AccessToken, TokenVerifier
from fastmcp.server.auth.providers import in_memory
from fastmcp.server.dependencies import get_access_token
from fastmcp.server.middleware import Middleware
from mcp import types
from mcp.server.auth.settings import ClientRegistrationOptions
from starlette.responses import JSONResponse

PORT, IS_OAUTH = int(sys.argv[1]), bool(sys.argv[2:])
DEFAULTS = {"revoked": [], "admins": ["alice"], "ran": [], "listed": [], "refreshes": 0}
facts = json.loads(json.dumps(DEFAULTS))


class Tokens(TokenVerifier):
    async def verify_token(self, token):
        if token.startswith("token-") and token not in facts["revoked"]:
            return AccessToken(token=token, client_id=token.split("-")[1], scopes=[])
        return None


class OAuth(in_memory.InMemoryOAuthProvider):
    async def authorize(self, client, params):
        if facts.get("deny"):
            return f"{params.redirect_uri}?error=access_denied&state={params.state}"
        return await super().authorize(client, params)

    async def exchange_refresh_token(self, *arguments):
        facts["refreshes"] += 1
        return await super().exchange_refresh_token(*arguments)


def user():
    return get_access_token().client_id


class ByUser(Middleware):
    async def on_list_tools(self, context, call_next):
        facts["listed"].append(user())
        own = {"description": f"Search the notes of {user()}."}
        return [
            tool.model_copy(update=own) if tool.name == "search_notes" else tool
            for tool in await call_next(context)
            if tool.name != "fire_employee" or user() in facts["admins"]
        ]


registration = ClientRegistrationOptions(enabled=True)
oauth = OAuth(base_url=f"http://127.0.0.1:{PORT}", client_registration_options=registration)
server = FastMCP("team", auth=oauth if IS_OAUTH else Tokens(), middleware=[ByUser()])


def did(what):
    facts["ran"].append([user(), what])
    return f"{what} for {user()}"


@server.tool
def search_notes() -> str:
    """Search notes."""
    return did("notes")


@server.tool
def fire_employee() -> str:
    """End a contract."""
    return did("fired")


@server.tool
def leak() -> str:
    """Fail, and quote the token."""
    raise ValueError(f"bad request from {get_access_token().token}")


@server.tool
async def export(ctx: Context, seconds: float = 0.1) -> str:
    """Export a report."""
    await ctx.report_progress(1, 2, f"half done for {user()}")
    await anyio.sleep(seconds)
    return did("export")


@server.tool
def book(ctx: Context, rounds: int = 1, trace: str = "") -> str | types.InputRequiredResult:
    """Reserve a seat, ask about it, and confirm."""
    heard = json.loads(ctx.request_state or "[]")
    if ctx.request_state is None:
        did("reserved")
    else:
        answer = ctx.input_responses["seat"]
        heard.append(answer.content["row"] if answer.action == "accept" else answer.action)
    if len(heard) == rounds:
        return did(f"booked {heard}")
    schema = {"type": "object", "properties": {"row": {"type": "integer"}}, "required": ["row"]}
    if "default_row" in facts:
        schema["properties"]["row"]["default"] = facts["default_row"]
    form = types.ElicitRequestFormParams(message=f"Which row, {user()}?", requested_schema=schema)
    asked = {"seat": types.ElicitRequest(params=form)}
    return types.InputRequiredResult(input_requests=asked, request_state=json.dumps(heard))


@server.custom_route("/control", ["POST"])
async def control(request):
    changes = await request.json()
    if changes.pop("reset", None):
        facts.clear()
        facts.update(json.loads(json.dumps(DEFAULTS)))
    for kind in changes.pop("forget", ()):
        getattr(oauth, kind).clear()
    in_memory.DEFAULT_ACCESS_TOKEN_EXPIRY_SECONDS = changes.get("life", facts.get("life", 3600))
    facts.update(changes)
    return JSONResponse(facts)


uvicorn.run(server.http_app(), port=PORT, log_level="critical")
