"""Policies that read the annotations which MCP servers put on their tools."""

from collections.abc import Mapping
from typing import Any

from langchain_core.tools import BaseTool

_PYTHON_KEYS = {"readOnlyHint": "read_only_hint", "destructiveHint": "destructive_hint"}


def may_destroy(tool: BaseTool, runtime: Any = None) -> bool:
    """Return True unless the tool's annotations say that it only reads, or only adds.

    Pass it as `needs_approval`. It uses the specification's defaults, so a tool with no annotations
    may destroy, and that includes a local tool. It trusts what a server says about its own tools.
    """
    return not (says(tool, "readOnlyHint", True) or says(tool, "destructiveHint", False))


def says(tool: BaseTool, key: str, value: bool) -> bool:
    """Return True if the tool has this annotation, and has this value for it in every place."""
    # `MCPServers` and the adapters put annotations at the top, and `langchain.mcp` nests them.
    top = nested = tool.metadata or {}
    for part in ("mcp", "tool", "annotations"):
        nested = dict(inner) if isinstance(inner := nested.get(part), Mapping) else {}
    found = [top.get(key), nested.get(key), nested.get(_PYTHON_KEYS[key])]
    given = [each for each in found if each is not None]
    return bool(given) and all(each is value for each in given)
