"""Tool definitions in JSON or JSON Lines, as tools that can be searched but not run."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from ..errors import ConfigError
from ..index.documents import HINTS_KEY
from ..tools.binding import Binding
from ..tools.origins import Origin, origin, origin_metadata, output_schema
from ..tools.resolver import NameResolver
from .reading import parse_json, read_text

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")
# The keys of a tool's metadata that are not annotations. A file may not set them as annotations.
_OWN_METADATA = ("mcp", "_meta", HINTS_KEY)


class _DefinedTool(StructuredTool):
    server_schema: dict[str, Any]
    """The schema as its author wrote it. A live MCP tool has this field too."""


class _Entry(NamedTuple):
    origin: Origin
    given_name: str | None
    """The name that a server's tool had in the catalog which was saved."""
    description: str
    schema: dict[str, Any]
    sent_schema: dict[str, Any]
    metadata: dict[str, Any]


def read_definitions(path: str | os.PathLike[str]) -> list[BaseTool]:
    return tools_from(parse_json(read_text(path), path), path)


def tools_from(values: list[Any], path: object) -> list[BaseTool]:
    """Read MCP's, OpenAI's or Anthropic's form, or ours. An entry may also name its `server`."""
    entries: dict[Origin, _Entry] = {}
    for number, value in enumerate(_entries(values), 1):
        entry = _checked(value, f"{path}, tool {number}")
        if entries.setdefault(entry.origin, entry) != entry:
            raise ConfigError(
                f"{path} has two different tools named {entry.origin.name!r}. Rename one, or give "
                'each a "server".'
            )
    if not entries:
        raise ConfigError(f"{path} holds no tools and no MCP servers.")
    names = _names(list(entries.values()), path)
    return [
        _DefinedTool(
            name=names[source],
            description=entry.description,
            args_schema=entry.sent_schema or entry.schema,
            server_schema=entry.schema,
            metadata=entry.metadata or None,
            func=_cannot_run,
            handle_tool_error=True,
        )
        for source, entry in entries.items()
    ]


def names_of(binding: Binding) -> dict[str, Any]:
    server, name = origin(binding.source)
    return {"server": server, "original_name": name, "name": binding.name}


def definition_of(binding: Binding) -> dict[str, Any]:
    """Return the JSON object from which `tools_from` builds the same tool again."""
    tool, metadata = binding.source, binding.source.metadata or {}
    mcp = metadata.get("mcp", {})
    is_rewritten = binding.has_stand_ins and tool.args_schema != binding.own_schema
    return names_of(binding) | {
        "title": mcp.get("tool", {}).get("title"),
        "description": tool.description,
        "inputSchema": binding.own_schema,
        **({"sentSchema": tool.args_schema} if is_rewritten else {}),
        **({"outputSchema": output} if (output := output_schema(tool)) else {}),
        "annotations": _annotations(metadata),
        **({"_meta": metadata["_meta"]} if "_meta" in metadata else {}),
        "instructions": mcp.get("server", {}).get("instructions"),
    }


def failed_servers(values: list[Any]) -> list[str]:
    """Return the servers that a saved catalog lacks, because they had failed."""
    saved = (each.get("errors") for each in values if isinstance(each, dict) and "tools" in each)
    return [server for errors in saved if isinstance(errors, dict) for server in errors]


def _names(entries: list[_Entry], path: object) -> dict[Origin, str]:
    """Name each tool. Local and saved tools keep their names, and the rest are named as if live."""
    owners: dict[str, Origin] = {}
    unnamed: dict[str, list[str]] = {}
    for entry in entries:
        server, original = entry.origin
        if server and not entry.given_name:
            unnamed.setdefault(server, []).append(original)
            continue
        name = entry.given_name or original
        if (owner := owners.setdefault(name, entry.origin)) != entry.origin:
            raise ConfigError(
                f"{path} gives the name {name!r} to both {owner.path} and {entry.origin.path}. "
                'Change one "name", or save all servers with one `tools --json`.'
            )
    names, resolver = {source: name for name, source in owners.items()}, NameResolver()
    for server, originals in unnamed.items():
        resolved = resolver.resolve_all(server, originals, lambda name, _: name in owners)
        names |= {Origin(server, original): name for original, name in resolved.items()}
    return names


def _entries(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, dict) and "name" not in value:
            # This may be a saved `tools/list` answer, with or without its JSON-RPC envelope.
            inner = value.get("result", value)
            value = inner.get("tools", value) if isinstance(inner, dict) else value
        yield from value if isinstance(value, list) else [value]


def _checked(entry: Any, place: str) -> _Entry:
    if isinstance(entry, dict) and isinstance(entry.get("function"), dict):
        entry = entry | entry["function"]
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise ConfigError(
            f'{place} has no "name". The file must hold tool definitions, or MCP servers under '
            '"mcpServers".'
        )
    if "original_name" in entry and entry.keys().isdisjoint(["description", *_SCHEMA_KEYS]):
        raise ConfigError(
            f"{place} ({entry['name']}) has only names, and no description or schema. Save the "
            "catalog again with `langchain-toolsearch tools FILE --json`."
        )
    entry = entry | {"schema": next((entry[key] for key in _SCHEMA_KEYS if entry.get(key)), {})}

    def field(key: str, kind: type) -> Any:
        if not isinstance(value := entry.get(key) or kind(), kind):
            expected = "a JSON object" if kind is dict else "text"
            raise ConfigError(f"{place} ({entry['name']}): its {key} must be {expected}.")
        return value

    server, original = field("server", str), field("original_name", str)
    name, title = original or entry["name"], field("title", str)
    metadata = _annotations(field("annotations", dict))
    if meta := field("_meta", dict):
        metadata["_meta"] = meta
    if server:
        output = entry.get("outputSchema")
        metadata |= origin_metadata(server, name, title, field("instructions", str), output)
    elif title:
        metadata["mcp"] = {"tool": {"title": title}}
    return _Entry(
        Origin(server or None, name),
        entry["name"] if server and original else None,
        field("description", str),
        field("schema", dict),
        field("sentSchema", dict),
        metadata,
    )


def _annotations(metadata: dict[str, Any]) -> dict[str, Any]:
    return {
        k: value for k, value in metadata.items() if k not in _OWN_METADATA and value is not None
    }


def _cannot_run(**_: Any) -> None:
    raise ToolException("This tool is only a definition from a file, so it cannot run.")
