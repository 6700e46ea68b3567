"""A chat service over MCP servers. The deployment page of the docs walks through it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated, Any
from uuid import UUID

import chromadb
import psycopg
from fastapi import Body, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse
from langchain.agents import create_agent

from langchain_toolsearch import (
    MCPServers,
    NameResolver,
    ToolIndex,
    ToolIndexMiddleware,
    ToolSearch,
    may_destroy,
)

from .auth import current_user
from .database import open_database
from .reloading import reload_on_change
from .settings import settings
from .threads import Events, Thread, running
from .tracing import tracing

logging.basicConfig(format="%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s")
logging.getLogger("langchain_toolsearch").setLevel(logging.INFO)
logger = logging.getLogger(__name__)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    async with AsyncExitStack() as stack:
        stack.enter_context(tracing())
        database = await stack.enter_async_context(
            open_database(settings.database_url.get_secret_value(), settings.max_runs)
        )
        index = ToolIndex(
            client=chromadb.HttpClient(settings.chroma_url),
            resolver=NameResolver(style="prefix", path=settings.name_memo),
        )
        servers = await stack.enter_async_context(
            MCPServers.from_file(settings.mcp_config, index=index, refresh_interval=60)
        )
        search = ToolSearch(index, prefetch=5, needs_approval=may_destroy)
        agent = create_agent(
            settings.chat_model,
            middleware=[ToolIndexMiddleware(search)],
            checkpointer=await database.checkpointer(),
        )
        watcher = asyncio.create_task(reload_on_change(servers, settings.mcp_config))
        yield {"agent": agent, "database": database, "servers": servers}
        watcher.cancel()
        await asyncio.wait([watcher, *running])


app = FastAPI(lifespan=lifespan, max_body_size=200_000)


async def own_thread(
    id: UUID, user: Annotated[str, Depends(current_user)], request: Request
) -> Thread:
    return Thread(request.state.agent, request.state.database, user, id)


OwnThread = Annotated[Thread, Depends(own_thread)]


# A run starts in a dependency, because a refusal needs its status code before the stream begins.
async def sent(thread: OwnThread, text: Annotated[str, Body(embed=True, min_length=1)]) -> Events:
    return await thread.send(text)


async def resumed(
    thread: OwnThread,
    interrupt_id: Annotated[str, Body()],
    answer: Annotated[dict[str, Any], Body()],
) -> Events:
    return await thread.resume(interrupt_id, answer)


@app.post("/threads/{id}/messages", response_class=EventSourceResponse)
async def send(events: Annotated[Events, Depends(sent)]) -> Events:
    async for event in events:
        yield event


@app.post("/threads/{id}/resume", response_class=EventSourceResponse)
async def resume(events: Annotated[Events, Depends(resumed)]) -> Events:
    async for event in events:
        yield event


@app.get("/threads/{id}")
async def read(thread: OwnThread) -> dict[str, Any]:
    return await thread.read()


@app.get("/ready")
async def ready(request: Request) -> JSONResponse:
    status = request.state.servers.status()
    usable = {name for name, each in status.items() if each.state == "ready" or each.per_user}
    has_database = await request.state.database.is_up()
    is_ready = has_database and usable.issuperset(settings.required_servers)
    servers = {
        name: {"state": each.state, "tools": each.tool_count} for name, each in status.items()
    }
    return JSONResponse({"database": has_database, "servers": servers}, 200 if is_ready else 503)


@app.exception_handler(psycopg.OperationalError)
async def unavailable(request: Request, error: Exception) -> JSONResponse:
    logger.warning("Postgres is down, or this worker has MAX_RUNS runs: %s", error)
    return JSONResponse({"detail": "The service is unavailable. Try again later."}, 503)


@app.exception_handler(RequestValidationError)
async def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
    """Leave out the input, which FastAPI would echo even if it is not valid Unicode."""
    problems = [{"loc": each["loc"], "msg": each["msg"]} for each in error.errors()]
    return JSONResponse({"detail": problems}, 422)
