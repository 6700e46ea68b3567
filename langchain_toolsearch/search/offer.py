"""The tools that a request offers the model, and their definitions as text."""

import json
import logging
import re
import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool

from ..tools.tokens import compact, definition
from ..tools.valid_names import CALL_TOOL, SEARCH_TOOL
from . import prompts

logger = logging.getLogger(__name__)

NOTE = "toolsearch_request"
"""A reply has this key in its `response_metadata` if we put definitions into its history."""

WRONG_NODE = "Use ToolSearchNode in place of ToolNode."

_NAME = re.compile(r'^\{"name":"(.*?)",.*', re.MULTILINE)
_frozen: dict[tuple[int, str, str], str] = {}


class Offer(NamedTuple):
    """The tools that the model may call now."""

    search: BaseTool
    standing: Sequence[BaseTool]
    """The tools that need no search."""
    loaded: Sequence[BaseTool]
    may_load: Callable[[str], bool]
    """Says whether a search could load the tool of this name: it exists and is allowed."""
    reminds: bool = False
    """True if the model has just written a call as text, and is to be reminded of the format."""


def frozen(tool: BaseTool) -> str:
    """Return a tool's definition as one line of JSON. A cache marker is no part of it."""
    # Each request needs every loaded tool's text, so it is kept for as long as the tool lives.
    if (key := (id(tool), tool.name, tool.description)) not in _frozen:
        extras = {k: v for k, v in (tool.extras or {}).items() if k != "cache_control"}
        fields = {"name": tool.name} | definition(tool) | ({"extras": extras} if extras else {})
        _frozen[key] = compact(fields)
        weakref.finalize(tool, _frozen.pop, key, None)
    return _frozen[key]


def thawed(text: str) -> BaseTool:
    """Return a placeholder for the definition that `frozen` wrote."""
    fields = json.loads(text)
    tool = placeholder(fields["name"], fields.get("description", ""), fields["parameters"])
    tool.extras = fields.get("extras")
    return tool


def name_in(text: str) -> str:
    """Return the name in a definition that `frozen` wrote."""
    return text.split('"', 4)[3]


def definitions_in(message: object) -> dict[str, str]:
    """Return the definitions that a search result quotes, by name."""
    if not isinstance(message, ToolMessage) or message.name != SEARCH_TOOL:
        return {}
    return {match[1]: match[0] for match in _NAME.finditer(message.text)}


def placeholder(
    name: str, description: str, schema: dict[str, Any], kind: type[StructuredTool] = StructuredTool
) -> StructuredTool:
    """Return a tool that can only be bound. The node or the middleware answers its calls."""

    def refuse(**_: Any) -> NoReturn:
        problem = f"{name} runs only in ToolSearchNode or behind ToolIndexMiddleware. {WRONG_NODE}"
        # A `ToolNode` may replace the exception with a text of its own.
        logger.error(problem)
        raise RuntimeError(problem)

    return kind(name=name, description=description, args_schema=schema, func=refuse)


@lru_cache(256)
def search_tool_for(*facts: Any) -> BaseTool:
    """Return `search_tools` as it is bound. `facts` are the arguments of `search_description`."""
    return placeholder(SEARCH_TOOL, prompts.search_description(*facts), prompts.SEARCH_SCHEMA)


DISPATCHER = placeholder(CALL_TOOL, prompts.CALL_DESCRIPTION, prompts.CALL_SCHEMA)
