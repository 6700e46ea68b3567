"""Tools that exist to be bound. The node or the middleware supplies what they do."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool, StructuredTool

from ..tools.tokens import compact, definition
from ..tools.valid_names import CALL_TOOL
from . import prompts


class Offer(NamedTuple):
    """The tools that the model may call now."""

    search: BaseTool
    standing: Sequence[BaseTool]
    """Those that need no search."""
    loaded: Sequence[BaseTool]
    may_load: Callable[[str], bool]
    """Says whether a search could load the tool of this name: it exists and is allowed."""


def thawed(text: str) -> BaseTool:
    """A tool that only stands for this definition."""
    fields = json.loads(text)
    tool = placeholder(fields["name"], fields.get("description", ""), fields["parameters"])
    tool.extras = fields.get("extras")
    return tool


def frozen(tool: BaseTool) -> str:
    extras = {"extras": tool.extras} if tool.extras else {}
    return compact(definition(tool) | extras)


def placeholder(name: str, description: str, schema: dict[str, Any]) -> StructuredTool:
    def refuse(**_: Any) -> None:
        raise RuntimeError(
            f"{name} runs only in ToolSearchNode or behind ToolIndexMiddleware. "
            "Use ToolSearchNode in place of ToolNode."
        )

    return StructuredTool(name=name, description=description, args_schema=schema, func=refuse)


DISPATCHER = placeholder(CALL_TOOL, prompts.CALL_DESCRIPTION, prompts.CALL_SCHEMA)
