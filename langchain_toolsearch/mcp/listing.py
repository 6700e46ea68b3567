"""Reading a server's tool list. A malformed tool is left out, and the others are kept."""

import asyncio
import json
import logging
import math
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from ..digests import digest
from ..index.documents import MAX_DESCRIPTION
from ..text import printable
from ..tools.arguments import with_valid_keys
from ..tools.schemas import MAX_CHARACTERS, portable
from . import sdk
from .config import Connection
from .config.restrictions import allows_reader, reader_name
from .faults import Fault, Refusal, SessionExpired
from .resources.survey import ResourceSurvey
from .transport import resource_reader
from .transport.paging import MAX_ENTRIES, Page, pages_of
from .transport.session import Session

logger = logging.getLogger(__name__)

MAX_NAME = 1_000
_LONGEST_TTL = 2**53

_sound_schemas: set[str] = set()


class ListedTool(BaseModel):
    """One tool's definition, as the server sent it."""

    name: str
    title: str | None = None
    description: str | None = None
    input_schema: dict[str, Any] = Field(alias="inputSchema")
    output_schema: dict[str, Any] | None = Field(None, alias="outputSchema")
    annotations: dict[str, Any] | None = None
    execution: dict[str, Any] | None = None
    meta: dict[str, Any] | None = Field(None, alias="_meta")


class Listing(NamedTuple):
    """The outcome of listing a server's tools."""

    tools: dict[str, ListedTool]
    """The usable tools, by their names at the server."""
    left_out: dict[str, str]
    """For each tool that cannot be used, the reason."""
    lifetime: float = math.inf
    """The seconds for which the server says that the list may be used."""

    def warn(self, server: str, before: dict[str, str]) -> None:
        """Log a warning for each tool that is newly left out."""
        for name, reason in self.left_out.items() - before.items():
            logger.warning("Tool %r of MCP server %r is left out: %s.", name, server, reason)


async def list_tools(
    session: Session,
    connection: Connection,
    resources: ResourceSurvey,
    timeout: float,
    *,
    has_worked: bool,
) -> Listing:
    """List a server's tools, and the reader that we add if it has resources.

    `has_worked` is true if this session has listed some before.
    """
    try:
        async with asyncio.timeout(timeout):
            pages = [page async for page in pages_of(session.list_page, "tools", "tool")]
    except TimeoutError:
        raise Fault(f"listing its tools timed out after {timeout:g} s") from None
    except (Refusal, ValidationError, Fault) as error:
        status = error.status if isinstance(error, Fault) else None
        if has_worked and session.has_listed_tools and status in (400, 404):
            # The same request worked before, so the server no longer knows the session.
            session.retire(expired := SessionExpired(status=status))
            raise expired from None
        # We ask every server, since some have tools without declaring that capability.
        is_passing = isinstance(error, Fault) and status not in (400, 404)
        if is_passing or session.ready.result().has_tools:
            raise
        pages = []
    listing = await asyncio.to_thread(_checked, pages, connection, session)
    own_tools = listing.tools.keys() | listing.left_out.keys()
    if session.has_resources and allows_reader(session.name, connection, own_tools):
        listing.tools.update(await _reader(session, resources, timeout))
    return listing


async def _reader(
    session: Session, resources: ResourceSurvey, timeout: float
) -> dict[str, ListedTool]:
    """Return the reader by its name, or nothing if the server holds no resources."""
    description = await resources.description(session, timeout)
    if session.has_expired:
        raise SessionExpired
    if description is None:
        return {}
    reader = ListedTool.model_validate(
        {
            "name": reader_name(session.name),
            "description": description,
            "inputSchema": resource_reader.SCHEMA,
            "annotations": {"readOnlyHint": True, "destructiveHint": False},
        }
    )
    return {reader.name: reader}


def _checked(pages: list[Page], connection: Connection, session: Session) -> Listing:
    ttls = [min(page.ttl, _LONGEST_TTL) for page in pages if type(page.ttl) in (int, float)]
    listing = Listing({}, {}, max(min(ttls, default=math.inf), 0) / 1000)
    included, excluded = connection.get("include_tools"), connection.get("exclude_tools") or ()
    for entry in (entry for page in pages for entry in page.entries):
        name = entry.get("name") if isinstance(entry, dict) else None
        if name in excluded or (included is not None and name not in included):
            continue
        try:
            tool = _usable(entry, session)
            if _is_for_models(tool) and listing.tools.setdefault(tool.name, tool) != tool:
                raise ValueError("it is listed twice, and only the first is used")
        except ValidationError as error:
            listing.left_out[str(name)[:100]] = f"its {error.errors()[0]['loc'][0]} is malformed"
        except ValueError as error:
            listing.left_out[str(name)[:100]] = str(error)
    return listing


def _usable(entry: object, session: Session) -> ListedTool:
    secrets = session.secrets
    if not isinstance(entry, dict):
        raise ValueError("it is not an object")
    schemas = {"inputSchema": entry.get("inputSchema") or {}, "outputSchema": _output_schema(entry)}
    tool = ListedTool.model_validate(entry | schemas)
    if (tool.execution or {}).get("taskSupport") == "required":
        raise ValueError("it runs only as an MCP task, which this client does not support")
    if tool.name == reader_name(session.name):
        raise ValueError("its name is reserved for the tool that reads resources")
    if len(tool.name) > MAX_NAME:
        raise ValueError(f"its name is over {MAX_NAME:,} characters")
    if len(tool.description or "") > MAX_DESCRIPTION - 1_000:
        raise ValueError(f"its description is over {MAX_DESCRIPTION - 1_000:,} characters")
    tool.title, tool.description, tool.annotations, tool.meta = secrets.hide_in(
        [tool.title, tool.description, tool.annotations, tool.meta]
    )
    tool.input_schema = secrets.hide_in_schema(tool.input_schema)
    tool.output_schema = secrets.hide_in(tool.output_schema)
    _check_schema(tool.input_schema)
    if session.mirrors_arguments and (problem := sdk.header_problem(tool.input_schema)):
        raise ValueError(printable(problem[:300]))
    return tool


def _output_schema(entry: dict[str, Any]) -> dict[str, Any] | None:
    """Return a tool's output schema. A bad one is dropped, since the tool works without it."""
    schema = entry.get("outputSchema")
    with suppress(RecursionError):
        if isinstance(schema, dict) and len(json.dumps(schema)) <= MAX_CHARACTERS:
            return schema
    return None


def _check_schema(schema: dict[str, Any]) -> None:
    """Raise `ValueError` if a schema is past our limits.

    Schemas that passed are remembered, because every user's listing repeats them.
    """
    try:
        key = digest(json.dumps(schema), 32)
    except RecursionError:
        raise ValueError("its schema is nested too deeply") from None
    if key not in _sound_schemas:
        # The index converts it twice too, and the first pass may add levels and characters.
        portable(with_valid_keys(portable(schema))[0])
        if len(_sound_schemas) > MAX_ENTRIES:
            _sound_schemas.clear()
        _sound_schemas.add(key)


def _is_for_models(tool: ListedTool) -> bool:
    """False for a tool that an MCP app keeps for its own user interface."""
    interface = (tool.meta or {}).get("ui")
    visibility = interface.get("visibility") if isinstance(interface, dict) else None
    return not isinstance(visibility, list) or "model" in visibility
