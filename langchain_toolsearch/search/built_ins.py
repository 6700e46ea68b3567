"""Our own tools besides the search. A thread has them as it has `always` tools."""

from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from ..tools.binding import Binding
from .offer import placeholder


class BuiltInTool(StructuredTool):
    """The definition of a tool whose calls we answer. No policy is asked about it."""


def built_in(name: str, description: str, schema: dict[str, Any]) -> Binding:
    return Binding(name, placeholder(name, description, schema, BuiltInTool))


def is_built_in(tool: BaseTool | None, name: str | None = None) -> bool:
    """Say whether this is one of our own tools, or the one that has this original name."""
    return type(tool) is BuiltInTool and name in (None, tool.name)
