"""Tools that exist to be bound. The node or the middleware supplies what they do."""

from typing import Any

from langchain_core.tools import StructuredTool

from ..tools.valid_names import CALL_TOOL
from . import prompts


def placeholder(name: str, description: str, schema: dict[str, Any]) -> StructuredTool:
    def refuse(**_: Any) -> None:
        raise RuntimeError(
            f"{name} runs only in ToolSearchNode or behind ToolIndexMiddleware. "
            "Use ToolSearchNode in place of ToolNode."
        )

    return StructuredTool(name=name, description=description, args_schema=schema, func=refuse)


DISPATCHER = placeholder(CALL_TOOL, prompts.CALL_DESCRIPTION, prompts.CALL_SCHEMA)
