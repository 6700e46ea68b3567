"""Tool definitions from a JSON or JSON Lines file, as tools that can be searched but not run."""

import os
from collections.abc import Iterator
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from ..errors import ConfigError
from ..tools.origins import origin_metadata
from ..tools.resolver import NameResolver
from .reading import parse_json, read_text

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")


def read_definitions(path: str | os.PathLike[str]) -> list[BaseTool]:
    return tools_from(parse_json(read_text(path), path), path)


def tools_from(values: list[Any], path: object) -> list[BaseTool]:
    """Read MCP's, OpenAI's or Anthropic's form. An entry may also name its `server`."""
    entries = [
        _checked(entry, f"{path}, tool {number}")
        for number, entry in enumerate(_entries(values), 1)
    ]
    if not entries:
        raise ConfigError(f"{path} holds no tools and no MCP servers.")
    by_server: dict[str | None, dict[str, dict[str, Any]]] = {}
    for entry in entries:
        if by_server.setdefault(entry["server"], {}).setdefault(entry["name"], entry) != entry:
            raise ConfigError(
                f"{path} has two different tools named {entry['name']!r}. Rename one, or give "
                'each a "server".'
            )
    local, resolver = by_server.get(None, {}), NameResolver()
    tools: list[BaseTool] = []
    for server, listed in by_server.items():
        names = (
            resolver.resolve_all(server, listed, lambda name, _: name in local) if server else {}
        )
        tools += [
            StructuredTool(
                name=names.get(name, name),
                description=entry["description"],
                args_schema=entry["schema"],
                metadata=_metadata(server, name, entry["title"]),
                func=_cannot_run,
                handle_tool_error=True,
            )
            for name, entry in listed.items()
        ]
    return tools


def _entries(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, dict) and "name" not in value:
            # This may be a saved `tools/list` answer, with or without its JSON-RPC envelope.
            inner = value.get("result", value)
            value = inner.get("tools", value) if isinstance(inner, dict) else value
        yield from value if isinstance(value, list) else [value]


def _checked(entry: object, place: str) -> dict[str, Any]:
    if isinstance(entry, dict) and isinstance(entry.get("function"), dict):
        entry = entry | entry["function"]
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise ConfigError(
            f'{place} has no "name". The file must hold tool definitions, or MCP servers under '
            '"mcpServers".'
        )
    fields = {
        "name": entry["name"],
        "server": entry.get("server") or None,
        "title": entry.get("title") or None,
        "description": entry.get("description") or "",
        "schema": next((entry[key] for key in _SCHEMA_KEYS if entry.get(key)), {}),
    }
    for key, kind in (
        ("server", str | None),
        ("title", str | None),
        ("description", str),
        ("schema", dict),
    ):
        if not isinstance(fields[key], kind):
            expected = "a JSON object" if kind is dict else "text"
            raise ConfigError(f"{place} ({entry['name']}): its {key} must be {expected}.")
    return fields


def _metadata(server: str | None, name: str, title: str | None) -> dict[str, Any] | None:
    if server:
        return origin_metadata(server, name, title)
    return {"title": title} if title else None


def _cannot_run(**_: Any) -> None:
    raise ToolException("This tool is only a definition from a file, so it cannot run.")
