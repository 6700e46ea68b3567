"""Reading a server's tools, so that one bad tool never costs the others."""

import asyncio
import logging
from typing import Any, NamedTuple

from mcp import McpError, types
from pydantic import ValidationError

from ..index.documents import MAX_DESCRIPTION
from ..tools.arguments import with_valid_keys
from ..tools.schemas import portable
from .redaction import Secrets
from .session import ServerError, Session

logger = logging.getLogger(__name__)

MAX_TOOLS = 20_000
MAX_PAGES = 2_000
MAX_NAME = 1_000


class _Page(types.PaginatedResult):
    # The SDK's own result type rejects a whole page for one malformed tool.
    tools: list[Any]


class Listing(NamedTuple):
    tools: dict[str, types.Tool]
    """By the server's name for each."""
    left_out: dict[str, str]
    """The reason, by name."""

    def warn(self, server: str, before: dict[str, str]) -> None:
        """Log each tool that is left out, unless it was before."""
        for name, reason in self.left_out.items() - before.items():
            logger.warning("Tool %r of MCP server %r is left out: %s.", name, server, reason)


async def list_tools(session: Session, secrets: Secrets, timeout: float) -> Listing:
    try:
        async with asyncio.timeout(timeout):
            entries = await _read_pages(session)
    except TimeoutError:
        raise ServerError(f"listing its tools timed out after {timeout:g} s") from None
    return await asyncio.to_thread(_checked, entries, secrets)


async def _read_pages(session: Session) -> list[Any]:
    entries: list[Any] = []
    followed: set[str] = set()
    cursor: str | None = None
    for _ in range(MAX_PAGES):
        parameters = None if cursor is None else types.PaginatedRequestParams(cursor=cursor)
        # Cursors are opaque, so "" may lead to a page. Other servers mean "no more" by it, and
        # answer it with an error, with nothing, or with the first page again.
        try:
            page = await session.request(types.ListToolsRequest(params=parameters), _Page, None)
        except McpError:
            if cursor == "":
                return entries
            raise
        empty_end = not page.tools and not page.nextCursor
        if cursor == "" and (empty_end or (page.tools and page.tools[0] in entries)):
            return entries
        entries += page.tools
        if len(entries) > MAX_TOOLS:
            raise ServerError(f"it lists more than the limit of {MAX_TOOLS:,} tools")
        if (cursor := page.nextCursor) is None:
            return entries
        if cursor and cursor in followed:
            raise ServerError("its tool list never ends: a page cursor repeats")
        followed.add(cursor)
    raise ServerError(f"its tool list has more than the limit of {MAX_PAGES:,} pages")


def _checked(entries: list[Any], secrets: Secrets) -> Listing:
    listing = Listing({}, {})
    for entry in entries:
        name = entry.get("name") if isinstance(entry, dict) else None
        try:
            tool = _usable(entry, secrets)
            if listing.tools.setdefault(tool.name, tool) != tool:
                raise ValueError("it is listed twice, and only the first is used")
        except ValidationError as error:
            listing.left_out[str(name)[:100]] = f"its {error.errors()[0]['loc'][0]} is malformed"
        except ValueError as error:
            listing.left_out[str(name)[:100]] = str(error)
    return listing


def _usable(entry: object, secrets: Secrets) -> types.Tool:
    if not isinstance(entry, dict):
        raise ValueError("it is not an object")
    tool = types.Tool.model_validate({**entry, "inputSchema": entry.get("inputSchema") or {}})
    if tool.execution and tool.execution.taskSupport == "required":
        raise ValueError("it runs only as an MCP task, which this client does not support")
    if len(tool.name) > MAX_NAME:
        raise ValueError(f"its name is over {MAX_NAME:,} characters")
    if len(tool.description or "") > MAX_DESCRIPTION - 1_000:
        raise ValueError(f"its description is over {MAX_DESCRIPTION - 1_000:,} characters")
    tool.description = secrets.hide_in(tool.description)
    tool.inputSchema = secrets.hide_in(tool.inputSchema)
    # Twice, because the index will: the first pass may add levels and characters.
    portable(with_valid_keys(portable(tool.inputSchema))[0])
    return tool
