"""Estimates how many tokens a tool's definition takes in a request."""

import json
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool


def definition(tool: BaseTool) -> dict[str, Any]:
    """Return the name, description and parameters that a model is sent."""
    function: dict[str, Any] = convert_to_openai_tool(tool)["function"]
    return function


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def estimate_tokens(tool: BaseTool) -> int:
    """Count one token for every four ASCII characters, and one for each other character."""
    text = compact(definition(tool))
    plain = len(text.encode("ascii", errors="ignore"))
    return -(-plain // 4) + len(text) - plain
