"""Policies that read the annotations which MCP servers put on their tools."""

from typing import Any

from langchain_core.tools import BaseTool


def may_destroy(tool: BaseTool, runtime: Any = None) -> bool:
    """Return True unless the tool's annotations say that it only reads, or only adds.

    Pass it as `needs_approval`. It uses the specification's defaults, so a tool with no annotations
    may destroy. It trusts what a server says about its own tools.
    """
    hints = tool.metadata or {}
    return hints.get("readOnlyHint") is not True and hints.get("destructiveHint") is not False
