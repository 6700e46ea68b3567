"""Reads and writes a tool's origin: its server and the name that it has there."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool

MAX_INSTRUCTIONS = 2_000


class Origin(NamedTuple):
    """A tool's server (None for a local tool) and the name that it has there."""

    server: str | None
    name: str

    @property
    def path(self) -> str:
        """`server/name`, or a local tool's name."""
        return f"{self.server}/{self.name}" if self.server else self.name


def origin(tool: BaseTool) -> Origin:
    """Read a tool's origin from `tool.metadata["mcp"]`, which is LangChain's convention."""
    name = _named(tool, "tool")
    return Origin(_named(tool, "server") or None, tool.name if name is None else name)


def title(tool: BaseTool) -> str:
    """Return the tool's display title, from any of the places where MCP clients put it."""
    places = [("mcp", "tool", "title"), ("mcp", "tool", "annotations", "title"), ("title",)]
    return " ".join(dict.fromkeys((_text_at(tool, *keys) or "")[:200] for keys in places)).strip()


def instructions(tool: BaseTool) -> str:
    """Return the start of the instructions that the tool's server gives for its tools."""
    return (_text_at(tool, "mcp", "server", "instructions") or "")[:MAX_INSTRUCTIONS].strip()


def output_schema(tool: BaseTool) -> dict[str, Any] | None:
    """Return the JSON Schema of the tool's structured content, if its server gave one."""
    schema = _at(tool, "mcp", "output_schema")
    return schema if isinstance(schema, dict) else None


def origin_metadata(
    server: str,
    name: str,
    title: str | None = None,
    instructions: str | None = None,
    output_schema: dict[str, Any] | None = None,
) -> dict[str, dict[str, Any]]:
    """Build the tool metadata that `origin`, `title`, `instructions` and `output_schema` read."""
    told = {"instructions": instructions[:MAX_INSTRUCTIONS]} if instructions else {}
    titled = {"title": title} if title else {}
    typed = {"output_schema": output_schema} if output_schema else {}
    return {"mcp": {"server": {"name": server, **told}, "tool": {"name": name, **titled}, **typed}}


def with_origin(tool: BaseTool, name: str, source: Origin, *, marked: bool) -> BaseTool:
    """Return a renamed copy of the tool. If `marked`, its description starts with `[server]`."""
    metadata = tool.metadata or {}
    mcp = dict(given) if isinstance(given := metadata.get("mcp"), Mapping) else {}
    for part, value in (("server", source.server), ("tool", source.name)):
        known = mcp.get(part)
        mcp[part] = {**(known if isinstance(known, Mapping) else {}), "name": value}
    description = f"[{source.server}] {unmarked(tool)}" if marked else unmarked(tool)
    return tool.model_copy(
        update={"name": name, "description": description, "metadata": metadata | {"mcp": mcp}}
    )


def unmarked(tool: BaseTool) -> str:
    """Return the tool's description without the `[server]` that `with_origin` adds."""
    server = origin(tool).server
    return tool.description.removeprefix(f"[{server}] ") if server else tool.description


def _named(tool: BaseTool, part: str) -> str | None:
    return _text_at(tool, "mcp", part, "name")


def _text_at(tool: BaseTool, *keys: str) -> str | None:
    value = _at(tool, *keys)
    return value if isinstance(value, str) else None


def _at(tool: BaseTool, *keys: str) -> object:
    value: object = tool.metadata
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value
