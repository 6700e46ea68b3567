"""Where a tool comes from, whatever it is called here."""

from collections.abc import Mapping
from typing import NamedTuple

from langchain_core.tools import BaseTool


class Origin(NamedTuple):
    """A tool's server (None for a local tool) and the name that it has there."""

    server: str | None
    name: str


def origin(tool: BaseTool) -> Origin:
    """Read a tool's origin from `tool.metadata["mcp"]`, which is LangChain's convention."""
    name = _named(tool, "tool")
    return Origin(_named(tool, "server") or None, tool.name if name is None else name)


def origin_metadata(server: str, name: str) -> dict[str, dict[str, dict[str, str]]]:
    """The metadata from which `origin` reads this server and name."""
    return {"mcp": {"server": {"name": server}, "tool": {"name": name}}}


def _named(tool: BaseTool, part: str) -> str | None:
    value: object = tool.metadata
    for key in ("mcp", part, "name"):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, str) else None
